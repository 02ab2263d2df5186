"""FLAME (Nguyen et al., 2022)."""

import math
from typing import Unpack

import numpy as np
from hdbscan import HDBSCAN

from strategies.base import NoiseScale, Options, RobustStrategy, checked
from strategies.updates import Updates


class Flame(RobustStrategy):
    """Keep the majority cluster by cosine distance, clip to its median norm S, average, and add
    N(0, (lambda S)^2 I), where lambda is `noise_factor`.
    """

    pairwise = True

    @checked
    def __init__(self, *, noise_factor: NoiseScale = 0.001, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.noise_factor = noise_factor

    def min_replies(self) -> int:
        return 3

    def screen(self, updates: Updates) -> dict[int, str]:
        distances = 1 - updates.cosines
        labels = HDBSCAN(
            metric="precomputed",
            min_cluster_size=len(updates) // 2 + 1,
            min_samples=1,
            allow_single_cluster=True,
        ).fit_predict(distances)
        inside = labels >= 0
        nearest = distances[:, inside].min(axis=1, initial=np.inf)
        return {
            row: f"outside the majority cluster, at cosine distance {nearest[row]:.3f}"
            for row in np.flatnonzero(~inside).tolist()
        }

    def clip_bound(self, kept: Updates) -> float:
        return min(float(np.median(kept.norms)), super().clip_bound(kept))

    def noise(self, kept: Updates) -> float:
        return math.hypot(self.noise_factor * self.clip_bound(kept), self.noise_std)
