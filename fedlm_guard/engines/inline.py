"""Run both apps in this process, one client after another."""

from secrets import randbits

from flwr.app import Context, RecordDict
from flwr.common.constant import SUPERLINK_NODE_ID
from flwr.supercore.task_identity import TaskIdentity

from fedlm_guard import client_app, server_app
from fedlm_guard.config import Config
from fedlm_guard.engines.inline_grid import InlineGrid
from fedlm_guard.errors import InputError


def run(config: Config) -> bool:
    """Whether the run finished. If not, it has said why."""
    run_id = TaskIdentity.run_id = TaskIdentity.task_id = randbits(63)
    TaskIdentity.node_id = SUPERLINK_NODE_ID

    def context(node_id: int) -> Context:
        return Context(run_id, node_id, {}, RecordDict(), config.flat())

    grid = InlineGrid(client_app.app, [context(SUPERLINK_NODE_ID + 1)])
    try:
        server_app.app(grid, context(SUPERLINK_NODE_ID))
    except InputError:
        return False
    return True
