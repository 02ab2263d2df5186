"""The coordinate-wise trimmed mean (Yin et al., 2018)."""

from functools import cache
from typing import Annotated, Unpack

from pydantic import Field

from strategies.base import Options, RobustStrategy, checked
from strategies.chunks import Chunk, Values

LARGEST_NETWORK = 256  # Up to here, comparing whole rows beats sorting each short column.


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
    if n > LARGEST_NETWORK:
        return xp.mean(xp.sort(clipped, axis=0, stable=False)[cut : n - cut], axis=0)
    rows, spare = list(clipped), xp.empty_like(clipped[0])
    for low, high in sorting_network(n):
        xp.minimum(rows[low], rows[high], out=spare)
        xp.maximum(rows[low], rows[high], out=rows[high])
        rows[low], spare = spare, rows[low]
    return sum(rows[cut + 1 : n - cut], rows[cut]) / (n - 2 * cut)


@cache
def sorting_network(n: int) -> list[tuple[int, int]]:
    """The pairs to put in order, one after another: Batcher's merge exchange."""
    strides = [2**power for power in reversed(range((n - 1).bit_length()))]
    pairs = []
    for stride in strides:
        merges = [(larger - stride, stride) for larger in strides if larger > stride]
        for distance, side in [(stride, 0), *merges]:
            pairs += [(i, i + distance) for i in range(n - distance) if i & stride == side]
    return pairs
