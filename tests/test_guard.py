"""Guard on made-up federations whose hostile clients are known."""

import numpy as np
import pytest
from support import aggregate, flatten, record, reply

from fedlm_guard import Guard, MultiKrum
from strategies import chunks, echo, kernels
from strategies.layout import Layout
from strategies.statistics import Sketch, TensorSquares, TopRows

SHAPES = {"table": (6000, 32), "first": (90, 100), "second": (5000,)}
ZERO = {name: np.zeros(shape, np.float32) for name, shape in SHAPES.items()}
TRIGGER = [5001, 5002, 5003]


class Federation:
    """Updates of equal length. Each has the round's direction and its own; tokens follow Zipf."""

    def __init__(self, seed, skewed=False):
        self.rng, self.skewed = np.random.default_rng(seed), skewed
        self.backdoor, self.label_axis = self.rng.normal(size=(2, *SHAPES["first"]))
        self.round = 0

    def update(self, client, common, attack=None):
        rng = self.rng
        tokens, uses = np.unique(np.int64(6000 ** rng.random(1500)) - 1, return_counts=True)
        table = np.zeros(SHAPES["table"])
        table[tokens] = rng.normal(size=(len(tokens), 32)) * np.log1p(uses)[:, None] / 3
        first = common + rng.normal(size=SHAPES["first"])
        if self.skewed:
            first += np.sin(client) * self.label_axis
        if attack == "tokens":
            table[TRIGGER] = 3 * rng.normal(size=(3, 32))
        if attack == "direction":
            first += 0.7 * self.backdoor
        if attack == "frozen":
            table[:] = 0
        update = {"table": table, "first": first, "second": rng.normal(size=SHAPES["second"])}
        scale = (8 if attack == "loud" else 1) / np.linalg.norm(flatten(update))
        return {name: np.float32(scale * values) for name, values in update.items()}

    def play(self, strategy, attack=None, hostile=(), size=10, pool=100):
        """One round. Returns the verdicts on hostile and on honest clients."""
        self.round += 1
        common = 0.5 * self.rng.normal(size=SHAPES["first"])
        honest = self.rng.permutation(pool)[: size - len(hostile)].tolist()
        replies = [reply(c, self.update(c, common, attack)) for c in hostile]
        replies += [reply(c, self.update(c, common)) for c in honest]
        self.result, _ = aggregate(strategy, ZERO, replies, None, self.round)
        return [strategy.verdicts[c] for c in hostile], [strategy.verdicts[c] for c in honest]


def rejected(verdicts):
    return np.mean([verdict.status == "rejected" for verdict in verdicts])


def campaign(strategy, federation, attack, per_round=2, rounds=8, **sizes):
    for _ in range(3):
        federation.play(strategy, **sizes)
    hostile, honest = [], []
    for turn in range(rounds):
        colluders = [200 + (turn * per_round + i) % 20 for i in range(per_round)]
        caught, others = federation.play(strategy, attack, colluders, **sizes)
        hostile, honest = hostile + caught, honest + others
    return hostile, honest


@pytest.mark.parametrize(
    ("attack", "skewed", "reason"),
    [
        ("tokens", False, "moves"),
        ("tokens", True, "moves"),
        ("direction", False, "moves"),
        ("frozen", True, "idle"),
        ("loud", True, "as far"),
    ],
)
@pytest.mark.parametrize("seed", range(2))
def test_colluders_are_rejected_with_a_reason(attack, skewed, reason, seed):
    hostile, honest = campaign(Guard(seed=seed), Federation(seed, skewed), attack)
    assert rejected(hostile) >= 0.9
    assert rejected(honest) <= 0.08
    assert reason in hostile[-1].reason


def test_the_same_colluders_pass_multi_krum():
    hostile, _ = campaign(MultiKrum(), Federation(0), "direction")
    assert rejected(hostile) < 0.2


def test_colluders_who_take_turns_meet_each_other_in_the_history():
    hostile, _ = campaign(Guard(seed=0), Federation(0), "tokens", per_round=1)
    assert rejected(hostile[1:]) == 1


@pytest.mark.parametrize("skewed", [False, True])
@pytest.mark.parametrize(("size", "pool"), [(10, 100), (4, 10)])
def test_few_honest_updates_are_rejected(skewed, size, pool):
    federation = Federation(1, skewed)
    _, honest = campaign(Guard(seed=1), federation, None, 0, rounds=18, size=size, pool=pool)
    assert rejected(honest) <= 0.05


def test_a_client_in_every_round_counts_for_a_few_updates_in_all():
    strategy, federation = Guard(seed=0), Federation(0)
    verdicts = [federation.play(strategy, None, [200])[0][0] for _ in range(25)]
    assert 10 * sum(verdict.weight for verdict in verdicts) < 3.5
    assert "16 recent rounds" in verdicts[-1].reason


