"""Each strategy against its formula, written plainly in float64."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from flwr.serverapp import strategy as flower
from hdbscan import HDBSCAN
from support import aggregate, flatten, make_round, replies_of, reply

from fedlm_guard import FedAvg, Flame, Guard, Median, MultiKrum, NormClipping, WeakDP
from strategies import chunks


def clipped_mean(updates, bound):
    return np.mean([u * min(1, bound / np.linalg.norm(u)) for u in updates], axis=0)


def median_norm(updates):
    return np.median([np.linalg.norm(u) for u in updates])


def krum_choice(updates, f, m):
    scores = []
    for i, u in enumerate(updates):
        distances = sorted(np.sum((u - v) ** 2) for j, v in enumerate(updates) if j != i)
        scores.append(sum(distances[: len(updates) - f - 2]))
    return updates[np.argsort(scores)[:m]]


def flame_choice(updates):
    units = [u / np.linalg.norm(u) for u in updates]
    distances = np.array([[0 if u is v else 1 - u @ v for v in units] for u in units])
    clusterer = HDBSCAN(
        len(updates) // 2 + 1, min_samples=1, metric="precomputed", allow_single_cluster=True
    )
    return updates[clusterer.fit_predict(distances) >= 0]


def median_clipped(updates):
    return clipped_mean(updates, median_norm(updates))


RULES = {
    "fedavg": (lambda s: FedAvg(), lambda u, n, s: np.average(u, axis=0, weights=n)),
    "clipping": (
        lambda s: NormClipping(clip_norm=250 * s),
        lambda u, n, s: clipped_mean(u, 250 * s),
    ),
    "median clipping": (lambda s: NormClipping(), lambda u, n, s: median_clipped(u)),
    "weak-dp": (lambda s: WeakDP(noise_std=0), lambda u, n, s: np.average(u, axis=0, weights=n)),
    "multi-krum": (lambda s: MultiKrum(), lambda u, n, s: krum_choice(u, 2, 8).mean(0)),
    "krum": (
        lambda s: MultiKrum(num_malicious_nodes=3, num_nodes_to_select=1),
        lambda u, n, s: krum_choice(u, 3, 1)[0],
    ),
    "clipped multi-krum": (
        lambda s: MultiKrum(num_malicious_nodes=2, num_nodes_to_select=6, clip_norm="median"),
        lambda u, n, s: median_clipped(krum_choice(u, 2, 6)),
    ),
    "flame": (lambda s: Flame(noise_factor=0), lambda u, n, s: median_clipped(flame_choice(u))),
}


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("scale", [1, 1e-4])
@pytest.mark.parametrize("seed", range(4))
def test_matches_the_formula(rule, scale, seed, monkeypatch):
    if seed % 2:  # many chunks, which cut through tensors
        monkeypatch.setattr(chunks, "CHUNK_VALUES", 1)
    weights, clients, counts = make_round(seed, scale)
    build, formula = RULES[rule]
    arrays, _ = aggregate(build(scale), weights, replies_of(clients, counts))

    updates = np.array([flatten(client) - flatten(weights) for client in clients])
    expected = flatten(weights) + formula(updates, counts, scale)
    np.testing.assert_allclose(flatten(arrays), expected, rtol=1e-7, atol=3e-6 * scale)
    assert [(a.dtype, a.shape) for a in arrays.values()] == [
        ("float32", w.shape) for w in weights.values()
    ]


def test_agrees_with_flower_on_well_scaled_input():
    weights, clients, _ = make_round(0, 1)
    replies = replies_of(clients, [10] * 10)
    krum = {"num_malicious_nodes": 2, "num_nodes_to_select": 6}
    ours, _ = aggregate(MultiKrum(**krum), weights, replies)
    theirs, _ = flower.MultiKrum(**krum).aggregate_train(1, replies)
    np.testing.assert_allclose(flatten(ours), flatten(theirs), atol=1e-5)


@pytest.mark.parametrize("name", ["weak-dp", "flame", "after a screen"])
def test_noise_has_the_stated_size(name, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_VALUES", 1)
    weights, clients, counts = make_round(0, 0.1)
    updates = np.array([flatten(client) - flatten(weights) for client in clients])
    noisy, silent, sigma = {
        "weak-dp": (WeakDP(seed=0), FedAvg(), 0.003),
        "flame": (Flame(seed=0), Flame(noise_factor=0), 0.001 * median_norm(flame_choice(updates))),
        "after a screen": (MultiKrum(noise_std=0.02, seed=0), MultiKrum(), 0.02),
    }[name]
    a, b = (flatten(aggregate(s, weights, replies_of(clients, counts))[0]) for s in (noisy, silent))
    noise = a - b
    assert noise.std() == pytest.approx(sigma, rel=0.02)
    assert abs(noise.mean()) < 0.03 * sigma
    assert abs(np.corrcoef(noise[:4096], noise[4096:8192])[0, 1]) < 0.06


def test_noise_follows_seed_and_round_and_is_secret_without_a_seed():
    weights, clients, counts = make_round(0, 0.1)

    def result(seed, server_round=1):
        replies = replies_of(clients, counts)
        return flatten(
            aggregate(WeakDP(seed=seed), weights, replies, None, server_round)[0]
        ).tobytes()

    assert result(1) == result(1)
    assert len({result(1), result(1, 2), result(2), result(None), result(None)}) == 5


@pytest.mark.parametrize(
    "strategy", [FedAvg, NormClipping, WeakDP, MultiKrum, Flame, Guard, Median]
)
def test_neither_arrival_order_nor_core_count_changes_a_bit(strategy, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_VALUES", 1)
    weights, clients, counts = make_round(1, 0.1)
    replies = replies_of(clients, counts)
    first, _ = aggregate(strategy(seed=0), weights, replies)
    monkeypatch.setattr(chunks, "_cores", lambda: 7)
    second, _ = aggregate(strategy(seed=0), weights, replies[::-1])
    assert flatten(first).tobytes() == flatten(second).tobytes()


@pytest.mark.parametrize("strategy", [MultiKrum, Flame])
@pytest.mark.parametrize("n", [10, 13, 25])
def test_screens_reject_outliers_and_say_why(strategy, n):
    weights, clients, counts = make_round(n, 0.01, n)
    clients[-2:] = [{k: w + 5 * (c[k] - w) for k, w in weights.items()} for c in clients[-2:]]
    screen = strategy()
    aggregate(screen, weights, replies_of(clients, counts))
    assert sorted(screen.verdicts) == list(range(n))
    for outlier in (n - 2, n - 1):
        verdict = screen.verdicts[outlier]
        assert (verdict.status, verdict.weight) == ("rejected", 0)
        assert "Krum score" in verdict.reason or "cluster" in verdict.reason


@pytest.mark.parametrize("strategy", [FedAvg, NormClipping, MultiKrum, Flame])
@pytest.mark.parametrize("step", [0, 1])
@pytest.mark.parametrize("n", [3, 4, 10])
def test_identical_updates_are_applied(strategy, step, n):
    weights = {"w": np.zeros(9, np.float32)}
    replies = [reply(i, {"w": weights["w"] + step}) for i in range(n)]
    np.testing.assert_allclose(flatten(aggregate(strategy(), weights, replies)[0]), step, atol=0.02)


def test_each_tensor_keeps_its_type_and_order_of_values():
    def model(value, batches):
        return {
            "half": np.full(3, value, np.float16),
            "double": np.full(2, value + 1e-12),
            "columns": np.asfortranarray(np.arange(6, dtype=np.float32).reshape(2, 3) * value),
            "batches": np.int64(batches),
        }

    replies = [reply(i, model(i + 1, batches)) for i, batches in enumerate([7, 9, 10**15])]
    arrays, _ = aggregate(FedAvg(), model(0, 0), replies)
    for name, expected in model(2, 9).items():
        assert arrays[name].numpy().dtype == expected.dtype
        np.testing.assert_allclose(arrays[name].numpy(), expected, rtol=1e-14)


def test_memory_stays_far_below_a_copy_of_the_updates(monkeypatch):
    monkeypatch.setattr(chunks, "_cores", lambda: 2)
    weights = {"w": np.zeros(3_000_000, np.float32)}
    replies = [reply(i, {"w": weights["w"] + i}) for i in range(10)]
    tracemalloc.start()
    aggregate(MultiKrum(), weights, replies)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * weights["w"].nbytes


@pytest.mark.parametrize(
    "options", [{"clip_norm": -1}, {"noise_std": np.nan}, {"num_nodes_to_select": 0}, {"typo": 1}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        MultiKrum(**options)


def test_importing_strategies_loads_neither_transformers_nor_the_clients():
    code = (
        "import sys; from fedlm_guard import FedAvg, MultiKrum, Flame, Guard, Median, AlignIns; "
        "assert not {'transformers', 'torch', 'clients'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
