"""Who takes part in a round, and on which node: virtual clients, or real devices."""

import time
from itertools import cycle

from flwr.serverapp import Grid
from flwr.superlink.grid import InMemoryGrid

from clients.seeds import stream
from fedlm_guard import progress
from fedlm_guard.config import Config
from fedlm_guard.errors import InputError
from fedlm_guard.round_grid import POLL_SECONDS, RoundGrid
from fedlm_guard.schedule import Schedule

NODE_POLL_SECONDS = 1.0
SIMULATION_START_SECONDS = 30


def is_simulation(grid: Grid) -> bool:
    return isinstance(grid, InMemoryGrid) or getattr(grid, "simulated", False)


def simulated_round(config: Config, grid: Grid, server_round: int) -> RoundGrid:
    """`flwr run` starts two nodes unless told otherwise, so clients share nodes."""
    clients = Schedule(config).sample(server_round)
    # Secure aggregation keeps a client's keys in the state of its node.
    needed = len(clients) if config.federation.secure_aggregation else 1
    deadline = time.monotonic() + SIMULATION_START_SECONDS
    while len(nodes := sorted(grid.get_node_ids())) < needed:
        if nodes and time.monotonic() > deadline:
            raise InputError(
                "federation.secure-aggregation needs one node for each client of a round. Add "
                f"--federation-config 'num-supernodes={needed}'."
            )
        time.sleep(POLL_SECONDS)  # The ServerApp often starts before any node.
    return RoundGrid(grid, dict(zip(clients, cycle(nodes))), {"round": server_round})


def deployed_round(
    config: Config, grid: Grid, server_round: int, classes: tuple[str, ...]
) -> RoundGrid:
    """Samples the nodes that are online now. A client is known by its authenticated node id."""
    federation, deadline = config.federation, time.monotonic() + config.run.timeout
    needed, announced = min(federation.min_nodes, federation.per_round), False
    while len(nodes := sorted(grid.get_node_ids())) < needed:
        state = f"{len(nodes)} online, and federation.min-nodes asks for {needed}"
        if time.monotonic() > deadline:
            raise InputError(f"Too few nodes after run.timeout: {state}. The run can be resumed.")
        if not announced:
            progress.say(f"Waiting for nodes: {state}.")
        announced = True
        time.sleep(NODE_POLL_SECONDS)
    order = stream(config.run.seed, "sampling", server_round).permutation(len(nodes))
    chosen = sorted(nodes[index] for index in order[: federation.per_round])
    assignment = {"round": server_round, "classes": list(classes)}
    return RoundGrid(grid, {node: node for node in chosen}, assignment, config.run.timeout)
