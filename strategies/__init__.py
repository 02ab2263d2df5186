"""Flower strategies that resist backdoors. They know arrays, not text."""

from importlib import import_module
from typing import Any, NamedTuple


class Entry(NamedTuple):
    reference: str
    description: str


STRATEGIES = {
    "fedavg": Entry("strategies.fedavg:FedAvg", "mean weighted by row counts; no defence"),
    "norm-clipping": Entry("strategies.norm_clipping:NormClipping", "shortens long updates"),
    "weak-dp": Entry("strategies.weak_dp:WeakDP", "FedAvg, then a little Gaussian noise"),
    "multi-krum": Entry("strategies.multi_krum:MultiKrum", "keeps the most central updates"),
    "flame": Entry("strategies.flame:Flame", "keeps the majority cluster, clips, adds noise"),
}


def __getattr__(name: str) -> Any:
    # On demand, so that listing the names does not import Flower.
    for entry in STRATEGIES.values():
        module, _, class_name = entry.reference.partition(":")
        if class_name == name:
            return getattr(import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
