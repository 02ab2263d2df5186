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
from typing import Any

import tomli_w
from joblib import cpu_count

from fedlm_guard.config import Config
from fedlm_guard.engines.superlink import private_superlink
from fedlm_guard.errors import ERROR_PREFIX, InputError
from fedlm_guard.paths import local_path
from fedlm_guard.run_folder import RunFolder

PATH_KEYS = ("data.source", "data.root", "model.name", "attack.pairs", "attack.generator")
MOST_CLIENTS_PER_GPU = 2
# Notices about the private SuperLink and Ray, on which the user cannot act. Shown on failure.
FLOWER_CHATTER = re.compile(
    r"^\s*$|^\S*INFO |^Flower configuration|^Using SuperLink|^Successfully |simulated SuperNodes"
    r"|RAY_ACCEL_ENV_VAR|^  warnings.warn|Manually terminating"
)


def run(config: Config) -> bool:
    """Whether the run finished. If not, it has said why."""
    folder = RunFolder.of(config)
    paths = {key: str(config.flat()[key]) for key in PATH_KEYS}
    # Flower's processes get another home folder, and a cluster's another working folder too.
    expanded = {
        key: str(local_path(path))
        for key, path in paths.items()
        if path.startswith("~") or (path and _on_cluster() and local_path(path).exists())
    }
    config = config.replace(
        expanded | {"run.resume" if config.run.resume else "run.output": str(folder.path)}
    )
    for stop in (signal.SIGTERM, signal.SIGHUP):  # so that the clean-up below runs
        signal.signal(stop, lambda number, _: sys.exit(128 + number))

    print("Starting Flower and Ray...", flush=True)
    resources = _resources(config)
    with (
        TemporaryDirectory(prefix="fedlm-guard-", ignore_cleanup_errors=True) as home,
        private_superlink(Path(home), "--disable-runtime-dependency-installation") as environment,
    ):
        app = _write_app(Path(home) / "fedlm-guard", config)
        with subprocess.Popen(
            ["flwr", "run", app, "--stream", "--federation-config", resources],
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
    """Flower's federation settings, so that the clients spread over all cores and GPUs."""
    per_round, threads = config.federation.per_round, config.train.threads
    if _on_cluster():
        import ray

        cluster: Any = ray
        try:
            with cluster.init(logging_level="ERROR"):
                resources = cluster.cluster_resources()
        except ConnectionError as error:
            raise InputError(f"RAY_ADDRESS names no running cluster: {error}") from None
        cores, gpus = (int(resources.get(kind, 0)) for kind in ("CPU", "GPU"))
    else:
        import torch

        cores, gpus = cpu_count(), torch.cuda.device_count()
    # More workers than a round has clients would only load more copies of the model.
    workers = max(1, min(per_round, cores // threads))
    settings = [f"num-supernodes={per_round}"]
    if _on_cluster():
        settings.append(f"client-resources-num-cpus={threads}")
    else:
        settings += ["client-resources-num-cpus=1", f"init-args-num-cpus={workers}"]
    if gpus and config.train.device != "cpu":
        # Ray fills one GPU before it takes the next, so a share too small leaves some idle.
        share = 1 / max(1, min(MOST_CLIENTS_PER_GPU, workers // gpus))
        settings.append(f"client-resources-num-gpus={share}")
    return " ".join(settings)


def _on_cluster() -> bool:
    return bool(os.environ.get("RAY_ADDRESS"))
