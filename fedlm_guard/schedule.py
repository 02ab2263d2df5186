"""Who is hostile, and who takes part in a round. Every process derives the same from the seed."""

from functools import cached_property

from clients.seeds import stream
from fedlm_guard.config import Config


class Schedule:
    def __init__(self, config: Config) -> None:
        self._config = config

    @cached_property
    def hostile(self) -> list[int]:
        config = self._config
        order = stream(config.run.seed, "hostile").permutation(config.federation.clients)
        return sorted(order[: config.attack.clients].tolist()) if config.attack.active else []

    def sample(self, server_round: int) -> list[int]:
        """An attack only displaces clients, so a run and its control share most of each round."""
        config, size = self._config, self._config.federation.per_round
        rng = stream(config.run.seed, "sampling", server_round)
        order: list[int] = rng.permutation(config.federation.clients).tolist()
        if config.attack.per_round and server_round in config.window:
            pool = set(self.hostile)
            hostile = [client for client in order if client in pool]
            honest = [client for client in order if client not in pool]
            # Spare hostile clients come last: they take part only if honest ones run out.
            order = hostile[: config.attack.per_round] + honest + hostile[config.attack.per_round :]
        return sorted(order[:size])
