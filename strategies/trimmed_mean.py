"""The coordinate-wise trimmed mean (Yin et al., 2018)."""

from typing import Annotated, Unpack

from pydantic import Field

from strategies.base import Options, RobustStrategy, checked
from strategies.chunks import Chunk, Values


class TrimmedMean(RobustStrategy):
    """In each coordinate, the mean without the floor(beta n) smallest and largest values."""

    @checked
    def __init__(
        self, *, beta: Annotated[float, Field(ge=0, lt=0.5)] = 0.2, **options: Unpack[Options]
    ) -> None:
        super().__init__(**options)
        self.beta = beta

    def combine(self, chunk: Chunk, coefficients: Values) -> Values:
        return middle_mean(chunk, coefficients, int(self.beta * len(coefficients)))


def middle_mean(chunk: Chunk, coefficients: Values, cut: int) -> Values:
    xp, n = chunk.xp, len(coefficients)
    clipped = chunk.updates * (n * coefficients)[:, None]
    return xp.mean(xp.sort(clipped, axis=0, stable=False)[cut : n - cut], axis=0)
