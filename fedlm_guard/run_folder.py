"""The folder that a run writes. An earlier run is never overwritten."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from secrets import token_hex
from typing import Any, Self

import tomli_w
from filelock import FileLock, Timeout

from fedlm_guard.config import Config, load_config
from fedlm_guard.errors import InputError, writing
from fedlm_guard.paths import local_path, write_whole

OWN_KEYS = {"run.output": "", "run.resume": ""}  # left out, so that the file starts a new run
MAY_CHANGE = (*OWN_KEYS, "run.timeout")


def default_output() -> str:
    return f"runs/{datetime.now():%Y%m%d-%H%M%S}-{token_hex(2)}"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def of(cls, config: Config) -> Self:
        """Checks that the folder is free or, for `run.resume`, that it holds this very run."""
        folder = cls(local_path(config.run.resume or config.run.output or default_output()))
        if not config.run.resume:
            folder._check_free()
        elif config.run.output and local_path(config.run.output) != folder.path:
            raise InputError("A resumed run stays in its folder. Leave run.output out.")
        else:
            folder.check_same(config, folder.read_config())
        return folder

    @property
    def config(self) -> Path:
        return self.path / "config.toml"

    @property
    def rounds(self) -> Path:
        return self.path / "rounds.jsonl"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.npz"

    @property
    def model(self) -> Path:
        return self.path / "model"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def summary(self) -> Path:
        """Written last: a folder that has it is complete."""
        return self.path / "summary.json"

    def read_config(self) -> Config:
        if not self.config.is_file():
            raise InputError(f"{self.path} is no run folder: it has no {self.config.name}.")
        return load_config(self.config, [])

    def check_same(self, config: Config, stored: Config) -> None:
        now, then = config.flat(), stored.flat()
        changes = [
            f"{key} was {then[key]!r} and is now {now[key]!r}"
            for key in now
            if now[key] != then[key] and key not in MAY_CHANGE
        ]
        if changes:
            raise InputError(f"The run in {self.path} has other settings: {'; '.join(changes)}.")

    def rounds_done(self) -> int:
        return self.rounds.read_bytes().count(b"\n") if self.rounds.exists() else 0

    @contextmanager
    def held(self, config: Config) -> Iterator[None]:
        """Starts the folder if it is new. The lock ends with the process, however that ends."""
        lock = FileLock(self.path / ".lock", blocking=False)
        with writing(self.path):
            try:
                lock.acquire()
            except Timeout:
                raise InputError(f"Another process is running in {self.path}.") from None
        try:
            for leftover in self.path.glob(".partial-*"):
                leftover.unlink()
            if not config.run.resume:
                self._check_free()
                settings = config.replace(OWN_KEYS).model_dump(by_alias=True)
                write_whole(self.config, tomli_w.dumps(settings).encode())
            yield
        finally:
            lock.release()

    def write_rounds(self, records: Sequence[Mapping[str, Any]]) -> None:
        write_whole(self.rounds, "".join(json.dumps(record) + "\n" for record in records).encode())

    def _check_free(self) -> None:
        if not self.path.exists():
            return
        ours = (".lock", ".partial-")  # all that a run leaves if it is killed at its very start
        if not self.path.is_dir() or any(not f.name.startswith(ours) for f in self.path.iterdir()):
            raise InputError(
                f"run.output: {self.path} is in use, and is never overwritten. Name a new folder, "
                "or resume the run in it."
            )
