"""Check every cell, then run those that are not finished."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from datetime import timedelta

from tqdm import tqdm

from fedlm_guard.errors import InputError
from fedlm_guard.progress import say
from fedlm_guard.sweep.grid import Cell
from fedlm_guard.sweep.pools import Job, Outcome, Pool, open_pool

POLL_SECONDS = 1.0


def run_cells(cells: Sequence[Cell], workers: int | None) -> dict[Cell, str]:
    """Returns the cells that failed, each with its cause."""
    todo = [cell for cell in cells if not cell.folder.summary.exists()]
    say(f"{len(cells)} cells, controls included; {len(cells) - len(todo)} are finished already.")
    if not todo:
        return {}
    with closing(open_pool(workers, max(cell.config.train.threads for cell in todo))) as pool:
        say(f"Checking {len(todo)} cells...")
        sharing = _check(todo, pool)
        say(f"Running them, {pool.size} at a time.")
        return _run(todo, sharing, pool)


def _check(cells: Sequence[Cell], pool: Pool) -> set[str]:
    """The trunks whose strategy can hand its state on."""
    trunks = defaultdict(list)
    for cell in cells:
        trunks[cell.trunk].append(cell)
    sharing, problems = set(), []
    for finished in _drain([Job(tuple(group)) for group in trunks.values()], pool):
        for job, outcome in finished:
            if outcome.error:
                problems.append(outcome.error)
            elif outcome.value:
                sharing.add(job.cells[0].trunk)
    if problems:
        raise InputError("No cell has started.\n" + "\n".join(problems))
    return sharing


def _run(cells: Sequence[Cell], sharing: set[str], pool: Pool) -> dict[Cell, str]:
    order = {cell: number for number, cell in enumerate(cells)}

    def position(job: Job) -> int:
        return min(order[cell] for cell in job.cells)

    waiting, failed, ended = sorted(_plan(cells, sharing), key=position), dict[Cell, str](), 0
    began, at_start = time.monotonic(), _rounds_left(cells, sharing)
    with tqdm(total=at_start, unit="round", disable=None, leave=False, smoothing=0) as bar:
        for finished in _drain(waiting, pool):
            for job, outcome in finished:
                if outcome.error and len(job.cells) > 1:  # One cell may be to blame.
                    waiting += _plan(job.cells, set())
                elif outcome.error:
                    failed[job.cells[0]] = outcome.error
                else:
                    waiting += _plan(job.cells, sharing)
            waiting.sort(key=position)
            left = _rounds_left([cell for cell in cells if cell not in failed], sharing)
            bar.update(at_start - left - bar.n)
            seconds = round((time.monotonic() - began) * left / max(at_start - left, 1))
            for cell in (cell for job, _ in finished for cell in job.cells):
                if cell in failed or cell.folder.summary.exists():
                    ended += 1
                    state = "FAILED" if cell in failed else "done"
                    eta = f"about {timedelta(seconds=seconds)} left"
                    bar.write(f"[{ended}/{len(cells)}] {state}: {cell.name}; {eta}")
    return failed


def _plan(cells: Iterable[Cell], sharing: set[str]) -> list[Job]:
    """Cells of one trunk go together up to the first round in which one of them is attacked."""
    together, jobs = defaultdict(list), []
    for cell in (cell for cell in cells if not cell.folder.summary.exists()):
        done = cell.folder.rounds_done()
        if cell.trunk in sharing and done < cell.peaceful_rounds:
            together[cell.trunk, done].append(cell)
        else:
            jobs.append(Job((cell,), cell.config.run.rounds))
    for group in together.values():
        shared = min(cell.peaceful_rounds for cell in group)
        jobs.append(Job(tuple(group), shared if group[1:] else group[0].config.run.rounds))
    return jobs


def _rounds_left(cells: Iterable[Cell], sharing: set[str]) -> int:
    """Rounds that cells share count once."""
    own, shared = 0, defaultdict[str, int](int)
    for cell in cells:
        done = cell.folder.rounds_done()
        common = max(cell.peaceful_rounds - done, 0) if cell.trunk in sharing else 0
        shared[cell.trunk] = max(shared[cell.trunk], common)
        own += cell.config.run.rounds - done - common
    return own + sum(shared.values())


def _drain(waiting: list[Job], pool: Pool) -> Iterator[list[tuple[Job, Outcome]]]:
    """Run the jobs in `waiting`, to which the caller may add, and yield what ends in each poll."""
    while waiting or pool.running:
        while waiting and len(pool.running) < pool.size:
            pool.start(waiting.pop(0))
        yield pool.finished(POLL_SECONDS)
