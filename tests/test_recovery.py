"""Checkpoints, `--resume`, and run folders of released formats."""

import errno
import multiprocessing
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, invoke, numbers, run

from fedlm_guard.checkpoint import Checkpoint
from fedlm_guard.engines import inline
from fedlm_guard.report.runs import Run
from fedlm_guard.run_folder import RunFolder
from fedlm_guard.server import Server
from strategies.base import RobustStrategy

STORED = ROOT / "tests" / "stored"


def resumed(config):
    return config.replace({"run.resume": config.run.output, "run.output": ""})


def interrupt(config, monkeypatch, error, after=2):
    """The save of round `after` + 1 fails when its file is half written."""
    savez, calls = np.savez, []

    def failing(file, **members):
        calls.append(file)
        if len(calls) > after:
            Path(file).write_bytes(b"half")
            raise error
        savez(file, **members)

    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", failing)
        return inline.run(config)


def test_ten_kills_change_no_number(small):
    settings = {"run.rounds": 40, "strategy.name": "guard", "strategy.noise-std": 1e-4}
    run(unbroken := small(settings))
    config, rng = small(settings), np.random.default_rng(0)
    folder, processes = (
        RunFolder(Path(config.run.output)),
        multiprocessing.get_context("forkserver"),
    )
    processes.set_forkserver_preload(["fedlm_guard.sweep.jobs", "transformers.modeling_utils"])
    for _ in range(10):
        done = folder.rounds_done()
        process = processes.Process(target=inline.run, args=(resumed(config) if done else config,))
        process.start()
        while folder.rounds_done() == done:
            assert process.is_alive()
            time.sleep(0.002)
        time.sleep(rng.uniform(0, 0.15))
        process.kill()
        process.join()
        assert not folder.summary.exists()
    assert invoke("run", "--resume", folder.path, "--engine", "inline") == 0
    assert numbers(folder.path) == numbers(unbroken.run.output)
    assert not list(folder.path.glob(".partial*"))


@pytest.mark.parametrize("strategy", ["guard", "foolsgold"])
def test_a_full_disk_and_ctrl_c_leave_the_last_checkpoint(strategy, small, monkeypatch, capsys):
    settings = {"run.rounds": 6, "strategy.name": strategy}
    run(unbroken := small(settings))
    config = small(settings)
    assert not interrupt(config, monkeypatch, OSError(errno.ENOSPC, "No space left on device"))
    assert "No space left on device. The last checkpoint is whole" in capsys.readouterr().out
    with pytest.raises(KeyboardInterrupt):
        interrupt(resumed(config), monkeypatch, KeyboardInterrupt())
    assert inline.run(resumed(config))
    assert "Resuming after round 4" in capsys.readouterr().out
    assert numbers(config.run.output) == numbers(unbroken.run.output)


def test_a_checkpoint_holds_nothing_of_the_round_that_runs_while_it_is_written(small, monkeypatch):
    configure = RobustStrategy.configure_train

    def counting(strategy, *args):
        strategy.history.setdefault("requests", np.zeros(1))[:] += 1
        return configure(strategy, *args)

    monkeypatch.setattr(RobustStrategy, "configure_train", counting)
    interrupt(config := small({"run.rounds": 4, "strategy.name": "fedavg"}), monkeypatch, OSError())
    stored = Checkpoint.load(RunFolder(Path(config.run.output)).checkpoint)
    assert stored.strategy["requests"] == len(stored.records) == 2
    assert stored.records[-1]["accuracy"] is not None


@pytest.fixture
def stopped(small, monkeypatch):
    config = small({"run.rounds": 4})
    interrupt(config, monkeypatch, OSError())
    return resumed(config)


def refusal(config, capsys):
    capsys.readouterr()
    assert not inline.run(config)
    return capsys.readouterr().out


def test_a_changed_setting_is_named(stopped, capsys):
    changed = stopped.replace({"train.lr": 0.1})
    assert "train.lr was 0.003 and is now 0.1" in refusal(changed, capsys)
    file = RunFolder(Path(stopped.run.resume)).config
    file.write_text(file.read_text().replace("lr = 0.003", "lr = 0.1"))
    assert "train.lr was 0.003 and is now 0.1" in refusal(changed, capsys)


@pytest.mark.parametrize("damage", ["a flipped bit", "cut short", "empty", "a pickle", "missing"])
def test_a_damaged_checkpoint_is_named(damage, stopped, capsys):
    path = RunFolder(Path(stopped.run.resume)).checkpoint
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes({"a flipped bit": data, "cut short": data[:999]}.get(damage, b""))
    if damage == "a pickle":
        np.savez(path, run=np.array([{}], object))
    if damage == "missing":
        path.unlink()
    assert ("no checkpoint.npz" if damage == "missing" else "is damaged") in refusal(
        stopped, capsys
    )


def test_two_processes_cannot_share_a_folder(stopped, capsys):
    with RunFolder.of(stopped).held(stopped):
        assert "Another process" in refusal(stopped, capsys)


def test_a_strategy_whose_memory_is_unknown_is_not_resumed(small, monkeypatch, capsys):
    config = small({"run.rounds": 4, "strategy.name": "flwr.serverapp.strategy:FedAvgM"})
    interrupt(config, monkeypatch, OSError())
    assert "has no state_dict" in refusal(resumed(config), capsys)


def test_resuming_a_finished_run_changes_nothing(small, monkeypatch):
    run(config := small())
    monkeypatch.delattr(Server, "_train")
    before = numbers(config.run.output)
    assert inline.run(resumed(config))
    assert numbers(config.run.output) == before


@pytest.mark.parametrize("name", ["format-1", "format-1-without-checkpoint"])
def test_stored_runs_open(name, tmp_path):
    folder = RunFolder(shutil.copytree(STORED / name, tmp_path / name))
    stored = Run.load(folder)
    assert (stored.summary["format"], len(stored.rounds)) == (1, stored.config.run.rounds)
    assert invoke("report", folder.path) == 0
    assert f"ASR is {100 * stored.summary['asr']:.1f}%" in folder.report.read_text()


def test_a_stored_checkpoint_goes_on(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    folder = RunFolder(tmp_path / "format-1-stopped")
    before = Checkpoint.load(folder.checkpoint)
    assert invoke("run", "--resume", folder.path, "--engine", "inline") == 0
    after = Checkpoint.load(folder.checkpoint)
    assert after.records[:1] == before.records
    finished = Checkpoint.load(STORED / "format-1" / "checkpoint.npz")
    assert after.strategy["visitors"].tolist() == finished.strategy["visitors"].tolist()
    np.testing.assert_array_equal(after.strategy["sketches"][:3], before.strategy["sketches"])
