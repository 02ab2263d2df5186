"""The folder that a run writes. An earlier run is never overwritten."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from secrets import token_hex
from typing import Any, Self

import tomli_w

from fedlm_guard.config import Config
from fedlm_guard.errors import InputError
from fedlm_guard.paths import local_path


def default_output() -> str:
    return f"runs/{datetime.now():%Y%m%d-%H%M%S}-{token_hex(2)}"


def check_free(output: str) -> None:
    path = local_path(output)
    if output and path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(
            f"run.output: {path} is in use, and is never overwritten. Name a new folder."
        )


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def create(cls, config: Config) -> Self:
        path = local_path(config.run.output or default_output())
        # Without its own folder, so that the file can start the same run again.
        settings = config.replace({"run.output": ""}).model_dump(by_alias=True)
        try:
            path.mkdir(parents=True, exist_ok=True)
            with (path / "config.toml").open("xb") as file:  # Of two runs at once, one fails here.
                tomli_w.dump(settings, file)
        except OSError as error:
            raise InputError(f"run.output: cannot start a run in {path}: {error}") from None
        return cls(path)

    @property
    def rounds(self) -> Path:
        return self.path / "rounds.jsonl"

    @property
    def model(self) -> Path:
        return self.path / "model"

    @property
    def summary(self) -> Path:
        """Written last: a folder that has it is complete."""
        return self.path / "summary.json"

    def add_round(self, record: Mapping[str, Any]) -> None:
        with self.rounds.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")

    def finish(self, summary: Mapping[str, Any]) -> None:
        draft = self.summary.with_suffix(".partial")
        draft.write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
        draft.replace(self.summary)
