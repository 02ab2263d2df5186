"""Flower strategies that resist backdoors. They know arrays, not text."""

from importlib import import_module
from typing import Any, NamedTuple


class Entry(NamedTuple):
    reference: str
    description: str


STRATEGIES = {
    "guard": Entry("strategies.guard:Guard", "rejects loud updates and colluders' echoes; clips"),
    "fedavg": Entry("strategies.fedavg:FedAvg", "mean weighted by row counts; no defence"),
    "norm-clipping": Entry("strategies.norm_clipping:NormClipping", "shortens long updates"),
    "weak-dp": Entry("strategies.weak_dp:WeakDP", "FedAvg, then a little Gaussian noise"),
    "multi-krum": Entry("strategies.multi_krum:MultiKrum", "keeps the most central updates"),
    "flame": Entry("strategies.flame:Flame", "keeps the majority cluster, clips, adds noise"),
    "median": Entry("strategies.median:Median", "the median of each coordinate"),
    "trimmed-mean": Entry("strategies.trimmed_mean:TrimmedMean", "the mean without the extremes"),
    "foolsgold": Entry("strategies.foolsgold:FoolsGold", "weighs down clients with like histories"),
    "rlr": Entry("strategies.rlr:RLR", "reverses the step where signs disagree"),
    "alignins": Entry(
        "strategies.alignins:AlignIns", "keeps updates of typical direction and signs"
    ),
}


def __getattr__(name: str) -> Any:
    # On demand, so that listing the names does not import Flower.
    for entry in STRATEGIES.values():
        module, _, class_name = entry.reference.partition(":")
        if class_name == name:
            return getattr(import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
