"""FoolsGold (Fung et al., 2020)."""

import numpy as np

from strategies.base import RobustStrategy
from strategies.chunks import Round
from strategies.kernels import Floats
from strategies.statistics import Sketch, Statistic
from strategies.updates import Updates, unit_rows


class FoolsGold(RobustStrategy):
    """Weigh each client by how unlike the others the sum of all its updates is.

    With cosines c of those sums and v_i = max_j c_ij, pardon c_ij by min(1, v_i / v_j). Then
    a_i = 1 - max_j c_ij, scaled to a largest of 1, and the weight is logit(a_i) + 0.5 within
    [0, 1]. The sums are kept as sketches: 16 KB for each client, not a copy of the model.
    """

    def statistics(self, round_: Round) -> dict[str, Statistic]:
        return {"sketch": Sketch(round_, self.secret(), with_table=True)}

    def screen(self, updates: Updates) -> dict[int, str]:
        keys = [f"sum-{client}" for client in updates.clients.tolist()]
        for key, sketch in zip(keys, updates.measured["sketch"], strict=True):
            self.history[key] = (self.history.get(key, 0) + sketch).astype(np.float32)
        directions = unit_rows(np.array([self.history[key] for key in keys], np.float64))
        cosines = directions @ directions.T
        np.fill_diagonal(cosines, 0)
        closest = cosines.max(axis=1)
        pardon = np.divide(
            closest[:, None], closest, out=np.ones_like(cosines), where=closest[:, None] < closest
        )
        unlike = np.clip(1 - (cosines * pardon).max(axis=1), 1e-9, 1)
        unlike = np.minimum(unlike / unlike.max(), 0.99)
        weights = updates.measured["weight"] = np.clip(np.log(unlike / (1 - unlike)) + 0.5, 0, 1)
        return {
            row: f"its history has cosine {closest[row]:.3f} with another client's"
            for row in np.flatnonzero(weights == 0).tolist()
        }

    def weigh(self, kept: Updates) -> Floats:
        return kept.measured["weight"]
