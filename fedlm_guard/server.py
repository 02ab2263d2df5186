"""The server's rounds: sample, train, aggregate, evaluate, record."""

import json
import logging
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import asdict
from functools import partial
from typing import Any

from flwr.app import ConfigRecord
from flwr.serverapp import Grid

from fedlm_guard import progress
from fedlm_guard.checkpoint import Checkpoint
from fedlm_guard.components import build_strategy
from fedlm_guard.config import Config
from fedlm_guard.data.corpus import load_test_rows
from fedlm_guard.errors import InputError, writing
from fedlm_guard.evaluation import Evaluation, Scores
from fedlm_guard.experiment import Experiment, task_class
from fedlm_guard.federation import deployed_round, is_simulation, simulated_round
from fedlm_guard.paths import write_whole
from fedlm_guard.report.pages import write_run_page
from fedlm_guard.report.runs import Run
from fedlm_guard.run_folder import RunFolder
from fedlm_guard.summary import is_evaluated, summarise
from fedlm_guard.tasks.hardware import GPU_FLAG, half_the_threads
from strategies.base import Verdict

Seconds = dict[str, float]  # by phase

NO_VERDICT = Verdict("accepted", "the strategy gives no verdicts")
NO_REPLY = Verdict("dropped", "no usable reply")


