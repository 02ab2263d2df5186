"""Run the apps on Flower's Ray engine: `flwr run`, on a SuperLink of its own."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import tomli_w

from fedlm_guard.config import Config
from fedlm_guard.engines.superlink import private_superlink
from fedlm_guard.errors import ERROR_PREFIX
from fedlm_guard.paths import local_path
from fedlm_guard.run_folder import RunFolder

PATH_KEYS = ("data.source", "data.root", "model.name", "attack.pairs", "attack.generator")
CLIENTS_PER_GPU = 2
# Notices about the private SuperLink and Ray, on which the user cannot act. Shown on failure.
FLOWER_CHATTER = re.compile(
    r"^\s*$|^\S*INFO |^Flower configuration|^Using SuperLink|^Successfully |simulated SuperNodes"
    r"|RAY_ACCEL_ENV_VAR|^  warnings.warn|Manually terminating"
)


def run(config: Config) -> bool:
    """Whether the run finished. If not, it has said why."""
    folder = RunFolder.of(config)
    settings = config.flat()
    # Flower's processes get another home folder, where "~" would mean something else.
    expanded = {k: str(local_path(v)) for k in PATH_KEYS if (v := str(settings[k])).startswith("~")}
    config = config.replace(
        expanded | {"run.resume" if config.run.resume else "run.output": str(folder.path)}
    )
    for stop in (signal.SIGTERM, signal.SIGHUP):  # so that the clean-up below runs
        signal.signal(stop, lambda number, _: sys.exit(128 + number))

    print("Starting Flower and Ray...", flush=True)
    with (
        TemporaryDirectory(prefix="fedlm-guard-", ignore_cleanup_errors=True) as home,
        private_superlink(Path(home), "--disable-runtime-dependency-installation") as environment,
    ):
        app = _write_app(Path(home) / "fedlm-guard", config)
        with subprocess.Popen(
            ["flwr", "run", app, "--stream", "--federation-config", _resources(config)],
            env=environment | {"PYTHONUNBUFFERED": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as flwr:
            try:
                return _relay(flwr.stdout or (), folder)
            finally:
                flwr.kill()


def _relay(lines: Iterable[str], folder: RunFolder) -> bool:
    """Print the run's progress. `flwr run` exits with 0 whatever happens, so the folder decides."""
    held_back = []
    for line in lines:
        if ERROR_PREFIX in line:  # Only Flower's traceback follows.
            print(line[line.index(ERROR_PREFIX) :], end="", file=sys.stderr)
            return False
        if FLOWER_CHATTER.search(line):
            held_back.append(line)
        else:
            print(line, end="", flush=True)
    if not folder.summary.exists():
        print(*held_back, f"{ERROR_PREFIX}the run ended early.", sep="", file=sys.stderr)
    return folder.summary.exists()


def _write_app(folder: Path, config: Config) -> Path:
    """An app with no code of its own: it points at the installed package."""
    app = {
        "publisher": "fedlm-guard",
        "components": {
            "serverapp": "fedlm_guard.server_app:app",
            "clientapp": "fedlm_guard.client_app:app",
        },
        "config": config.model_dump(by_alias=True),
    }
    project = {
        "name": "fedlm-guard",
        "version": version("fedlm-guard"),
        "description": "One run",
        "license": "MIT",
    }
    folder.mkdir()
    with (folder / "pyproject.toml").open("wb") as file:
        tomli_w.dump({"project": project, "tool": {"flwr": {"app": app}}}, file)
    return folder


def _resources(config: Config) -> str:
    import torch
    from joblib import cpu_count

    per_round = config.federation.per_round
    # More workers than a round has clients would only load more copies of the model.
    workers = max(1, min(per_round, cpu_count() // config.train.threads))
    resources = f"num-supernodes={per_round} client-resources-num-cpus=1"
    if config.train.device != "cpu" and torch.cuda.device_count():
        resources += f" client-resources-num-gpus={1 / CLIENTS_PER_GPU}"
    return (
        resources if os.environ.get("RAY_ADDRESS") else f"{resources} init-args-num-cpus={workers}"
    )
