"""Federated averaging (McMahan et al., 2017)."""

from strategies.base import RobustStrategy
from strategies.kernels import Floats
from strategies.updates import Updates


class FedAvg(RobustStrategy):
    """w' = sum_k (n_k / n) w_k, where n_k is client k's row count."""

    def weigh(self, kept: Updates) -> Floats:
        return kept.counts
