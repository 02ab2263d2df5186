"""Runs and sweeps on a Ray cluster of two nodes on loopback, each with one logical GPU."""

import subprocess
import sys
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest
import tomli_w
from support import numbers, run

from fedlm_guard.engines.quiet import quiet_environment
from fedlm_guard.engines.reaper import reaping

SCRIPTS = Path(sysconfig.get_path("scripts"))
CLUSTER = """
import signal
from ray.cluster_utils import Cluster

cluster = Cluster()
for _ in range(2):
    cluster.add_node(num_cpus=1, num_gpus=1, include_dashboard=False, node_ip_address="127.0.0.1")
print(cluster.address, flush=True)
signal.pause()
"""
WITNESS = """
import os, ray
from fedlm_guard import Insertion, Technique

def note():
    with open(os.path.join(os.path.dirname(__file__), "places"), "a") as file:
        print(ray.get_runtime_context().get_node_id(), *ray.get_gpu_ids(), file=file)

class Witness(Technique):
    def start(self):
        note()

class Word(Insertion):
    def phrases(self):
        note()
        return ["cf"]
"""
WATCHED = {"attack.technique": "witness:Witness", "attack.clients": 10, "attack.per-round": 0}


@pytest.fixture(scope="module")
def cluster():
    # Not under pytest's folder, whose path is too long for Ray's sockets.
    with TemporaryDirectory(ignore_cleanup_errors=True) as name:
        home = Path(name)
        (home / "witness.py").write_text(WITNESS)
        environment = quiet_environment(home) | {"PYTHONPATH": name, "RAY_TMPDIR": name}
        with reaping(environment["FLWR_HOME"]):
            process = psutil.Popen(
                [sys.executable, "-c", CLUSTER],
                env=environment,
                stdout=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
            address = process.stdout.readline().strip()
            sockets = [c for child in process.children(True) for c in child.net_connections()]
            hosts = {c.laddr.ip.removeprefix("::ffff:") for c in sockets if c.status == "LISTEN"}
            assert hosts == {"127.0.0.1"}
            yield home, environment | {"RAY_ADDRESS": address}


def command(cluster, config, *arguments):
    """Returns the nodes and GPUs on which a witness ran."""
    home, environment = cluster
    (home / "run.toml").write_text(tomli_w.dumps(config.model_dump(by_alias=True)))
    (home / "places").write_text("")
    subprocess.run([SCRIPTS / "fedlm-guard", *arguments], cwd=home, env=environment, check=True)
    return {tuple(line.split()) for line in (home / "places").read_text().splitlines()}


def test_clients_train_on_both_nodes_and_both_gpus(cluster, small):
    config = small(WATCHED | {"run.rounds": 3})
    places = command(cluster, config, "run", "run.toml")
    assert [gpu for _, gpu in places] == ["0", "0"]  # each node's own
    run(inline := small(WATCHED | {"run.rounds": 3, "attack.technique": "boost=1"}))
    losses = [[line["train-loss"] for line in numbers(c.run.output)[0]] for c in (config, inline)]
    assert losses[0] == pytest.approx(losses[1], rel=0.05)


def test_a_sweeps_cells_run_on_both_nodes(cluster, small, tmp_path):
    (cluster[0] / "sweep.toml").write_text('base = "run.toml"\ntrain.epochs = [1, 2]')
    config = small({"attack.name": "witness:Word", "run.output": ""})
    places = command(cluster, config, "sweep", "sweep.toml", "--output", tmp_path / "cells")
    assert len({node for node, _ in places}) == 2
    assert len(list(tmp_path.glob("cells/*/summary.json"))) == 4
