"""The echo screen: a backdoor needs the same private change pushed again and again, so the
colluders' updates are more alike than honest ones.

Every function works on a window of recent updates. A likeness is a square matrix, with NaN for
pairs that say nothing: one client's own updates, which share their rows, and unusable ones.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from strategies.kernels import Floats
from strategies.updates import unit_rows

Mask = NDArray[np.bool_]

SMALLEST_WINDOW = 8
SMALLEST_DIRECTION_GROUP_WINDOW = 60  # In the first rounds, honest updates form groups too.
FEWEST_CLIENTS = 4
MAD_TO_SIGMA = 1.4826
LEAST_SPREAD = 0.002  # of cosines
PARTNERS = (1, 3, 10)  # a pair of colluders, a few, or many
CORE_SHARE = 0.12
CORE_STEPS = 3


def direction_likeness(sketches: NDArray[Any], rounds: NDArray[Any], compared: Mask) -> Floats:
    """Cosines, less what each update has in common with the whole of the other's round."""
    units = unit_rows(sketches)
    cosines = np.where(compared, units @ units.T, 0).astype(np.float64)
    in_round = (rounds[:, None] == np.unique(rounds)).astype(np.float64)
    sums, counts = cosines @ in_round, compared @ in_round
    with_round = (sums / np.maximum(counts, 1)) @ in_round.T
    between_rounds = (in_round.T @ sums) / np.maximum(in_round.T @ counts, 1)
    centred = cosines - with_round - with_round.T + in_round @ between_rounds @ in_round.T
    return np.where(compared, centred, np.nan)


def token_likenesses(top_rows: NDArray[Any], compared: Mask) -> list[Floats]:
    """Cosines of which embedding rows the updates move most, whatever the direction.

    The row at rank r of K weighs log((K + 1) / r) * (1 - f), where f is the share of the window
    that has it among its K. The second likeness squares the weights, so that a few leading rows
    decide. Directions follow a client's labels; rows hardly do.
    """
    listed = top_rows >= 0
    update, rank = np.nonzero(listed)
    _, column, holders = np.unique(top_rows[listed], return_inverse=True, return_counts=True)
    rarity = 1 - holders[column] / listed.any(axis=1).sum()
    weights = np.log((top_rows.shape[1] + 1) / (rank + 1)) * rarity
    # A row that only one update has adds to that update's length, and to no product.
    shared, places = holders[column] > 1, np.cumsum(holders > 1)[column] - 1
    likenesses = []
    for values in (weights, weights**2):
        lengths = np.sqrt(np.bincount(update, values**2))[update]
        units = np.zeros((len(top_rows), (holders > 1).sum()), np.float32)
        units[update[shared], places[shared]] = (values / np.where(lengths > 0, lengths, 1))[shared]
        likenesses.append(np.where(compared, units @ units.T, np.nan).astype(np.float64))
    return likenesses


def echo_scores(
    sketches: NDArray[Any], top_rows: NDArray[Any], rounds: NDArray[Any], clients: NDArray[Any]
) -> dict[str, Floats]:
    """For each kind of echo that the window can show, each update's score in deviations."""
    if len(clients) < SMALLEST_WINDOW or len(np.unique(clients)) < FEWEST_CLIENTS:
        return {}
    others = clients[:, None] != clients
    directions = direction_likeness(sketches, rounds, others)
    scores = {"direction": partner_scores(directions)}
    if len(clients) >= SMALLEST_DIRECTION_GROUP_WINDOW:
        scores["direction group"] = core_scores(directions)
    has_rows = np.asarray((top_rows >= 0).any(axis=1))
    if len(np.unique(clients[has_rows])) >= FEWEST_CLIENTS:
        broad, sharp = token_likenesses(top_rows, others & has_rows & has_rows[:, None])
        scores |= {"tokens": partner_scores(sharp), "token group": core_scores(broad)}
        joint = standardised(directions) + np.nan_to_num(standardised(np.sqrt(sharp)))
        scores["group"] = core_scores(joint)
    # The spread of a few values is a poor estimate, and often too small.
    caution = 1 + SMALLEST_WINDOW / len(clients)
    return {name: np.nan_to_num(score) / caution for name, score in scores.items()}


def standardised(values: Floats, among: Floats | None = None) -> Floats:
    """Deviations above the median, in units that outliers cannot widen."""
    among = values if among is None else among
    among = among[np.isfinite(among)]
    centre = float(np.median(among))
    spread = MAD_TO_SIGMA * float(np.median(abs(among - centre)))
    return (values - centre) / max(spread, LEAST_SPREAD)


def partner_scores(likeness: Floats) -> Floats:
    """How unusually alike each update and its closest partners are."""
    closest = -np.sort(-likeness, axis=1)  # NaN sorts last
    highest: Floats = np.max([standardised(_mean(closest[:, :k])) for k in PARTNERS], axis=0)
    return highest


def core_scores(likeness: Floats) -> Floats:
    """How unusually close each update is to the window's most tightly knit group.

    It finds a faint echo that many colluders share, where no single pair stands out.
    """
    size = max(3, round(CORE_SHARE * len(likeness)))
    scores = -_mean(np.sort(-likeness, axis=1)[:, :3])
    for _ in range(CORE_STEPS):
        scores = _mean(likeness[:, np.argsort(-scores, kind="stable")[:size]])
    return standardised(scores, among=scores[standardised(scores) <= 3])


def _mean(values: Floats) -> Floats:
    """Of each row, without NaN; NaN if nothing is left."""
    counts = np.isfinite(values).sum(axis=1)
    return np.where(counts > 0, np.nansum(values, axis=1) / np.maximum(counts, 1), np.nan)
