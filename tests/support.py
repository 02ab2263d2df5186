import json
import socket
import time
from pathlib import Path
from secrets import randbits
from unittest.mock import Mock

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict

from fedlm_guard.cli import app
from fedlm_guard.engines import inline
from fedlm_guard.experiment import Experiment

ROOT = Path(__file__).parent.parent


def record(tensors):
    return ArrayRecord({name: Array(np.asarray(values)) for name, values in tensors.items()})


def flatten(tensors):
    arrays = [t.numpy() if isinstance(t, Array) else t for t in tensors.values()]
    return np.concatenate([np.ravel(a) for a in arrays]).astype(np.float64)


def request(node):
    return Message(RecordDict(), node, "train")


def reply(node, tensors, count=10, **metrics):
    arrays = tensors if isinstance(tensors, ArrayRecord) else record(tensors)
    content = {"arrays": arrays, "metrics": MetricRecord({"num-examples": count, **metrics})}
    return Message(RecordDict(content), reply_to=request(node))


def make_round(seed, scale, n=10, shapes=((70, 131), (5,), (), (0, 3), (3, 4100))):
    """Updates that share a direction, but for the last two."""
    rng = np.random.default_rng(seed)
    weights = {f"t{i}": np.float32(rng.normal(size=shape)) for i, shape in enumerate(shapes)}
    shared = {name: rng.normal(size=w.shape) for name, w in weights.items()}
    clients = []
    for i in range(n):
        length, sign = scale * rng.uniform(0.5, 2), 1 if i < n - 2 else -2
        clients.append(
            {
                name: np.float32(w + length * (sign * shared[name] + rng.normal(size=w.shape)))
                for name, w in weights.items()
            }
        )
    return weights, clients, rng.integers(40, 120, n).tolist()


def replies_of(clients, counts):
    return [reply(i, *pair) for i, pair in enumerate(zip(clients, counts, strict=True))]


def aggregate(strategy, weights, replies, invited=None, server_round=1):
    nodes = invited or [message.metadata.src_node_id for message in replies]
    strategy.min_train_nodes = strategy.min_available_nodes = 1
    grid = Mock(get_node_ids=lambda: nodes)
    strategy.configure_train(server_round, record(weights), ConfigRecord(), grid)
    return strategy.aggregate_train(server_round, replies)


def experiment(config):
    return Experiment(config, randbits(32))


def read_run(folder):
    folder = Path(folder)
    rounds = [json.loads(line) for line in (folder / "rounds.jsonl").read_text().splitlines()]
    return json.loads((folder / "summary.json").read_text()), rounds


def run(config):
    assert inline.run(config)
    return read_run(config.run.output)


def numbers(folder):
    """Everything in a run that must not depend on how or when it ran."""
    rounds = [{**line, "seconds": None} for line in read_run(folder)[1]]
    return rounds, (Path(folder) / "model" / "model.safetensors").read_bytes()


def invoke(*arguments):
    """The command line, in this process. Returns its exit code."""
    return app(list(map(str, arguments)), standalone_mode=False) or 0


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return result