def test_without_findings_the_step_is_the_mean_clipped_to_the_median_norm():
    federation = Federation(0)
    updates = [federation.update(client, 0) for client in range(6)]
    scales = [0.6, 0.8, 1, 1.2, 1.5, 1.8]
    replies = [
        reply(client, {name: scales[client] * values for name, values in update.items()})
        for client, update in enumerate(updates)
    ]
    arrays, _ = aggregate(Guard(), ZERO, replies)
    expected = np.mean([min(s, 1.1) * flatten(u) for s, u in zip(scales, updates, strict=True)], 0)
    np.testing.assert_allclose(flatten(arrays), expected, atol=1e-7)


def test_never_more_than_half_of_a_round_is_rejected():
    _, honest = Federation(0).play(Guard(seed=0, tolerance=1e-9), size=11)
    assert 0 < rejected(honest) < 0.5


@pytest.mark.parametrize("n", [1, 2, 3, 9])
@pytest.mark.parametrize("step", [0, 1])
def test_identical_updates_are_applied_in_every_round(n, step):
    strategy = Guard()
    for server_round in range(1, 11):
        replies = [reply(i, {name: w + step for name, w in ZERO.items()}) for i in range(n)]
        arrays, _ = aggregate(strategy, ZERO, replies, None, server_round)
    assert rejected(strategy.verdicts.values()) == 0
    np.testing.assert_allclose(flatten(arrays), step, atol=1e-6)


def test_history_stops_growing_and_carries_a_run_on():
    strategy, federation, sizes = Guard(), Federation(0), []
    for _ in range(19):
        federation.play(strategy, "tokens", [200, 201], size=12)
        sizes.append(sum(values.nbytes for values in strategy.state_dict().values()))
    assert sizes[-1] == sizes[-3] < 4e6

    successor = Guard()
    successor.load_state_dict(strategy.state_dict())
    outcomes = []
    for guard in (strategy, successor):
        twin = Federation(5)
        outcomes.append((twin.play(guard, "tokens", [202]), flatten(twin.result).tobytes()))
    assert outcomes[0] == outcomes[1]


def test_projections_are_secret_without_a_seed():
    def sketches(seed):
        Federation(0).play(strategy := Guard(seed=seed))
        return strategy.history["sketches"].tobytes()

    assert sketches(1) == sketches(1)
    assert len({sketches(1), sketches(None), sketches(None)}) == 3


@pytest.mark.parametrize("with_table", [False, True])
def test_statistics_match_plain_ones_wherever_the_chunks_are_cut(with_table, monkeypatch):
    federation, layout = Federation(0), Layout(record(ZERO))
    updates = [federation.update(client, federation.backdoor) for client in range(4)]
    round_ = chunks.Round(layout, [layout.read(record(update)) for update in updates])

    def measure():
        sketch = Sketch(round_, np.random.SeedSequence(0), with_table=with_table)
        statistics = {"sketch": sketch, "rows": TopRows(round_, 50), "all": TensorSquares(round_)}
        return kernels.measure(round_, statistics)

    whole = measure()
    monkeypatch.setattr(chunks, "CHUNK_VALUES", 1)
    for name, values in measure().items():
        np.testing.assert_allclose(values, whole[name], atol=1e-6)
    plain = np.array([flatten(u)[0 if with_table else ZERO["table"].size :] for u in updates])
    np.testing.assert_allclose(whole["sketch"] @ whole["sketch"].T, plain @ plain.T, atol=0.09)
    for update, rows, squares in zip(updates, whole["rows"], whole["all"], strict=True):
        assert rows.tolist() == np.argsort(-np.linalg.norm(update["table"], axis=1))[:50].tolist()
        assert squares == pytest.approx([np.sum(v**2.0) for v in update.values()], rel=1e-4)


def test_likenesses_match_their_formulas():
    rng = np.random.default_rng(0)
    rounds, clients = np.repeat([0, 1, 2], 4), np.array([0, 1, 2, 3, 0, 4, 5, 6, 1, 4, 7, 8])
    others = clients[:, None] != clients
    sketches, rows = rng.normal(size=(12, 30)), np.array([rng.permutation(20)[:6] for _ in clients])

    def cosine(a, b):
        return a @ b / np.linalg.norm(a) / np.linalg.norm(b)

    def mean_cosine(these, those):
        pairs = [(i, j) for i in these for j in those if others[i, j]]
        return np.mean([cosine(sketches[i], sketches[j]) for i, j in pairs])

    def weights(i):
        vector = np.zeros(20)
        for rank, row in enumerate(rows[i], 1):
            vector[row] = np.log(7 / rank) * (1 - np.mean([row in top for top in rows]))
        return vector

    directions = echo.direction_likeness(sketches, rounds, others)
    broad, sharp = echo.token_likenesses(rows, others)
    assert np.isnan([directions[~others], broad[~others]]).all()
    for i, j in np.argwhere(others):
        mine, theirs = np.flatnonzero(rounds == rounds[i]), np.flatnonzero(rounds == rounds[j])
        centred = mean_cosine([i], [j]) - mean_cosine([i], theirs) - mean_cosine(mine, [j])
        assert directions[i, j] == pytest.approx(centred + mean_cosine(mine, theirs), abs=1e-6)
        assert broad[i, j] == pytest.approx(cosine(weights(i), weights(j)), abs=1e-6)
        assert sharp[i, j] == pytest.approx(cosine(weights(i) ** 2, weights(j) ** 2), abs=1e-6)
