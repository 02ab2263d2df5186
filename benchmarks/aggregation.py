"""`aggregate_train`, from Flower replies to the new ArrayRecord, beside Flower's own."""

import argparse
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest.mock import Mock

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import strategy as flower
from timing import MB, interleaved

import fedlm_guard
from strategies.guard import REMEMBERED_UPDATES


def transformer(vocabulary, width, layers):
    block = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    block += [(3 * width,), (4 * width,), *[(width,)] * 6]
    return [(vocabulary, width), (width, width), *block * layers]


# Clients, tensor shapes, and the peers that fit in memory and time.
EVERY_PEER = ("FedAvg", "MultiKrum", "FedMedian", "FedTrimmedAvg")
CASES = {
    "10 x 82M": (10, transformer(50257, 768, 6), EVERY_PEER),
    "10 x LoRA": (10, [(768, 8), (3072, 8)] * 144, EVERY_PEER),
    "23 x 7M": (23, transformer(9973, 321, 3), EVERY_PEER[:2]),
    "100 x 4M": (100, transformer(28000, 128, 2), EVERY_PEER[:2]),
    "1000 x 100k": (1000, transformer(2300, 32, 2), EVERY_PEER[:2]),
    "10 x 355M": (10, transformer(50257, 1024, 24), ()),
}


def make_models(count, shapes):
    """The global model, then the clients'."""
    rng, models = np.random.default_rng(0), [{} for _ in range(1 + count)]
    for number, shape in enumerate(shapes):
        size = int(np.prod(shape))
        weights, noise = rng.random(size, np.float32), rng.random(size + 2**16, np.float32) - 0.5
        for model, start in zip(models, rng.choice(2**16, 1 + count, replace=False), strict=True):
            moved = weights + 0.01 * noise[start : start + size] * (model is not models[0])
            model[f"tensor{number}"] = Array(moved.reshape(shape))
    return models


def aggregate(strategy, start, clients):
    # New records around the same bytes, since some of Flower's strategies empty them.
    replies = [
        Message(
            RecordDict(
                {"arrays": ArrayRecord(model), "metrics": MetricRecord({"num-examples": 64})}
            ),
            reply_to=Message(RecordDict(), node, "train"),
        )
        for node, model in enumerate(clients)
    ]
    grid = Mock(get_node_ids=lambda: range(len(clients)))
    strategy.configure_train(1, ArrayRecord(start), ConfigRecord(), grid)
    arrays, _ = strategy.aggregate_train(1, replies)
    assert arrays is not None


def read_once(clients):
    def read(model):
        return [np.frombuffer(array.data, np.int32).max() for array in model.values()]

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(read, clients))


def fill_history(guard, vocabulary):
    rng, size = np.random.default_rng(0), REMEMBERED_UPDATES
    sketches, rows = guard.history["sketches"], guard.history["top rows"]
    others = [np.resize(rng.permutation(vocabulary), rows.shape[1]) for _ in range(size)]
    guard.history = {
        "sketches": rng.standard_normal((size, sketches.shape[1]), np.float32),
        "top rows": np.where(rows[0] < 0, -1, np.array(others, np.int32)),
        "rounds": np.arange(size) // 10,
        "visitors": np.arange(10_000, 10_000 + size, dtype=np.uint64),
    }


def run_case(name, args):
    count, shapes, peers = CASES[name]
    start, *clients = make_models(count, shapes)
    krum = {"num_malicious_nodes": count // 5, "num_nodes_to_select": count - count // 5}
    strategies = {
        f"Flower {peer}": getattr(flower, peer)(**krum if peer == "MultiKrum" else {})
        for peer in peers
    }
    own = ["FedAvg", "NormClipping", "MultiKrum", "Flame", "Guard"]
    own += ["Median", "TrimmedMean"] * (len(peers) > 2)
    strategies |= {name: getattr(fedlm_guard, name)(device=args.device) for name in own}
    calls = {key: partial(aggregate, rule, start, clients) for key, rule in strategies.items()}
    calls["Guard"]()
    fill_history(strategies["Guard"], shapes[0][0])
    seconds = interleaved({"one read": partial(read_once, clients), **calls}, args.repeats)

    parameters = sum(int(np.prod(shape)) for shape in shapes)
    print(f"\n{name}: {parameters:,} values in {len(shapes)} tensors, {4 * parameters / MB:.0f} MB")
    print(f"{'':21}{'seconds':>8}{'ns/value':>9}{'/ read':>7}{'peak MB':>8}  against Flower's")
    for key, took in seconds.items():
        peak, ratios = "", []
        if key in own:
            tracemalloc.start()
            calls[key]()
            peak = f"{tracemalloc.get_traced_memory()[1] / MB:.0f}"
            tracemalloc.stop()
            rivals = {"Median": peers[2:3], "TrimmedMean": peers[3:]}.get(key, peers[:2])
            ratios = [f"{peer} {seconds[f'Flower {peer}'] / took:.1f}" for peer in rivals]
        figures = (
            f"{took:8.3f}{1e9 * took / count / parameters:9.2f}{took / seconds['one read']:7.1f}"
        )
        print(f"{key:21}{figures}{peak:>8}  {', '.join(ratios)}", flush=True)


def main(args: argparse.Namespace) -> None:
    for name in CASES:
        if args.case in name:
            run_case(name, args)
