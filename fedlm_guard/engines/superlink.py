"""A private SuperLink for simulations, which ends with all that it started."""

import os
import socket
import subprocess
import sysconfig
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fedlm_guard.engines.quiet import quiet_environment
from fedlm_guard.engines.reaper import reaping
from fedlm_guard.paths import FOLDER_VARIABLE, working_folder

HOST = "127.0.0.1"
START_SECONDS = 120


@contextmanager
def private_superlink(home: Path, *flags: str) -> Iterator[dict[str, str]]:
    """Yields the environment in which `flwr run` goes to this SuperLink, and to no other."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    environment = quiet_environment(home)
    environment[FOLDER_VARIABLE] = str(working_folder())
    environment["FLWR_LOCAL_SUPERLINK_HTTP_API_PORT"] = str(port)
    # Flower starts its own programs by name, and the virtual environment may not be active.
    environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    command = ["flower-superlink", "--insecure", "--simulation", "--host", HOST, f"--port={port}"]
    log = home / "superlink.log"
    with reaping(environment["FLWR_HOME"]), log.open("wb") as output:
        process = subprocess.Popen(
            [*command, *flags],
            env=environment,
            # Ray's workers import from here first, and a user's `clients` would hide ours.
            cwd=home,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        deadline = time.monotonic() + START_SECONDS
        while not _listening(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The SuperLink did not start:\n{log.read_text('utf-8')}")
            time.sleep(0.05)
        yield environment
    process.wait()


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
