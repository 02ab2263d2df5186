"""Backdoor defences for federated training of language models, on Flower."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clients.attacks.technique import Technique
    from clients.attacks.trigger import Insertion, Rewrite
    from clients.sanitizer import Sanitizer
    from strategies.alignins import AlignIns
    from strategies.base import RobustStrategy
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
    "Insertion",
    "Median",
    "MultiKrum",
    "NormClipping",
    "Rewrite",
    "RobustStrategy",
    "Sanitizer",
    "Technique",
    "TrimmedMean",
    "WeakDP",
]
_MODULES = {
    "Insertion": "clients.attacks.trigger",
    "Rewrite": "clients.attacks.trigger",
    "RobustStrategy": "strategies.base",
    "Sanitizer": "clients.sanitizer",
    "Technique": "clients.attacks.technique",
}


def __getattr__(name: str) -> Any:
    # On demand, so that the command line starts without Flower or torch.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = _MODULES.get(name, "strategies")
    package = import_module(module.partition(".")[0])
    if Path(package.__file__ or "").parent.parent != Path(__file__).parent.parent:
        raise ImportError(f"{package!r} hides the module of that name in fedlm-guard. Rename it.")
    return getattr(import_module(module), name)
