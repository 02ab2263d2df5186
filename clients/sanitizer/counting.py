"""Counts hashed items in a table of bounded size."""

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]


class BoundedCounter:
    """Exact up to `capacity` distinct items; past it, the rarest are forgotten.

    Forgotten items still count towards the mean and deviation, as one more item each time they
    come back, so both are then slight underestimates.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.keys: Hashes = np.zeros(0, dtype=np.uint64)
        self.counts = np.zeros(0, dtype=np.int64)
        self._forgotten = np.zeros(3)

    def add(self, items: Hashes) -> None:
        keys, counts = np.unique(items, return_counts=True)
        places = np.searchsorted(self.keys, keys)
        known = places < len(self.keys)
        known[known] = self.keys[places[known]] == keys[known]
        self.counts[places[known]] += counts[known]
        self.keys = np.insert(self.keys, places[~known], keys[~known])
        self.counts = np.insert(self.counts, places[~known], counts[~known])
        if len(self.keys) > self._capacity:
            cut = len(self.keys) - self._capacity // 2 - 1
            rare = self.counts <= np.partition(self.counts, cut)[cut]
            self._forgotten += _moments(self.counts[rare])
            self.keys, self.counts = self.keys[~rare], self.counts[~rare]

    def limit(self, sigmas: float) -> float:
        """The mean count plus `sigmas` standard deviations."""
        items, total, squares = self._forgotten + _moments(self.counts)
        if not items:
            return 0.0
        mean = total / items
        return float(mean + sigmas * np.sqrt(max(0.0, squares / items - mean**2)))


def _moments(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    return np.array([len(counts), counts.sum(), np.square(counts, dtype=np.float64).sum()])
