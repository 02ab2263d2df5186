"""The commands that users type, on Flower's Ray engine."""

import os
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import psutil
import pytest
import tomli_w
from support import ROOT, numbers, run, wait_for

from fedlm_guard.engines.quiet import NO_TELEMETRY, quiet_environment
from fedlm_guard.engines.superlink import private_superlink

COMMAND = Path(sysconfig.get_path("scripts")) / "fedlm-guard"
ON_CPU = {"strategy.name": "guard", "train.device": "cpu"}


def write(config, path):
    path.write_text(tomli_w.dumps(config.model_dump(by_alias=True)))
    return path


def running_in(folder):
    """Processes in that folder, or in a private one of a run that started since it was made."""
    since = folder.parent.stat().st_ctime - 1
    return [
        p.info["cmdline"]
        for p in psutil.process_iter(["cwd", "cmdline", "create_time"])
        if p.info["cwd"] == str(folder)
        or (
            Path(p.info["cwd"] or "").name.startswith("fedlm-guard-")
            and p.info["create_time"] > since
        )
    ]


@pytest.fixture
def reference(small):
    config = small(ON_CPU)
    run(config)
    return numbers(config.run.output)


def test_the_flower_engine_gives_the_inline_numbers_and_leaves_nothing(small, reference, tmp_path):
    (home := tmp_path / "home").mkdir()
    write(small(ON_CPU | {"model.name": "my-model"}), tmp_path / "small.toml")
    (tmp_path / "my-model").symlink_to(small().model.name)
    for name in ("strategies", "clients"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong module')")
    plain = {k: v for k, v in os.environ.items() if k not in {*NO_TELEMETRY, "FLWR_HOME"}}
    subprocess.run(
        [COMMAND, "run", "small.toml", "--output", "relative"],
        cwd=tmp_path,
        env=plain | {"HOME": str(home)},
        check=True,
        timeout=600,
    )
    assert numbers(tmp_path / "relative") == reference
    assert running_in(tmp_path) == []
    assert list(home.iterdir()) == []


def test_flwr_run_gives_the_inline_numbers_on_two_nodes_and_on_a_hundred(
    small, reference, tmp_path
):
    with private_superlink(tmp_path) as environment:
        for flags in ([], ["--federation-config", "num-supernodes=100"]):
            config = small(ON_CPU)
            file = write(config, tmp_path / "small.toml")
            subprocess.run(
                ["flwr", "run", ROOT, "--stream", "-c", file, *flags], env=environment, timeout=600
            )
            assert numbers(config.run.output) == reference


def test_a_failed_run_prints_one_message_and_exits_non_zero(tmp_path):
    result = subprocess.run(
        [COMMAND, "run", "--set", "data.source=sst-2"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 1
    assert "Did you mean 'sst2'" in result.stderr
    assert "Traceback" not in result.stdout + result.stderr
    assert running_in(tmp_path) == list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_process(stop, small, tmp_path):
    file = write(small({"run.rounds": 10_000}), tmp_path / "small.toml")
    with subprocess.Popen([COMMAND, "run", file], cwd=tmp_path, stdout=subprocess.PIPE) as process:
        started = any(line.startswith(b"Round") for line in process.stdout)
        process.send_signal(stop)
    assert started
    assert process.returncode != 0
    wait_for(lambda: not running_in(tmp_path), 20 * (stop == signal.SIGKILL))


def test_strategies_run_in_an_app_that_knows_nothing_else_of_this_project(tmp_path):
    result = subprocess.run(
        [sys.executable, ROOT / "tests" / "plain_flower_app.py"],
        env=quiet_environment(tmp_path),
        capture_output=True,
        text=True,
        timeout=600,
    )
    means = dict(line.split()[1:] for line in result.stdout.splitlines() if "RESULT" in line)
    assert {name: float(mean) for name, mean in means.items()} == pytest.approx(
        {"FedAvg": 41.6, "WeakDP": 41.6, "NormClipping": 2, "MultiKrum": 2, "Flame": 2, "Guard": 2},
        abs=0.1,
    ), result.stderr


def test_a_module_that_hides_one_of_ours_is_named(tmp_path):
    (tmp_path / "strategies.py").touch()
    command = [sys.executable, "-c", "from fedlm_guard import Guard"]
    assert (
        "Rename it" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    )


def test_list_names_every_kind_without_importing_torch_or_flower():
    code = (
        "import sys; from fedlm_guard.cli import app; app(['list'], standalone_mode=False); "
        "assert not {'torch', 'flwr'} & set(sys.modules)"
    )
    output = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert {"flame", "addsent", "boost", "triple-phase", "synthetic"} <= set(output.stdout.split())
