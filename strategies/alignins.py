"""AlignIns (Xu et al., 2025)."""

import math
from typing import Annotated, Unpack

import numpy as np
from pydantic import Field, PositiveFloat

from strategies.base import Options, RobustStrategy, checked
from strategies.chunks import Chunk, Round, Values
from strategies.statistics import Statistic
from strategies.updates import Updates


class AlignIns(RobustStrategy):
    """Keep the updates within `radius` standard deviations of the median on two scores, and clip
    them to their median norm.

    One score is the cosine with the global weights. The other is the share of the update's
    largest coordinates (`top_share` of them, with ties) that have the majority's sign.
    """

    @checked
    def __init__(
        self,
        *,
        top_share: Annotated[float, Field(gt=0, le=1)] = 0.3,
        radius: PositiveFloat = 1.0,
        **options: Unpack[Options],
    ) -> None:
        options.setdefault("clip_norm", "median")
        super().__init__(**options)
        self.top_share = top_share
        self.radius = radius

    def min_replies(self) -> int:
        return 3

    def statistics(self, round_: Round) -> dict[str, Statistic]:
        return {"alignment": Alignment(round_, self.top_share)}

    def screen(self, updates: Updates) -> dict[int, str]:
        along, agreeing, largest = updates.measured["alignment"].T
        scores = {
            # Without the norm of the global weights, which would scale all scores alike.
            "direction": along / np.where(updates.norms > 0, updates.norms, 1),
            "sign agreement": agreeing / largest,
        }
        reasons = {}
        for name, score in scores.items():
            offsets, spread = abs(score - np.median(score)), score.std()
            for row in np.flatnonzero(offsets > self.radius * spread).tolist():
                reasons[row] = f"{name} {offsets[row] / spread:.2f} deviations from the median"
        return reasons


class Alignment(Statistic):
    """<update, weights>; how many of its largest coordinates agree; how many those are."""

    def __init__(self, round_: Round, top_share: float) -> None:
        layout = self._layout = round_.layout
        self.shape = (len(round_.replies), 3)
        # A quantile needs the whole update, so each is built in turn before the shared pass.
        sizes = [layout.slots[tensor].size for tensor in layout.floating]
        update = np.empty(sum(sizes), layout.dtype)
        parts = dict(zip(layout.floating, np.split(update, np.cumsum(sizes)[:-1]), strict=True))
        rank = update.size - math.ceil(top_share * update.size)
        self._thresholds = np.empty((len(round_.replies), 1), layout.dtype)
        for threshold, reply in zip(self._thresholds, round_.replies, strict=True):
            with np.errstate(all="ignore"):
                for tensor, part in parts.items():
                    np.subtract(reply[tensor], layout.weights[tensor], out=part, dtype=part.dtype)
            np.abs(update, out=update).partition(rank)
            threshold[:] = update[rank]

    def term(self, chunk: Chunk) -> Values:
        xp, updates = chunk.xp, chunk.updates[:, : chunk.span.size]
        weights = chunk.put(chunk.span.gather(self._layout.weights).astype(self._layout.dtype))
        signs, largest = xp.sign(updates), abs(updates) >= chunk.put(self._thresholds)
        agreeing = largest & (signs == xp.sign(xp.sum(signs, axis=0)))
        columns = updates @ weights, xp.sum(agreeing, axis=1), xp.sum(largest, axis=1)
        return xp.stack([xp.astype(column, xp.float64) for column in columns], axis=1)
