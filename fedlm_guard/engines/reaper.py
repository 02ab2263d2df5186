"""End every process of a private Flower folder, even if whoever started them is killed."""

import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

GRACE_SECONDS = 3


@contextmanager
def reaping(flower_home: str) -> Iterator[None]:
    """A helper waits for a pipe to close, which happens however this process ends."""
    command = [sys.executable, "-P", "-m", __name__, flower_home]
    # In a group of its own, so that Ctrl-C does not end it first.
    helper = subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0)
    try:
        yield
    finally:
        helper.communicate()


def _end_all(flower_home: str) -> None:
    """Ray's processes outlive their parents and overwrite their environment, but they stay in
    the session of a Flower process, which still names the private folder.
    """
    marked, by_session = [], defaultdict(list)
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            by_session[session := os.getsid(process.pid)].append(process)
            if process.environ().get("FLWR_HOME") == flower_home:
                marked.append((session, process))
    del by_session[os.getsid(0)]  # the user's own
    ours = {p for session, process in marked for p in (process, *by_session[session])}
    # Nothing in them is worth saving: the run folder is written as the run goes.
    for process in ours:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    deadline = time.monotonic() + GRACE_SECONDS
    while any(map(_lives, ours)) and time.monotonic() < deadline:
        time.sleep(0.02)


def _lives(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    return False


if __name__ == "__main__":
    sys.stdin.read()
    _end_all(sys.argv[1])
