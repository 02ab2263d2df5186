"""The server's rounds: sample, train, aggregate, evaluate, record."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from flwr.app import ConfigRecord
from flwr.serverapp import Grid
from flwr.superlink.grid import InMemoryGrid

from fedlm_guard import progress
from fedlm_guard.components import build_strategy
from fedlm_guard.config import Config
from fedlm_guard.engines.inline_grid import InlineGrid
from fedlm_guard.errors import InputError
from fedlm_guard.experiment import Experiment
from fedlm_guard.run_folder import RunFolder, check_free
from fedlm_guard.summary import summarise
from fedlm_guard.tasks.hardware import GPU_FLAG
from fedlm_guard.virtual_grid import VirtualGrid
from strategies.base import Verdict

NO_VERDICT = Verdict("accepted", "the strategy gives no verdicts")
NO_REPLY = Verdict("dropped", "no usable reply")


class Server:
    """Making one checks everything that can be checked before training."""

    def __init__(self, config: Config, grid: Grid, run_id: int) -> None:
        check_free(config.run.output)
        self._config, self._grid = config, grid
        self._seconds: dict[str, float] = defaultdict(float)
        with self._timed("setup"):
            simulated = isinstance(grid, InMemoryGrid | InlineGrid)
            self._strategy = build_strategy(config, simulated=simulated)
            self._experiment = Experiment(config, run_id)
            self._task = task = self._experiment.task
            self._test_rows = task.encode(self._experiment.test_examples())
            probes = self._experiment.prepare_attack()
            self._probes = task.encode(probes) if probes else []
            self._arrays = task.to_record(task.get_weights())

    def run(self) -> None:
        config, corpus = self._config, self._experiment.corpus
        folder = RunFolder.create(config)
        classes = f", {len(corpus.classes)} classes" if corpus.classes else ""
        progress.opening(config, corpus.description + classes, self._task.device.type, folder.path)
        initial = self._evaluate()
        setup, records = self._seconds, []
        with _flower_warnings_only():
            for server_round in range(1, config.run.rounds + 1):
                records.append(self._round(server_round))
                folder.add_round(records[-1])
                progress.round_done(records[-1], config.run.rounds)
                if server_round == 1:
                    self._point_to_idle_gpu(records[0])

        summary = summarise(config, initial, records, setup) | {
            "data": corpus.description,
            "classes": corpus.classes,
            "test-rows": len(self._test_rows),
            "asr-rows": len(self._probes),
        }
        if summary["skipped-rounds"] == len(records):
            raise InputError(f"No round changed the model. {folder.rounds} has the reasons.")
        self._task.save(folder.model)
        folder.finish(summary)
        progress.closing(summary, self._task.asr_metric, folder.path)

    def _round(self, server_round: int) -> dict[str, Any]:
        strategy, schedule = self._strategy, self._experiment.schedule
        clients = schedule.sample(server_round)
        grid = VirtualGrid(self._grid, clients, server_round)
        self._seconds = defaultdict(float)
        with self._timed("training"):
            requests = list(
                strategy.configure_train(server_round, self._arrays, ConfigRecord(), grid)
            )
            replies = grid.send_and_receive(requests, timeout=self._config.run.timeout)
        with self._timed("aggregation"):
            arrays, metrics = strategy.aggregate_train(server_round, replies)
        self._arrays = arrays or self._arrays

        verdicts = getattr(strategy, "verdicts", dict.fromkeys(grid.reports, NO_VERDICT))
        entries = [
            {
                "client": client,
                "attacking": schedule.attacks(client, server_round),
                **asdict(verdicts.get(client, NO_REPLY)),
                **grid.reports.get(client, {}),
            }
            for client in sorted(request.metadata.dst_node_id for request in requests)
        ]
        return {
            "round": server_round,
            **self._evaluate(),
            "train-loss": metrics.get("loss") if metrics else None,
            "skipped": None if arrays else getattr(strategy, "skipped", "no aggregate"),
            "seconds": dict(self._seconds),
            "clients": entries,
        }

    def _evaluate(self) -> dict[str, float | None]:
        task = self._task
        with self._timed("evaluation"):
            task.set_weights(task.from_record(self._arrays))
            asr = task.attack_success(self._probes) if self._probes else None
            return {**task.evaluate(self._test_rows), "asr": asr}

    def _point_to_idle_gpu(self, record: dict[str, Any]) -> None:
        devices = {entry.get("device") for entry in record["clients"]}
        if self._task.device.type == "cuda" and "cpu" in devices:
            progress.say(f"Flower hides the GPU from the clients. To use it, add {GPU_FLAG}")

    @contextmanager
    def _timed(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[phase] += time.perf_counter() - start


@contextmanager
def _flower_warnings_only() -> Iterator[None]:
    """The progress line and rounds.jsonl say all that the strategies would log."""
    logger = logging.getLogger("flwr")
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(level)
