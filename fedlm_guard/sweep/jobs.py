"""What a sweep's worker does."""

from collections.abc import Sequence
from contextlib import ExitStack

import torch

from fedlm_guard.engines.inline import local_grid, new_run_id
from fedlm_guard.errors import InputError
from fedlm_guard.server import Server
from fedlm_guard.sweep.grid import Cell


def check(cells: Sequence[Cell]) -> bool:
    """Load what the cells of one trunk need. Returns whether they can share rounds."""
    run_id, resumable = new_run_id(), True
    for cell in cells:
        try:
            resumable &= _server(cell, run_id).can_resume
        except InputError as error:
            raise InputError(f"{cell.name}: {error}") from None
    return resumable


def advance(cells: Sequence[Cell], last_round: int) -> None:
    """Take cells that have not differed so far to `last_round`. Only the first one trains."""
    run_id = new_run_id()
    torch.set_num_threads(cells[0].config.train.threads)
    servers = [_server(cell, run_id) for cell in cells]
    leader, *followers = servers
    with ExitStack() as stack:
        for server in servers:
            stack.enter_context(server.folder.held(server.config))
            if not server.can_resume:
                server.folder.rounds.unlink(missing_ok=True)
                server.folder.checkpoint.unlink(missing_ok=True)
            server.begin()
        if len({len(server.records) for server in servers}) > 1:
            return  # A kill left a checkpoint ahead of its records. They are mended: plan anew.
        while len(leader.records) < last_round:
            leader.train_round()
            for done, follower in enumerate(followers, 1):
                probes = follower.evaluation.probes
                twins = (server for server in servers[:done] if server.evaluation.probes == probes)
                follower.adopt_round(next(twins, leader))
            # Together, so that after an interruption they still stand at one round.
            for server in servers:
                server.save()
        for server in servers:
            if last_round == server.config.run.rounds:
                server.finish()


def _server(cell: Cell, run_id: int) -> Server:
    key = "run.resume" if cell.folder.config.exists() else "run.output"
    config = cell.config.replace({key: str(cell.folder.path)})
    return Server(config, local_grid(config, run_id), run_id)
