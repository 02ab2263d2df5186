"""Multi-Krum (Blanchard et al., 2017)."""

from typing import Unpack

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from strategies.base import Options, RobustStrategy, checked
from strategies.updates import Updates

ASSUMED_HOSTILE_SHARE = 0.2


class MultiKrum(RobustStrategy):
    """Score each update by its squared distances to the n - f - 2 nearest; average the m best.

    f is `num_malicious_nodes`, by default a fifth of the replies. m is `num_nodes_to_select`,
    by default n - f; 1 gives Krum.
    """

    pairwise = True

    @checked
    def __init__(
        self,
        *,
        num_malicious_nodes: NonNegativeInt | None = None,
        num_nodes_to_select: PositiveInt | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(**options)
        self.num_malicious_nodes = num_malicious_nodes
        self.num_nodes_to_select = num_nodes_to_select

    def min_replies(self) -> int:
        return max((self.num_malicious_nodes or 0) + 3, self.num_nodes_to_select or 1)

    def screen(self, updates: Updates) -> dict[int, str]:
        n, f = len(updates), self.num_malicious_nodes
        if f is None:
            f = round(ASSUMED_HOSTILE_SHARE * n)
        m = self.num_nodes_to_select or n - f
        # Column 0 of the sorted distances is each update's distance to itself.
        neighbours = max(n - f - 2, 1)
        scores = np.sort(updates.squared_distances, axis=1)[:, 1 : neighbours + 1].sum(axis=1)
        ranking = np.argsort(scores, kind="stable").tolist()
        worst_kept = scores[ranking[m - 1]]
        return {
            row: f"Krum score {scores[row]:.4g}; the best {m} reach up to {worst_kept:.4g}"
            for row in ranking[m:]
        }
