"""Run both apps in this process, one client after another."""

from secrets import randbits

from flwr.app import Context, RecordDict
from flwr.common.constant import SUPERLINK_NODE_ID
from flwr.supercore.task_identity import TaskIdentity

from fedlm_guard import client_app, server_app
from fedlm_guard.config import Config
from fedlm_guard.engines.inline_grid import InlineGrid
from fedlm_guard.errors import InputError


def new_run_id() -> int:
    run_id = TaskIdentity.run_id = TaskIdentity.task_id = randbits(63)
    TaskIdentity.node_id = SUPERLINK_NODE_ID
    return run_id


def local_grid(config: Config, run_id: int) -> InlineGrid:
    nodes = range(SUPERLINK_NODE_ID + 1, SUPERLINK_NODE_ID + 1 + config.federation.per_round)
    return InlineGrid(client_app.app, [_context(config, run_id, node) for node in nodes])


def _context(config: Config, run_id: int, node_id: int) -> Context:
    return Context(run_id, node_id, {}, RecordDict(), config.flat())


def run(config: Config) -> bool:
    """Whether the run finished. If not, it has said why."""
    run_id = new_run_id()
    try:
        server_app.app(local_grid(config, run_id), _context(config, run_id, SUPERLINK_NODE_ID))
    except InputError:
        return False
    return True
