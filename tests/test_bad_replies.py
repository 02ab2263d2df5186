"""No reply ends a round or takes it over."""

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, Error, Message, MetricRecord, RecordDict
from support import aggregate, flatten, record, reply, request

from fedlm_guard import FedAvg, Flame, MultiKrum, NormClipping, WeakDP

ONES = np.ones((2, 3), np.float32)
WEIGHTS = {"w": 0 * ONES}


def honest(n=6):
    rng = np.random.default_rng(0)
    return [
        reply(i, {"w": np.float32(ONES + rng.normal(0, 0.1, (2, 3)))}, loss=1) for i in range(n)
    ]


def with_bytes(data):
    return reply(99, ArrayRecord({"w": Array("float32", (2, 3), "numpy.ndarray", data)}))


def with_content(**records):
    return Message(RecordDict(records), reply_to=request(99))


BAD = {
    "NaN": lambda: reply(99, {"w": ONES * np.nan}),
    "Inf": lambda: reply(99, {"w": ONES * np.inf}),
    "overflow": lambda: reply(99, {"w": ONES * 3e38}),
    "shape": lambda: reply(99, {"w": ONES.T.copy()}),
    "dtype float64": lambda: reply(99, {"w": np.float64(ONES)}),
    "dtype int32": lambda: with_bytes(Array(np.int32(ONES)).data),
    "lacks tensor": lambda: reply(99, {"v": ONES}),
    "the model lacks": lambda: reply(99, {"w": ONES, "v": ONES}),
    "unreadable": lambda: with_bytes(Array(ONES).data[:-1]),
    "is unreadable": lambda: with_bytes(b"\x93NUMPY\x01\x00\x02\x00{("),
    "positive": lambda: reply(99, {"w": ONES}, 0),
    "a positive": lambda: reply(99, {"w": ONES}, -5),
    "not a positive": lambda: reply(99, {"w": ONES}, float("nan")),
    "positive number": lambda: reply(99, {"w": ONES}, [1, 2]),
    "no num-examples": lambda: with_content(arrays=record({"w": ONES})),
    "0 array records": lambda: with_content(metrics=MetricRecord({"num-examples": 1})),
    "failed: out of memory": lambda: Message(Error(1, "out of\x1b\nmemory"), reply_to=request(99)),
}


@pytest.mark.parametrize("strategy", [FedAvg, NormClipping, WeakDP, MultiKrum, Flame])
@pytest.mark.parametrize("reason", BAD)
def test_a_bad_reply_is_dropped_and_changes_nothing(strategy, reason):
    expected, _ = aggregate(strategy(seed=0), WEIGHTS, honest())
    tested = strategy(seed=0)
    arrays, _ = aggregate(tested, WEIGHTS, [BAD[reason](), *honest()])
    np.testing.assert_array_equal(flatten(arrays), flatten(expected))
    assert tested.verdicts[99].status == "dropped"
    assert reason in tested.verdicts[99].reason


def test_a_silent_client_is_recorded():
    strategy = FedAvg()
    arrays, _ = aggregate(strategy, WEIGHTS, honest(2), invited=[0, 1, 2**64 - 1])
    assert arrays is not None
    assert strategy.verdicts[2**64 - 1].reason == "no reply in time"


@pytest.mark.parametrize(
    ("strategy", "valid"), [(FedAvg(), 0), (Flame(), 2), (MultiKrum(num_malicious_nodes=2), 4)]
)
def test_too_few_replies_leave_the_model_and_say_why(strategy, valid, caplog):
    assert aggregate(strategy, WEIGHTS, [*honest(valid), BAD["NaN"]()]) == (None, None)
    assert f"needs {valid + 1} valid replies, and got {valid}" in caplog.text
    assert [strategy.verdicts[i].status for i in range(valid)] == ["unused"] * valid


def shares(counts, **options):
    strategy = FedAvg(**options)
    aggregate(strategy, WEIGHTS, [reply(i, {"w": ONES}, c) for i, c in enumerate(counts)])
    return [strategy.verdicts[i].weight for i in range(len(counts))]


@pytest.mark.parametrize("counts", [[10, 30], [10, 20, 70], [16, 40, 64, 90, 120, 150, 200]])
def test_honest_counts_give_equation_1(counts):
    assert shares(counts) == pytest.approx(np.divide(counts, sum(counts)))


@pytest.mark.parametrize("n", [5, 6, 10, 30])
def test_no_claim_reaches_half_the_weight(n):
    counts = np.random.default_rng(n).integers(20, 100, n - 1).tolist()
    for claim in np.geomspace(1, 1e18, 120).tolist():
        assert shares([claim, *counts])[0] < 0.5


def test_wild_claims_count_as_the_largest_plausible_one():
    assert shares([10**12, 10]) == [0.5, 0.5]
    assert shares([10**9, 10**9, 20, 20, 10]) == pytest.approx(np.divide([2, 2, 2, 2, 1], 9))
    assert shares([990, 10], max_count_ratio=float("inf")) == pytest.approx([0.99, 0.01])


@pytest.mark.parametrize("metrics", [{"loss": [1.0, 2.0]}, {"loss": float("nan")}, {"other": 3}])
def test_odd_metrics_are_left_out(metrics):
    replies = [reply(99, {"w": ONES}, **metrics), *honest()]
    assert dict(aggregate(FedAvg(), WEIGHTS, replies)[1]) == {"loss": pytest.approx(1)}
    assert dict(FedAvg().aggregate_evaluate(1, [*replies, BAD["positive"]()])) == {
        "loss": pytest.approx(1)
    }