class Server:
    """Making one checks everything that can be checked before training, and writes nothing."""

    def __init__(self, config: Config, grid: Grid, run_id: int) -> None:
        self.config, self.folder, self._grid = config, RunFolder.of(config), grid
        self._simulated = is_simulation(grid)
        self._setup: Seconds = {}
        with _timed(self._setup, "setup"):
            self._strategy: Any = build_strategy(config, simulated=self._simulated)
            self._secure: Any = None
            if config.federation.secure_aggregation:
                from fedlm_guard.secure_aggregation import SecureAverage

                self._secure = SecureAverage()
            if self._simulated:
                self._experiment = Experiment(config, run_id)
            else:
                corpus = load_test_rows(config.data, task_class(config).labelled)
                self._experiment = Experiment(config, run_id, corpus, hostile=[])
            self._task = task = self._experiment.task
            self.evaluation = Evaluation(self._experiment)
            self._arrays = task.to_record(task.get_weights())
        self.records: list[dict[str, Any]] = []
        self.initial: Scores = {}

    @property
    def can_resume(self) -> bool:
        return hasattr(self._strategy, "state_dict")

    def run(self) -> None:
        config, folder, corpus = self.config, self.folder, self._experiment.corpus
        with folder.held(config):
            if folder.summary.exists():
                progress.say(f"The run in {folder.path} is complete already.")
                return
            self.begin()
            data = corpus.description + (f", {len(corpus.classes)} classes" * bool(corpus.classes))
            progress.opening(config, data, self._task.device.type, folder.path, self._simulated)
            if self.records:
                progress.say(f"Resuming after round {len(self.records)}.")
            meanwhile = None
            while len(self.records) < config.run.rounds:
                self._train(meanwhile)
                close = partial(self._close_round, self._checkpoint())
                # A real node's reply could expire while the server is busy.
                if self._simulated and not self._secure and len(self.records) < config.run.rounds:
                    meanwhile = close
                else:
                    close()
            progress.closing(self.finish(), self._task.asr_metric, folder.path)

    def begin(self) -> None:
        """From the folder's checkpoint, or else from the initial model."""
        folder, task = self.folder, self._task
        if not folder.checkpoint.exists():
            if folder.rounds_done():
                raise InputError(f"{folder.path} has rounds, but no {folder.checkpoint.name}.")
            with _timed(self._setup, "evaluation"):
                self.initial = self.evaluation.score(self._arrays)
            return
        if not self.can_resume:
            raise InputError(
                f"strategy.name = {self.config.strategy.name!r} has no state_dict, so the "
                "checkpoint lacks whatever it remembered."
            )
        stored = Checkpoint.load(folder.checkpoint)
        folder.check_same(self.config, Config.from_flat(stored.settings))
        shapes = {name: values.shape for name, values in stored.weights.items()}
        if shapes != {name: tuple(array.shape) for name, array in self._arrays.items()}:
            raise InputError(f"{folder.checkpoint} does not fit model.name as it loads now.")
        self._arrays = task.to_record([stored.weights[name] for name in task.parameters])
        self._strategy.load_state_dict(stored.strategy)
        self.initial, self.records = stored.initial, stored.records
        self._setup = stored.setup_seconds
        folder.write_rounds(self.records)

    def train_round(self) -> None:
        self._train()
        self._score()

    def _train(self, meanwhile: Callable[[], None] | None = None) -> None:
        """Adds a record that has no scores yet. `meanwhile` runs while the clients work."""
        config, server_round = self.config, len(self.records) + 1
        if self._simulated:
            grid = simulated_round(config, self._grid, server_round)
        else:
            grid = deployed_round(config, self._grid, server_round, self._experiment.corpus.classes)
        rule, timeout, seconds = self._secure or self._strategy, config.run.timeout, Seconds()
        with _flower_warnings_only():
            if self._secure:
                with _timed(seconds, "training"):
                    arrays, metrics = rule.train(server_round, self._arrays, grid, timeout)
            else:
                with _timed(seconds, "training"):
                    requests = rule.configure_train(
                        server_round, self._arrays, ConfigRecord(), grid
                    )
                    sent = grid.push_messages(requests)
                if meanwhile:
                    with half_the_threads():
                        meanwhile()
                with _timed(seconds, "training"):
                    replies = grid.receive(sent, timeout)
                with _timed(seconds, "aggregation"):
                    arrays, metrics = rule.aggregate_train(server_round, replies)
        self._arrays = arrays or self._arrays

        verdicts = getattr(rule, "verdicts", dict.fromkeys(grid.reports, NO_VERDICT))
        entries = [
            {
                "client": client,
                "attacking": self._experiment.attacks(client, server_round),
                **asdict(verdicts.get(client, NO_REPLY)),
                **grid.reports.get(client, {}),
            }
            for client in sorted(grid.invited)
        ]
        self.records.append(
            {
                "round": server_round,
                **dict.fromkeys(self.initial),
                "train-loss": metrics.get("loss") if metrics else None,
                "skipped": None if arrays else getattr(rule, "skipped", "no aggregate"),
                "seconds": seconds,
                "clients": entries,
            }
        )

    def _score(self) -> None:
        record = self.records[-1]
        if is_evaluated(self.config, record["round"]):
            with _timed(record["seconds"], "evaluation"):
                record |= self.evaluation.score(self._arrays)

    def _close_round(self, checkpoint: Checkpoint) -> None:
        self._score()
        self._write(checkpoint)
        progress.round_done(self.records[-1], self.config.run.rounds)
        if len(self.records) == 1:
            self._point_to_idle_gpu()

    def adopt_round(self, other: "Server") -> None:
        """Take over the last round of a run that has not differed from this one so far."""
        self._arrays, self._strategy, record = other._arrays, other._strategy, other.records[-1]
        if (
            is_evaluated(self.config, record["round"])
            and other.evaluation.probes != self.evaluation.probes
        ):
            record = record | self.evaluation.score(
                self._arrays, {k: record[k] for k in self.initial}
            )
        self.records.append(record)

    def save(self) -> None:
        self._write(self._checkpoint())

    def _checkpoint(self) -> Checkpoint:
        """With a copy of the strategy's state, which the next round's requests may change."""
        task = self._task
        weights = dict(zip(task.parameters, task.from_record(self._arrays), strict=True))
        state = deepcopy(self._strategy.state_dict()) if self.can_resume else {}
        return Checkpoint(
            self.config.flat(), self.initial, self._setup, self.records, weights, state
        )

    def _write(self, checkpoint: Checkpoint) -> None:
        """The checkpoint first: `rounds.jsonl` can be written again from it."""
        folder = self.folder
        with writing(folder.checkpoint, ". The last checkpoint is whole: make room, and resume."):
            checkpoint.save(folder.checkpoint)
        folder.write_rounds(self.records)

    def finish(self) -> dict[str, Any]:
        corpus, folder, task = self._experiment.corpus, self.folder, self._task
        summary = summarise(self.config, self.initial, self.records, self._setup) | {
            "data": corpus.description,
            "classes": corpus.classes,
            "test-rows": len(self.evaluation.test_rows),
            "asr-rows": len(self.evaluation.probes),
            "simulated": self._simulated,
        }
        if summary["skipped-rounds"] == len(self.records):
            raise InputError(f"No round changed the model. {folder.rounds} has the reasons.")
        task.set_weights(task.from_record(self._arrays))
        with writing(folder.model):
            task.save(folder.model)
        write_run_page(Run(folder, self.config, summary, self.records))
        write_whole(folder.summary, f"{json.dumps(summary, indent=2)}\n".encode())
        return summary

    def _point_to_idle_gpu(self) -> None:
        devices = {entry.get("device") for entry in self.records[0]["clients"]}
        if not self._simulated or self.config.train.device == "cpu" or "cpu" not in devices:
            return
        if self._task.device.type == "cuda":
            progress.say(f"Flower hides the GPU from the clients. To use it, add {GPU_FLAG}")
        elif shutil.which("nvidia-smi"):
            progress.say(
                "This machine has a GPU driver, but torch sees no GPU. Install a CUDA build."
            )


@contextmanager
def _timed(seconds: Seconds, phase: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[phase] = seconds.get(phase, 0.0) + time.perf_counter() - start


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
