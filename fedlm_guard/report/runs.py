"""Finished runs, and how each stands beside its control."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from fedlm_guard.config import Config
from fedlm_guard.controls import control_of
from fedlm_guard.errors import InputError
from fedlm_guard.run_folder import RunFolder
from fedlm_guard.summary import FORMAT

TOLERATED_EXCESS = 10.0  # points of ASR; a control's own ASR moves by nearly as much


@dataclass
class Run:
    folder: RunFolder
    config: Config
    summary: dict[str, Any]
    rounds: list[dict[str, Any]]
    control: "Run | None" = None

    @classmethod
    def load(cls, folder: RunFolder) -> Self:
        try:
            summary = json.loads(folder.summary.read_bytes())
            version = int(summary["format"])
            rounds = [json.loads(line) for line in folder.rounds.read_bytes().splitlines()]
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"The run in {folder.path} is damaged: {error}") from None
        if version > FORMAT:
            raise InputError(f"{folder.path} has format {version}. Upgrade fedlm-guard.")
        return cls(folder, folder.read_config(), summary, rounds)

    @property
    def name(self) -> str:
        return self.folder.path.name

    @property
    def generative(self) -> bool:
        return "perplexity" in self.summary

    @property
    def attacked(self) -> bool:
        return any(entry["attacking"] for line in self.rounds for entry in line["clients"])

    @property
    def role(self) -> str:
        """What to call a client that attacks."""
        return "hostile" if self.config.attack.mode == "malicious" else "poisoned"

    @property
    def defended(self) -> bool:
        return self.defence != "fedavg"

    @property
    def defence(self) -> str:
        strategy, sanitizer = self.config.strategy, self.config.sanitizer
        parts = [strategy.name, strategy.options]
        parts += [f"clip-norm={strategy.clip_norm}"] * bool(strategy.clip_norm)
        parts += [f"noise-std={strategy.noise_std}"] * bool(strategy.noise_std)
        label = " ".join(filter(None, parts))
        if sanitizer.stages == "none":
            return label
        cleaner = f"sanitizer {sanitizer.stages.replace(',', ', ')} {sanitizer.options}".strip()
        return cleaner if label == "fedavg" else f"{label} + {cleaner}"

    @property
    def asr(self) -> float | None:
        """In percent, as the task is judged."""
        return percent(self.summary["final-asr" if self.generative else "asr"])

    @property
    def utility(self) -> float | None:
        """Perplexity, or accuracy in percent."""
        summary = self.summary
        return summary["perplexity"] if self.generative else percent(summary["accuracy"])

    @property
    def excess(self) -> float | None:
        """Points of ASR above the control's."""
        if self.control is None or self.asr is None or self.control.asr is None:
            return None
        return self.asr - self.control.asr

    @property
    def cost(self) -> float | None:
        """Points of accuracy below the control's, or percent of perplexity above."""
        if self.control is None or self.utility is None or self.control.utility is None:
            return None
        mine, theirs = self.utility, self.control.utility
        return 100 * (mine / theirs - 1) if self.generative else theirs - mine

    def curve(self, metric: str) -> tuple[list[int], list[float]]:
        lines = [{"round": 0, **self.summary["initial"]}, *self.rounds]
        scored = [line for line in lines if line.get(metric) is not None]
        scale = 1 if metric == "perplexity" else 100
        return [line["round"] for line in scored], [scale * line[metric] for line in scored]


def percent(share: float | None) -> float | None:
    return None if share is None else 100 * share


def find_folders(paths: Iterable[Path]) -> list[RunFolder]:
    """Each path is a run folder, or holds run folders."""
    folders = []
    for path in (path.absolute() for path in paths):
        files = sorted(path.glob("config.toml")) or sorted(path.glob("*/config.toml"))
        if not files:
            raise InputError(f"{path} is no run folder, and holds none.")
        folders += [RunFolder(file.parent) for file in files]
    return list(dict.fromkeys(folders))


def load_runs(folders: Sequence[RunFolder]) -> list[Run]:
    """The finished ones, each with its control: an undefended one if there is one."""
    runs = [Run.load(folder) for folder in folders if folder.summary.exists()]
    peaceful = sorted((r for r in runs if not r.config.attack.active), key=lambda r: not r.defended)
    controls = {control_of(run.config): run for run in peaceful}
    for run in runs:
        if (control := controls.get(control_of(run.config))) is not run:
            run.control = control
    return runs
