"""The coordinate-wise median (Yin et al., 2018)."""

from strategies.base import RobustStrategy
from strategies.chunks import Chunk, Values
from strategies.trimmed_mean import middle_mean


class Median(RobustStrategy):
    """In each coordinate, the middle value, or the mean of the middle two."""

    def combine(self, chunk: Chunk, coefficients: Values) -> Values:
        return middle_mean(chunk, coefficients, (len(coefficients) - 1) // 2)
