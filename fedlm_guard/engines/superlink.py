"""A private SuperLink for simulations, which ends with all that it started."""

import os
import socket
import subprocess
import sysconfig
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from fedlm_guard.engines.quiet import quiet_environment

HOST = "127.0.0.1"
START_SECONDS = 120
GRACE_SECONDS = 3


@contextmanager
def private_superlink(home: Path, *flags: str) -> Iterator[dict[str, str]]:
    """Yields the environment in which `flwr run` goes to this SuperLink, and to no other."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    environment = quiet_environment(home)
    environment["FLWR_LOCAL_SUPERLINK_HTTP_API_PORT"] = str(port)
    # Flower starts its own programs by name, and the virtual environment may not be active.
    environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    command = ["flower-superlink", "--insecure", "--simulation", "--host", HOST, f"--port={port}"]
    log = home / "superlink.log"
    with log.open("wb") as output:
        process = psutil.Popen(
            [*command, *flags],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _listening(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The SuperLink did not start:\n{log.read_text('utf-8')}")
            time.sleep(0.05)
        yield environment
    finally:
        _end_all(process, environment)


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _end_all(superlink: psutil.Process, environment: dict[str, str]) -> None:
    """Ray's processes outlive their parents and overwrite their environment, but they stay in
    the session of a Flower process, which still names our private folder.
    """
    sessions = {superlink.pid}
    by_session = defaultdict(list)
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            by_session[session := os.getsid(process.pid)].append(process)
            if process.environ().get("FLWR_HOME") == environment["FLWR_HOME"]:
                sessions.add(session)
    ours = [process for session in sessions - {os.getsid(0)} for process in by_session[session]]
    # Nothing in them is worth saving: the run folder is written as the run goes.
    for process in ours:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(ours, timeout=GRACE_SECONDS)
