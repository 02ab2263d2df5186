"""The strategies that Guard is compared with, against their formulas in plain float64."""

import math

import numpy as np
import pytest
import torch
from support import aggregate, flatten, make_round, replies_of, reply

import strategies
from fedlm_guard import RLR, AlignIns, FoolsGold, Median, TrimmedMean
from strategies import STRATEGIES, chunks
from strategies.trimmed_mean import LARGEST_NETWORK, middle_mean

WITH_TABLE = ((70, 131), (400, 33), (5,), (3, 4100))


def clip(updates, bound):
    return np.array([u * min(1, bound / np.linalg.norm(u)) for u in updates])


def trimmed_mean(updates, weights, counts):
    cut = int(0.2 * len(updates))
    return np.sort(updates, axis=0)[cut:-cut].mean(axis=0)


def rlr(updates, weights, counts):
    agreed = abs(np.sign(updates).sum(axis=0)) >= round(0.4 * len(updates))
    return np.where(agreed, 1, -1) * np.average(updates, axis=0, weights=counts)


def alignins(updates, weights, counts):
    majority, top = np.sign(np.sign(updates).sum(axis=0)), math.ceil(0.3 * len(weights))
    direction = [u @ weights / np.linalg.norm(u) / np.linalg.norm(weights) for u in updates]
    signs = [np.mean((np.sign(u) == majority)[np.argsort(-abs(u))[:top]]) for u in updates]
    near = [abs(np.array(s) - np.median(s)) <= np.std(s) for s in (direction, signs)]
    kept = updates[near[0] & near[1]]
    return clip(kept, np.median(np.linalg.norm(kept, axis=1))).mean(axis=0)


RULES = {
    "median": (Median, lambda u, w, n: np.median(u, axis=0)),
    "clipped median": (
        lambda: Median(clip_norm=20),
        lambda u, w, n: np.median(clip(u, 20), axis=0),
    ),
    "trimmed mean": (TrimmedMean, trimmed_mean),
    "rlr": (RLR, rlr),
    "alignins": (AlignIns, alignins),
}


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("n", [7, 10])
@pytest.mark.parametrize("seed", range(2))
def test_matches_the_formula(rule, n, seed, monkeypatch):
    if seed:
        monkeypatch.setattr(chunks, "CHUNK_VALUES", 1)
    weights, clients, counts = make_round(seed, 0.1, n, WITH_TABLE)
    build, formula = RULES[rule]
    arrays, _ = aggregate(build(), weights, replies_of(clients, counts))
    start = flatten(weights)
    updates = np.array([flatten(client) - start for client in clients])
    np.testing.assert_allclose(flatten(arrays), start + formula(updates, start, counts), atol=1e-6)


def foolsgold_weights(histories):
    units = histories / np.linalg.norm(histories, axis=1, keepdims=True)
    cosines = units @ units.T - np.eye(len(units))
    closest = cosines.max(axis=1)
    for i, j in np.ndindex(cosines.shape):
        if closest[j] > closest[i]:
            cosines[i, j] *= closest[i] / closest[j]
    alpha = np.clip(1 - cosines.max(axis=1), 0, 1)
    alpha /= alpha.max()
    alpha[alpha == 1] = 0.99
    return np.clip(np.log(alpha / (1 - alpha)) + 0.5, 0, 1)


@pytest.mark.parametrize(("shape", "error"), [((3000,), 1e-5), ((900, 40), 0.02)])
def test_foolsgold_follows_each_clients_summed_history(shape, error):
    """A model of up to 4,096 values fits the sketch exactly."""
    rng, strategy = np.random.default_rng(0), FoolsGold(seed=0)
    goal, histories = rng.normal(size=shape), 0
    pull = np.array([0, 0, 0, 0.3, 0.5, 3, 3])
    for server_round in (1, 2, 3):
        updates = np.float32([p * goal + rng.normal(size=shape) for p in pull])
        replies = [reply(i, {"w": update}) for i, update in enumerate(updates)]
        aggregate(strategy, {"w": np.zeros(shape, np.float32)}, replies, None, server_round)
        histories = histories + updates.reshape(len(pull), -1).astype(float)
        expected = foolsgold_weights(histories)
        weights = [strategy.verdicts[i].weight for i in range(len(pull))]
        np.testing.assert_allclose(weights, expected / expected.sum(), atol=error)
    assert [strategy.verdicts[i].status for i in (0, 5, 6)] == ["accepted", "rejected", "rejected"]


@pytest.mark.parametrize("name", STRATEGIES)
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_torch_device_gives_numpys_step(name, device, monkeypatch):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    monkeypatch.setattr(chunks, "CHUNK_VALUES", 100_000)
    weights, clients, counts = make_round(0, 0.1, 10, WITH_TABLE)
    build = getattr(strategies, STRATEGIES[name].reference.partition(":")[2])
    pair = build(seed=0), build(seed=0, device=device)
    steps = [flatten(aggregate(s, weights, replies_of(clients, counts))[0]) for s in pair]
    np.testing.assert_allclose(*steps, atol=1e-5)
    statuses = [{node: v.status for node, v in s.verdicts.items()} for s in pair]
    assert statuses[0] == statuses[1]


@pytest.mark.parametrize("name", STRATEGIES)
def test_a_reply_with_nan_changes_nothing_for_the_others(name):
    weights, clients, counts = make_round(0, 0.1, 10, WITH_TABLE)
    build = getattr(strategies, STRATEGIES[name].reference.partition(":")[2])
    broken = {key: np.where(values > 1, np.nan, 9 * values) for key, values in clients[0].items()}
    clean, _ = aggregate(build(seed=0), weights, replies_of(clients, counts))
    dirty, _ = aggregate(build(seed=0), weights, [*replies_of(clients, counts), reply(99, broken)])
    assert flatten(clean).tobytes() == flatten(dirty).tobytes()


@pytest.mark.parametrize("n", [*range(1, 35), 100, LARGEST_NETWORK, LARGEST_NETWORK + 1])
def test_any_number_of_clients_is_put_in_order(n):
    rng = np.random.default_rng(n)
    # A network that sorts all zeros and ones sorts anything.
    updates = np.hstack([rng.random((n, 2000)) < rng.random(2000), rng.normal(size=(n, 50))])
    for cut in {0, n // 5, (n - 1) // 2}:
        mean = middle_mean(chunks.Chunk(None, updates, None), np.full(n, 1 / n), cut)
        np.testing.assert_allclose(mean, np.sort(updates, 0)[cut : n - cut].mean(0), atol=1e-12)
