"""One round of FedAvg under Flower's SecAgg+, in which the server sees only the mean."""

from typing import Any

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Context, MetricRecord, RecordDict
from flwr.common import FitIns, Parameters, parameters_to_ndarrays
from flwr.server import LegacyContext
from flwr.server.compat.grid_client_proxy import GridClientProxy
from flwr.server.strategy import FedAvg as LegacyFedAvg
from flwr.server.workflow import SecAggPlusWorkflow
from flwr.server.workflow.constant import MAIN_CONFIGS_RECORD, MAIN_PARAMS_RECORD, Key

from fedlm_guard.messages import MOST_SECURE_ROWS
from fedlm_guard.round_grid import RoundGrid
from strategies.base import Verdict
from strategies.layout import Layout

# Clients send updates, not weights: Flower clips each value, and rounds it to a fixed grid.
QUANTISATION: dict[str, Any] = {
    "max_weight": MOST_SECURE_ROWS,
    "clipping_range": 1.0,
    "quantization_range": 2**30,
    "modulus_range": 2**48,
}


class SecureAverage(LegacyFedAvg):
    """Flower offers the protocol only for its legacy strategies."""

    def __init__(self) -> None:
        super().__init__()
        self.verdicts: dict[int, Verdict] = {}
        self.skipped = "secure aggregation needs more than half of a round's clients to the end"

    def train(
        self, server_round: int, arrays: ArrayRecord, grid: RoundGrid, timeout: float
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        # The protocol binds each key to the id of the node that holds it.
        clients = self._clients = {node: client for client, node in grid.nodes.items()}
        self._grid = grid.by_node()
        self._results: list[Any] = []
        state = RecordDict(
            {
                MAIN_CONFIGS_RECORD: ConfigRecord({Key.CURRENT_ROUND: server_round}),
                MAIN_PARAMS_RECORD: arrays,
            }
        )
        workflow = SecAggPlusWorkflow(1.0, len(clients) // 2 + 1, timeout=timeout, **QUANTISATION)
        context = LegacyContext(Context(grid.run.run_id, 0, {}, state, {}), strategy=self)
        workflow(self._grid, context)

        results = {clients[proxy.node_id]: result for proxy, result in self._results}
        rows = sum(result.num_examples for result in results.values())
        self.verdicts = dict.fromkeys(clients.values(), Verdict("dropped", "left the protocol")) | {
            client: Verdict("accepted", "securely summed", weight=result.num_examples / rows)
            for client, result in results.items()
        }
        if not results:
            return None, None
        steps, layout = parameters_to_ndarrays(self._results[0][1].parameters), Layout(arrays)
        new = {
            slot.name: slot.holding(weights + step.ravel())
            for slot, weights, step in zip(layout.slots, layout.weights, steps, strict=True)
        }
        losses = [r.num_examples / rows * float(r.metrics["loss"]) for r in results.values()]
        return ArrayRecord(new), MetricRecord({"loss": float(np.sum(losses))})

    def configure_fit(self, server_round: int, parameters: Parameters, client_manager: Any) -> Any:
        run_id, request = self._grid.run.run_id, FitIns(parameters, {})
        return [(GridClientProxy(node, self._grid, run_id), request) for node in self._clients]

    def aggregate_fit(self, server_round: int, results: Any, failures: Any) -> Any:
        self._results = results  # Each holds the same mean.
        return None, {}
