"""Where a sweep's jobs run: each in a process of its own, here or on a Ray cluster."""

import multiprocessing
import os
import threading
import traceback
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple, Protocol

from joblib import cpu_count

from fedlm_guard.errors import InputError
from fedlm_guard.sweep.grid import Cell

JOBS = "fedlm_guard.sweep.jobs"


@dataclass(frozen=True)
class Job:
    cells: tuple[Cell, ...]
    last_round: int | None = None  # None: only check the cells


class Outcome(NamedTuple):
    value: Any = None
    error: str | None = None


class Pool(Protocol):
    size: int
    running: dict[Any, Job]

    def start(self, job: Job) -> None: ...

    def finished(self, timeout: float) -> list[tuple[Job, Outcome]]: ...

    def close(self) -> None: ...


def open_pool(workers: int | None, threads: int) -> Pool:
    if os.environ.get("RAY_ADDRESS"):
        return RayPool(workers, threads)
    return LocalPool(workers or max(1, cpu_count() // threads))


def _attempt(job: Job, folder: Path) -> Outcome:
    try:
        os.chdir(folder)  # where relative paths start
        jobs = resolve_name(JOBS)
        if job.last_round is None:
            return Outcome(jobs.check(job.cells))
        return Outcome(jobs.advance(job.cells, job.last_round))
    except InputError as error:
        return Outcome(error=str(error))
    except Exception:
        return Outcome(error=traceback.format_exc())


class LocalPool:
    def __init__(self, size: int) -> None:
        self.size = size
        self.running: dict[Any, Job] = {}
        self._workers: dict[Any, tuple[Any, int]] = {}
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload([JOBS, "transformers.modeling_utils"])

    def start(self, job: Job) -> None:
        slot = min(set(range(self.size)) - {slot for _, slot in self._workers.values()})
        receiver, sender = self._context.Pipe(duplex=False)
        process = self._context.Process(target=_work, args=(job, Path.cwd(), slot, sender))
        process.start()
        sender.close()
        self.running[receiver], self._workers[receiver] = job, (process, slot)

    def finished(self, timeout: float) -> list[tuple[Job, Outcome]]:
        results = []
        ready: list[Any] = wait(list(self.running), timeout)
        for receiver in ready:
            process, _ = self._workers.pop(receiver)
            try:
                outcome = receiver.recv()
            except EOFError:
                outcome = Outcome(error="Its process died. If memory ran out, lower --workers.")
            process.join()
            results.append((self.running.pop(receiver), outcome))
        return results

    def close(self) -> None:
        for process, _ in self._workers.values():
            process.kill()
            process.join()


def _work(job: Job, folder: Path, slot: int, sender: Any) -> None:
    import torch

    def end_with_parent() -> None:
        parent: Any = multiprocessing.parent_process()
        parent.join()
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    if gpus := torch.cuda.device_count():
        torch.cuda.set_device(slot % gpus)
    sender.send(_attempt(job, folder))


class RayPool:
    """Every node needs this package, and the sweep's folder and data under the same paths."""

    def __init__(self, workers: int | None, threads: int) -> None:
        import ray

        self._ray: Any = ray
        self._ray.init(logging_level="ERROR", log_to_driver=False)
        resources = self._ray.cluster_resources()
        self.size = workers or max(1, int(resources.get("CPU", 1)) // threads)
        self.running: dict[Any, Job] = {}
        share = 1 / -(-self.size // int(resources["GPU"])) if resources.get("GPU") else 0
        self._task = self._ray.remote(
            num_cpus=threads,
            num_gpus=share,
            max_retries=0,
            max_calls=0,
            scheduling_strategy="SPREAD",
        )(_attempt)

    def start(self, job: Job) -> None:
        self.running[self._task.remote(job, Path.cwd())] = job

    def finished(self, timeout: float) -> list[tuple[Job, Outcome]]:
        results = []
        for reference in self._ray.wait(list(self.running), timeout=timeout)[0]:
            try:
                outcome = self._ray.get(reference)
            except self._ray.exceptions.RayError as error:
                outcome = Outcome(error=str(error))
            results.append((self.running.pop(reference), outcome))
        return results

    def close(self) -> None:
        self._ray.shutdown()
