"""Weak differential privacy (Sun et al., 2019)."""

from typing import Unpack

from strategies.base import Options
from strategies.fedavg import FedAvg


class WeakDP(FedAvg):
    """w' = FedAvg + N(0, sigma^2 I), where sigma is `noise_std`. It gives no privacy guarantee."""

    def __init__(self, **options: Unpack[Options]) -> None:
        options.setdefault("noise_std", 0.003)
        super().__init__(**options)
