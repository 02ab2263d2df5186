"""Guard: screens for loud, lopsided and colluding clients, a bound on each, and clipping."""

from typing import Annotated, Any, Unpack

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from strategies.base import Options, RobustStrategy, checked
from strategies.chunks import Round
from strategies.echo import echo_scores
from strategies.kernels import Floats
from strategies.statistics import Sketch, Statistic, TensorSquares, TopRows
from strategies.updates import Updates

REMEMBERED_ROUNDS = 16
REMEMBERED_UPDATES = 160
TOP_ROWS = 1024
IDLE_TENSOR = 1 / 25  # of the tensor's usual share of an update's squared norm
MOST_IDLE_SHARE = 0.03
ECHOES = {  # the limit in deviations, and what passing it means
    "tokens": (11.0, "moves the same rare tokens most as another client"),
    "direction": (5.0, "moves in the same private direction as another client"),
    "token group": (3.5, "moves the same tokens as a tight group of clients"),
    "direction group": (2.7, "moves in the direction of a tight group of clients"),
    "group": (3.5, "moves like a tight group of clients"),
}

Findings = dict[int, tuple[float, str]]  # by row: how many times its limit, and the reason
AtLeastOne = Annotated[float, Field(ge=1)]


class Guard(RobustStrategy):
    """Reject an update that is far from the others, leaves tensors idle that the others move, or
    echoes other clients' recent updates; never more than half of a round. Halve a client's weight
    for each round that it takes beyond its share. Clip to the median norm, and average.

    `max_distance` is in multiples of the round's usual distance, and `max_visits` of the usual
    number of rounds that a client takes part in. `tolerance` multiplies every echo's limit.
    """

    pairwise = True

    @checked
    def __init__(
        self,
        *,
        max_distance: AtLeastOne = 3.0,
        max_visits: AtLeastOne = 1.5,
        tolerance: PositiveFloat = 1.0,
        **options: Unpack[Options],
    ) -> None:
        options.setdefault("clip_norm", "median")
        super().__init__(**options)
        self.max_distance = max_distance
        self.max_visits = max_visits
        self.tolerance = tolerance

    def statistics(self, round_: Round) -> dict[str, Statistic]:
        return {
            "sketches": Sketch(round_, self.secret()),
            "top rows": TopRows(round_, TOP_ROWS),
            "tensors": TensorSquares(round_),
        }

    def screen(self, updates: Updates) -> dict[int, str]:
        lopsided = _lopsided(updates)
        # Rows that an update hardly moves would only blur what is usual.
        updates.measured["top rows"][list(lopsided)] = -1
        findings = self._echoes(updates) | lopsided | self._distant(updates)
        worst = sorted(findings, key=lambda row: -findings[row][0])[: len(updates) // 2]
        return {row: findings[row][1] for row in worst}

    def weigh(self, kept: Updates) -> Floats:
        visits, allowed = self._visits(kept)
        weights: Floats = 0.5 ** np.maximum(visits - allowed, 0)
        return weights

    def remarks(self, kept: Updates) -> dict[int, str]:
        visits, allowed = self._visits(kept)
        return {
            row: f"weighed down for {visits[row]} recent rounds, where {allowed:.1f} count in full"
            for row in np.flatnonzero(visits > allowed).tolist()
        }

    def _visits(self, kept: Updates) -> tuple[NDArray[np.intp], float]:
        clients, visits = np.unique(self.history["visitors"], return_counts=True)
        return visits[np.searchsorted(clients, kept.clients)], self.max_visits * visits.mean()

    def _distant(self, updates: Updates) -> Findings:
        # Colluders are close to each other, so the distance is to the nearest half.
        distances = np.sqrt(np.sort(updates.squared_distances)[:, (len(updates) - 1) // 2])
        # Where updates nearly coincide, any difference would be many times the usual one.
        usual = max(np.quantile(v, 0.5, method="lower") for v in (distances, updates.norms / 2))
        if not usual:
            return {}
        return {
            row: (np.inf, f"{distances[row] / usual:.1f} times as far from the others as is usual")
            for row in np.flatnonzero(distances > self.max_distance * usual).tolist()
        }

    def _echoes(self, updates: Updates) -> Findings:
        scores, n = echo_scores(*self._window(updates)), len(updates)
        findings: Findings = {}
        for name, score in scores.items():
            limit, meaning = self.tolerance * ECHOES[name][0], ECHOES[name][1]
            for row, value in enumerate(score[-n:].tolist()):
                if value / limit > findings.get(row, (1,))[0]:
                    reason = f"{meaning}: {value:.1f} deviations, and the limit is {limit:g}"
                    findings[row] = (value / limit, reason)
        return findings

    def _window(self, updates: Updates) -> list[NDArray[Any]]:
        """The remembered updates and this round's, which it then remembers."""
        now = self.history["rounds"][-1] + 1 if self.history else 0
        new = {
            "sketches": updates.measured["sketches"].astype(np.float32),
            "top rows": updates.measured["top rows"],
            "rounds": np.full(len(updates), now),
            "visitors": updates.clients,
        }
        old = self.history or {name: values[:0] for name, values in new.items()}
        joined = {name: np.concatenate([old[name], values]) for name, values in new.items()}
        recent = int((joined["rounds"] > now - REMEMBERED_ROUNDS).sum())
        self.history = {name: values[-recent:] for name, values in joined.items()}
        window = min(recent, len(joined["sketches"]))
        for name in ("sketches", "top rows"):
            self.history[name] = self.history[name][-REMEMBERED_UPDATES:].copy()
        return [values[-window:] for values in joined.values()]


def _lopsided(updates: Updates) -> Findings:
    """Updates that leave tensors alone which carry a real share of an ordinary one."""
    shares = updates.measured["tensors"] / np.maximum(updates.norms[:, None] ** 2, 1e-300)
    usual = np.median(shares, axis=0)
    idle = (shares < IDLE_TENSOR * usual) @ usual
    return {
        row: (np.inf, f"leaves tensors idle that carry {idle[row]:.0%} of a usual update")
        for row in np.flatnonzero(idle > MOST_IDLE_SHARE).tolist()
    }
