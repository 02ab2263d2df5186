"""From a sweep file to its cells."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from fedlm_guard.config import Config, flatten, parse_assignments, read_toml
from fedlm_guard.controls import control_of, without
from fedlm_guard.errors import InputError
from fedlm_guard.run_folder import RunFolder

MOST_CELLS = 10_000


@dataclass(frozen=True)
class Cell:
    config: Config
    folder: RunFolder

    @property
    def name(self) -> str:
        return self.folder.path.name

    @property
    def trunk(self) -> str:
        """The same for cells that differ only in their attack."""
        return json.dumps(without(self.config, "attack"))

    @property
    def peaceful_rounds(self) -> int:
        attack, rounds = self.config.attack, self.config.run.rounds
        return min(attack.start - 1, rounds) if attack.active else rounds


def read_grid(file: Path, assignments: Iterable[str]) -> list[Config]:
    """Every combination of the file's lists, for each of its cases, each with its control."""
    table = read_toml(file)
    cases, base = table.pop("cases", [{}]), table.pop("base", None)
    if not (isinstance(cases, list) and cases and all(isinstance(c, dict) for c in cases)):
        raise InputError(f"{file}: each case is a table under a line [[cases]].")
    common = flatten(read_toml(file.parent / str(base))) if base else {}
    overrides = parse_assignments(assignments)
    grids = [common | flatten(table) | flatten(case) | overrides for case in cases]
    count = sum(prod(len(v) for v in grid.values() if isinstance(v, list)) for grid in grids)
    if count > MOST_CELLS:
        raise InputError(f"{file} has {count:,} cells; the limit is {MOST_CELLS:,}.")
    configs = [config for grid in grids for config in _expand(grid)]
    return list(dict.fromkeys(run for config in configs for run in (config, control_of(config))))


def _expand(grid: Mapping[str, Any]) -> Iterator[Config]:
    axes = {key: values for key, values in grid.items() if isinstance(values, list)}
    for key in ("run.output", "run.resume"):
        if grid.get(key):
            raise InputError(f"A sweep names its cells' folders itself. Leave {key} out.")
    for key in (key for key, values in axes.items() if not values):
        raise InputError(f"{key} is an empty list.")
    for values in product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        try:
            yield Config.from_flat({**grid, **chosen})
        except InputError as error:
            where = ", ".join(f"{key} = {value!r}" for key, value in chosen.items())
            raise InputError(f"In the cell with {where}: {error}" if where else error) from None


def place(configs: Iterable[Config], output: Path) -> list[Cell]:
    """A cell is found again by its settings, so a sweep file may grow between two calls."""
    known = {}
    for file in sorted(output.glob("*/config.toml")):
        with suppress(InputError):
            folder = RunFolder(file.parent)
            known[_identity(folder.read_config())] = folder
    distinct = {_identity(config): config for config in configs}
    return [
        Cell(config, known.get(identity) or RunFolder(output / _name(config)))
        for identity, config in distinct.items()
    ]


def _identity(config: Config) -> str:
    return hashlib.sha256(json.dumps(without(config)).encode()).hexdigest()


def _name(config: Config) -> str:
    attack = config.attack.name if config.attack.active else f"control-{config.attack.name}"
    words = f"{attack}-{config.strategy.name}-seed{config.run.seed}"
    return f"{re.sub(r'[^a-zA-Z0-9-]', '_', words)[:80]}-{_identity(config)[:8]}"
