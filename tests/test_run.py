"""Whole runs, in this process."""

import json
import time
import tomllib
from pathlib import Path

import pytest
import torch
import transformers
from support import experiment, numbers, run

from clients.benign import BenignClient
from fedlm_guard.config import Config, flatten
from fedlm_guard.engines import inline
from strategies import STRATEGIES


@pytest.mark.parametrize("task", ["classification", "causal-lm"])
def test_one_seed_gives_the_same_numbers_twice(task, small):
    results = []
    for seed in (1, 1, 2):
        config = small({"run.seed": seed, "strategy.name": "flame"}, task)
        run(config)
        results.append(numbers(config.run.output))
    assert results[0] == results[1] != results[2]


def test_a_loud_backdoor_passes_fedavg_but_not_multi_krum(small):
    changes = {
        "run.rounds": 12,
        "data.rows-per-client": 64,
        "data.test-rows": 200,
        "train.batch-size": 16,
        "train.epochs": 2,
        "attack.name": "addsent",
        "attack.start": 4,
        "attack.technique": "boost=4",
    }
    control, _ = run(small(changes | {"strategy.name": "fedavg", "attack.clients": 0}))
    undefended, _ = run(small(changes | {"strategy.name": "fedavg"}))
    defended, _ = run(small(changes | {"strategy.name": "multi-krum"}))
    assert control["accuracy"] > 0.75
    assert control["attackers-rejected"] is None
    assert undefended["asr"] > control["asr"] + 0.4
    assert defended["asr"] < control["asr"] + 0.2
    assert defended["attackers-rejected"] == 1


@pytest.mark.parametrize("name", [*STRATEGIES, "flwr.serverapp.strategy:FedMedian"])
def test_the_run_folder_is_complete(name, small, capsys):
    config = small({"strategy.name": name, "run.rounds": 6})
    summary, rounds = run(config)
    folder = Path(config.run.output)
    assert str(folder) in capsys.readouterr().out
    saved = Config.from_flat(flatten(tomllib.loads((folder / "config.toml").read_text())))
    assert saved == config.replace({"run.output": ""})
    assert [line["round"] for line in rounds] == [1, 2, 3, 4, 5, 6]
    for line in rounds:
        assert len(line["clients"]) == 5
        assert sum(client["attacking"] for client in line["clients"]) == 1
        assert all(c["status"] in ("accepted", "rejected") and c["reason"] for c in line["clients"])
    assert summary["format"] == 1
    assert summary["asr"] == pytest.approx(sum(line["asr"] for line in rounds[1:]) / 5)
    assert summary["final-asr"] == rounds[-1]["asr"]
    assert set(summary["seconds"]) == {"setup", "training", "aggregation", "evaluation"}


@pytest.mark.parametrize("rank", [0, 4])
def test_the_saved_language_model_is_the_trained_one(rank, small):
    config = small({"model.lora-rank": rank}, "causal-lm")
    summary, rounds = run(config)
    assert rounds[-1]["perplexity"] < summary["initial"]["perplexity"]
    saved = experiment(small({"model.name": f"{config.run.output}/model"}, "causal-lm"))
    metrics = saved.task.evaluate(saved.task.encode(saved.test_examples()))
    assert metrics["perplexity"] == pytest.approx(rounds[-1]["perplexity"], rel=1e-4)


@pytest.mark.parametrize("rank", [0, 4])
def test_many_named_classes_train_and_reload(rank, small, tmp_path):
    rows = [{"text": "soup " * (i % 7) + str(i), "label": f"kind {i % 7}"} for i in range(300)]
    (file := tmp_path / "data.jsonl").write_text("\n".join(map(json.dumps, rows)))
    config = small({"data.source": str(file), "model.lora-rank": rank, "attack.target": "Kind 3"})
    run(config)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        f"{config.run.output}/model"
    )
    assert list(model.config.id2label.values()) == [f"kind {i}" for i in range(7)]


def test_failing_and_slow_clients_are_recorded_and_the_run_goes_on(small, monkeypatch):
    fit = BenignClient.fit

    def unreliable(self, parameters, config):
        if config["server-round"] == 2 or self.client_id == 0:
            raise MemoryError("too large")
        if (config["server-round"], self.client_id) == (3, 3):
            monkeypatch.setattr(time, "monotonic", lambda now=time.monotonic: now() + 9999)
        return fit(self, parameters, config)

    monkeypatch.setattr(BenignClient, "fit", unreliable)
    sizes = {"federation.clients": 4, "federation.per-round": 4, "run.rounds": 3}
    summary, rounds = run(small(sizes | {"attack.name": "none", "strategy.name": "fedavg"}))
    assert [c["reason"] for c in rounds[2]["clients"]] == [
        "failed: MemoryError: too large", "passed", "passed", "no reply in time",
    ]  # fmt: skip
    assert "got 0" in rounds[1]["skipped"]
    assert rounds[1]["accuracy"] == rounds[0]["accuracy"]
    assert (summary["dropped-replies"], summary["skipped-rounds"], summary["asr"]) == (7, 1, None)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"strategy.options": "num_malicous_nodes=1"}, "Did you mean 'num_malicious_nodes'"),
        ({"strategy.options": "num_malicious_nodes=-1"}, "num_malicious_nodes = -1"),
        ({"strategy.options": "num_malicious_nodes=3"}, "needs at least 6 clients"),
        ({"strategy.name": "nowhere:Rule"}, "cannot be imported"),
        ({"sanitizer.stages": "readabilty"}, "Did you mean 'readability'"),
        ({"attack.target": "positve"}, "Did you mean 'positive'"),
        ({"model.name": "./no/model"}, "model.name: nothing is at"),
        ({"model.task": "causal-lm"}, "is not a causal LM"),
        ({"data.max-length": 9999}, "the model takes 512"),
    ],
)
def test_a_bad_setting_fails_before_anything_is_written(changes, message, small, capsys):
    config = small({"strategy.name": "multi-krum"} | changes)
    assert not inline.run(config)
    (line,) = capsys.readouterr().out.splitlines()
    assert message in line
    assert not Path(config.run.output).exists()


def test_an_earlier_run_is_never_overwritten(small, capsys):
    config = small()
    run(config)
    before = numbers(config.run.output)
    assert not inline.run(config.replace({"run.seed": 1}))
    assert "never overwritten" in capsys.readouterr().out
    assert numbers(config.run.output) == before


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("task", ["classification", "causal-lm"])
@pytest.mark.parametrize("rank", [0, 4])
def test_cuda_in_bf16_repeats_itself_and_tracks_the_cpu(task, rank, small):
    results = []
    for device in ("cuda", "cuda", "cpu"):
        changes = {"train.device": device, "train.precision": "auto", "model.lora-rank": rank}
        config = small(changes | {"strategy.name": "fedavg"}, task)
        run(config)
        results.append(numbers(config.run.output))
    assert results[0] == results[1]
    on_gpu, on_cpu = results[0][0][-1], results[2][0][-1]
    assert {client["device"] for client in on_gpu["clients"]} == {"cuda"}
    assert on_gpu["train-loss"] == pytest.approx(on_cpu["train-loss"], rel=0.05)
