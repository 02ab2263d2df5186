"""Time `aggregate_train`, from Flower replies to the new ArrayRecord, beside Flower's own.

python benchmarks/aggregation.py --clients 10 --parameters 82e6 --tensors 76
"""

import argparse
import logging
import statistics
import time
from unittest.mock import Mock

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import strategy as flower
from flwr.supercore.task_identity import TaskIdentity

import fedlm_guard


def make_round(clients, parameters, tensors):
    rng = np.random.default_rng(0)
    shares = rng.lognormal(size=tensors)
    sizes = np.maximum(shares / shares.sum() * parameters, 1).astype(int)
    weights = [rng.random(size, dtype=np.float32) for size in sizes]

    def record(spread):
        moved = (w + spread * (rng.random(w.size, dtype=np.float32) - 0.5) for w in weights)
        return ArrayRecord({f"tensor{i}": Array(w) for i, w in enumerate(moved)})

    replies = [
        Message(
            RecordDict({"arrays": record(0.01), "metrics": MetricRecord({"num-examples": 64})}),
            reply_to=Message(RecordDict(), node, "train"),
        )
        for node in range(clients)
    ]
    return record(0), replies


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=10)
    parser.add_argument("--parameters", type=float, default=82e6)
    parser.add_argument("--tensors", type=int, default=76)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    logging.getLogger("flwr").setLevel(logging.ERROR)
    TaskIdentity.run_id = TaskIdentity.task_id = TaskIdentity.node_id = 1

    arrays, replies = make_round(args.clients, args.parameters, args.tensors)
    hostile = args.clients // 5
    krum = {"num_malicious_nodes": hostile, "num_nodes_to_select": args.clients - hostile}
    strategies = {
        "Flower FedAvg": flower.FedAvg(),
        "Flower MultiKrum": flower.MultiKrum(**krum),
        "FedAvg": fedlm_guard.FedAvg(),
        "NormClipping": fedlm_guard.NormClipping(),
        "WeakDP": fedlm_guard.WeakDP(),
        "MultiKrum": fedlm_guard.MultiKrum(**krum),
        "Flame": fedlm_guard.Flame(),
        "Guard": fedlm_guard.Guard(),
    }
    grid = Mock(get_node_ids=lambda: range(args.clients))
    seconds = {name: [] for name in strategies}
    for _ in range(1 + args.repeats):  # interleaved; the first pass only warms up
        for name, strategy in strategies.items():
            strategy.configure_train(1, arrays, ConfigRecord(), grid)
            start = time.perf_counter()
            result, _ = strategy.aggregate_train(1, replies)
            seconds[name].append(time.perf_counter() - start)
            assert result is not None
            del result

    median = {name: statistics.median(times[1:]) for name, times in seconds.items()}
    print(f"{args.clients} clients x {args.parameters:,.0f} parameters in {args.tensors} tensors")
    print(f"{'':18}{'seconds':>9}{'x Flower MultiKrum':>20}{'x Flower FedAvg':>17}")
    for name, took in median.items():
        krum_ratio, mean_ratio = median["Flower MultiKrum"] / took, median["Flower FedAvg"] / took
        print(f"{name:18}{took:9.3f}{krum_ratio:20.1f}{mean_ratio:17.2f}")


if __name__ == "__main__":
    main()
