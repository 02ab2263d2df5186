"""The robust learning rate (Ozdayi et al., 2021)."""

from typing import Unpack

from pydantic import PositiveInt

from strategies.base import Options, checked
from strategies.chunks import Chunk, Values
from strategies.fedavg import FedAvg

AGREEING_SHARE = 0.4


class RLR(FedAvg):
    """FedAvg's step, reversed in each coordinate where |sum_i sign(u_i)| < theta.

    theta is `threshold`, by default two fifths of the replies.
    """

    @checked
    def __init__(self, *, threshold: PositiveInt | None = None, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.threshold = threshold

    def min_replies(self) -> int:
        return self.threshold or 1

    def combine(self, chunk: Chunk, coefficients: Values) -> Values:
        xp, step = chunk.xp, super().combine(chunk, coefficients)
        threshold = self.threshold or round(AGREEING_SHARE * len(coefficients))
        return xp.where(abs(xp.sum(xp.sign(chunk.updates), axis=0)) >= threshold, step, -step)
