"""Backdoor defences for federated training of language models, on Flower."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clients.sanitizer import Sanitizer
    from strategies.alignins import AlignIns
    from strategies.fedavg import FedAvg
    from strategies.flame import Flame
    from strategies.foolsgold import FoolsGold
    from strategies.guard import Guard
    from strategies.median import Median
    from strategies.multi_krum import MultiKrum
    from strategies.norm_clipping import NormClipping
    from strategies.rlr import RLR
    from strategies.trimmed_mean import TrimmedMean
    from strategies.weak_dp import WeakDP

__all__ = [
    "RLR",
    "AlignIns",
    "FedAvg",
    "Flame",
    "FoolsGold",
    "Guard",
    "Median",
    "MultiKrum",
    "NormClipping",
    "Sanitizer",
    "TrimmedMean",
    "WeakDP",
]


def __getattr__(name: str) -> Any:
    # On demand, so that the command line starts without Flower or torch.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(
        import_module("clients.sanitizer" if name == "Sanitizer" else "strategies"), name
    )
