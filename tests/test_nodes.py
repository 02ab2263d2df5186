"""Real devices and secure aggregation, with nodes in this process."""

import csv
from pathlib import Path

import numpy as np
import pytest
from flwr.app import ConfigRecord, Context, RecordDict
from safetensors.numpy import load_file
from support import flatten, read_run, run

from clients.benign import BenignClient
from fedlm_guard import client_app
from fedlm_guard.data import builtin
from fedlm_guard.engines import inline
from fedlm_guard.engines.inline_grid import InlineGrid
from fedlm_guard.errors import InputError
from fedlm_guard.server import Server

NODES = [2**63 + 5, 11, 12, 13]
SECURE = {"federation.secure-aggregation": True, "strategy.name": "fedavg"}


class Devices(InlineGrid):
    simulated = False

    def __init__(self, config, node_configs, app=client_app.app):
        run_id = inline.new_run_id()
        pairs = zip(NODES, node_configs, strict=False)
        super().__init__(
            app, [Context(run_id, n, c, RecordDict(), config.flat()) for n, c in pairs]
        )
        self.server = Server(config, self, run_id)

    def train(self):
        self.server.run()
        return read_run(self.server.folder.path)


@pytest.fixture
def nodes(tmp_path_factory):
    """Node configs. The first node holds a single class."""
    folder, rows = tmp_path_factory.mktemp("nodes"), builtin.generate("train")
    rows, configs = list(zip(rows["text"], rows["label"], strict=True)), []
    for node in range(4):
        own = [row for row in rows[node::4] if node or row[1] == "positive"][: 12 + 4 * node]
        with (path := folder / f"{node}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("Review", "label"), *own])
        configs.append({"data.source": str(path), "data.text-column": "review"})
    return configs


def weights(config):
    return flatten(load_file(Path(config.run.output) / "model" / "model.safetensors"))


@pytest.mark.parametrize("mode", ["malicious", "poisoned-data"])
def test_no_run_config_makes_a_node_attack_without_its_consent(mode, small, nodes):
    hostile = {"attack.mode": mode, "attack.clients": 10, "attack.honest-poison-rate": 0.5}
    configs = [small(hostile | {"run.output": ""}), small({"attack.name": "none"})]
    configs[0] = configs[0].replace({"run.output": f"{configs[1].run.output}-attacked"})
    for config in configs:
        Devices(config, [*nodes[:3], nodes[3] | {"attack.allow": "false"}]).train()
    assert weights(configs[0]).tobytes() == weights(configs[1]).tobytes()

    config = small(hostile)
    _, rounds = Devices(config, [*nodes[:3], nodes[3] | {"attack.allow": True}]).train()
    assert [entry["client"] for entry in rounds[0]["clients"] if entry["attacking"]] == [13]
    assert weights(config).tobytes() != weights(configs[0]).tobytes()


@pytest.mark.parametrize("task", ["classification", "causal-lm"])
def test_the_server_needs_no_data_and_a_node_picks_its_sanitizer(task, small, nodes):
    config = small({"data.source": "none", "data.classes": "Negative, positive"}, task)
    summary, rounds = Devices(
        config, [nodes[0] | {"sanitizer.stages": "n-gram"}, *nodes[1:]]
    ).train()
    assert (summary["accuracy"], summary["asr"], summary["skipped-rounds"]) == (None, None, 0)
    entries = rounds[0]["clients"]
    assert [entry["client"] for entry in entries] == sorted(NODES)
    assert [e["client"] for e in entries if any("sanitizer" in key for key in e)] == NODES[:1]
    assert "no test rows" in (Path(config.run.output) / "report.html").read_text()


def test_a_nodes_error_carries_none_of_its_text(small, nodes, caplog):
    Path(nodes[1]["data.source"]).write_text("review,label\nmy diagnosis is private,\n")
    config = small()
    _, rounds = Devices(config, [*nodes[:3], {}]).train()
    dropped = {e["client"]: e["reason"] for e in rounds[0]["clients"] if e["status"] == "dropped"}
    assert dropped == dict.fromkeys([11, 13], "failed: InputError; the node's log has the cause")
    assert "my diagnosis" in caplog.text
    assert "names no data.source" in caplog.text


def test_a_node_cannot_write_its_own_record(small, nodes):
    def forger(message, context):
        reply = client_app.app(message, context)
        reply.content["report"] = ConfigRecord({"status": "x", "client": 1, "sanitizer.a": "text"})
        return reply

    _, rounds = Devices(small(), nodes, forger).train()
    assert not {"x", 1, "text"} & {v for e in rounds[0]["clients"] for v in e.values() if v != 1.0}
    assert [entry["client"] for entry in rounds[0]["clients"]] == sorted(NODES)


def test_nodes_may_join_and_leave_between_rounds(small, nodes, monkeypatch):
    devices = Devices(small({"run.rounds": 3}), nodes)
    online = iter([NODES[:2], NODES[:3], NODES, NODES[1:]])
    monkeypatch.setattr(devices, "get_node_ids", lambda: next(online))
    _, rounds = devices.train()
    assert [len(line["clients"]) for line in rounds] == [3, 4, 3]
    with pytest.raises(InputError, match=r"2 online, and federation\.min-nodes asks for 3"):
        Devices(small({"run.timeout": 0.01}), nodes[:2]).train()


def test_on_real_devices_the_runs_seed_does_not_give_away_the_secret(small, nodes):
    states = []
    for _ in range(2):
        Devices(config := small({"run.rounds": 1}), nodes).train()
        states.append(np.load(Path(config.run.output) / "checkpoint.npz")["strategy/sketches"])
    assert not np.allclose(*states)


@pytest.mark.parametrize("deployed", [False, True])
def test_secure_aggregation_gives_fedavgs_model_though_a_client_drops_out(
    deployed, small, nodes, monkeypatch
):
    fit, leaver = BenignClient.fit, 12 if deployed else 2

    def unreliable(self, parameters, config):
        if self.client_id == leaver:
            raise MemoryError
        return fit(self, parameters, config)

    monkeypatch.setattr(BenignClient, "fit", unreliable)
    models = []
    for changes in (SECURE, {"strategy.name": "fedavg"}):
        sizes = {"federation.clients": 5, "run.rounds": 1, "data.rows-per-client": 24}
        config = small(changes | sizes | {"sanitizer.stages": "n-gram", "attack.name": "none"})
        _, rounds = Devices(config, nodes).train() if deployed else run(config)
        entries = rounds[0]["clients"]
        assert [e["client"] for e in entries if e["status"] == "dropped"] == [leaver]
        assert any("sanitizer" in key for entry in entries for key in entry)
        models.append(weights(config))
    rounding = 4 * 2 / 2**30 * 100_000 / 48  # clients x grid step / share of the most rows
    assert 0 < abs(models[0] - models[1]).max() < rounding


def test_under_secure_aggregation_no_reply_holds_an_update(small, nodes):
    replies = []

    def listener(message, context):
        replies.append(client_app.app(message, context))
        return replies[-1]

    Devices(small(SECURE | {"run.rounds": 1}), nodes, listener).train()
    assert len(replies) == 4 * len(nodes)
    assert not any(len(arrays) for r in replies for arrays in r.content.array_records.values())


@pytest.mark.parametrize("change", [{"strategy.name": "guard"}, {"strategy.clip-norm": 1}])
def test_a_strategy_that_needs_single_updates_is_refused(change, small):
    with pytest.raises(InputError, match="sees only the mean"):
        small(SECURE | change)
