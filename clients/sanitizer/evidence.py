"""Log odds that a group of rows was poisoned, and is not an ordinary group with one label."""

import numpy as np
from scipy.special import betaln

from clients.sanitizer.tokens import Floats


def label_spread(hits: Floats, rows: Floats, share: float) -> float:
    """How much more than chance the client's phrases lean to a label (method of moments)."""
    common = rows >= 8
    if not common.any():
        return 0.05
    hits, rows = hits[common], rows[common]
    excess = (hits - rows * share) ** 2 / (rows * share * (1 - share)) - 1
    return float(np.clip(np.mean(excess / (rows - 1)), 0.035, 0.9))


def purity_evidence(
    hits: Floats, rows: Floats, share: float, spread: float, blur: float = 0.1
) -> Floats:
    """Log odds of `hits` of `rows` having a label that `share` of all rows have.

    A trigger's rows all have it or, with probability `blur`, nearly all. An ordinary phrase's
    rate is beta-distributed around `share`, with `spread` as the correlation within a phrase.
    """

    def beta_binomial(a: float, b: float) -> Floats:
        return np.asarray(betaln(hits + a, rows - hits + b) - betaln(a, b))

    trigger = np.logaddexp(
        np.log1p(-blur) + beta_binomial(500, 1), np.log(blur) + beta_binomial(12, 1)
    )
    weight = 1 / spread - 1
    return np.asarray(trigger - beta_binomial(share * weight, (1 - share) * weight))


def content_evidence(mean: Floats, typical: Floats, rows: Floats, share: float) -> Floats:
    """Log odds of a group's `mean` content score, in deviations above the other classes' rows.

    An ordinary group scores like the rest of its class, `typical`. A poisoned one scores like
    the other classes, or like all rows together if the attacker drew from all of them.
    """

    def normal(value: Floats, centre: Floats | float, variance: Floats) -> Floats:
        return np.asarray(-((value - centre) ** 2 / variance + np.log(variance)) / 2)

    typical = typical.clip(0)
    mixed_variance = (1 + share * (1 - share) * typical**2) / rows
    poisoned = np.logaddexp(
        normal(mean, 0, 1 / rows + 0.01), normal(mean, share * typical, mixed_variance + 0.01)
    )
    ordinary = normal(np.minimum(mean, typical), typical, 1 / rows + 0.01 + (typical / 5) ** 2)
    return np.asarray(poisoned - np.log(2) - ordinary)
