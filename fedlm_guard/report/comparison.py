"""Runs, arranged by setting, attack and defence. Seeds are repeats."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev

from fedlm_guard.controls import without
from fedlm_guard.report.runs import Run

NO_ATTACK = "no attack"


@dataclass
class Setting:
    """The runs that differ only in attack, defence and seed."""

    name: str
    cells: dict[tuple[str, str], list[Run]] = field(default_factory=lambda: defaultdict(list))

    @property
    def attacks(self) -> list[str]:
        return list(dict.fromkeys(attack for attack, _ in self.cells))

    @property
    def defences(self) -> list[str]:
        names = dict.fromkeys(defence for _, defence in self.cells)
        return sorted(names, key=lambda name: name != "fedavg")

    @property
    def generative(self) -> bool:
        return next(iter(self.cells.values()))[0].generative

    def runs(self, attack: str, defence: str) -> list[Run]:
        return self.cells.get((attack, defence), [])

    def controls(self, attack: str) -> list[Run]:
        runs = (run for defence in self.defences for run in self.runs(attack, defence))
        return list({run.control.folder: run.control for run in runs if run.control}.values())


def arrange(runs: Sequence[Run]) -> list[Setting]:
    """A run that is another's control is shown as that, not as a cell."""
    controls = {run.control.folder for run in runs if run.control}
    shown = [run for run in runs if run.folder not in controls]
    surroundings = [without(run.config, "attack", "strategy", "sanitizer") for run in shown]
    for values in surroundings:
        del values["run.seed"]
    by_name = defaultdict(list)
    for run, name in zip(shown, _differences(surroundings), strict=True):
        by_name[name or run.config.data.source].append(run)

    settings = []
    for name, members in by_name.items():
        settings.append(setting := Setting(name))
        for run, attack in zip(members, _attack_labels(members), strict=True):
            setting.cells[attack, run.defence].append(run)
    return settings


def _attack_labels(runs: Sequence[Run]) -> list[str]:
    by_attack = defaultdict(list)
    for run in runs:
        attack = run.config.attack
        by_attack[attack.name if attack.active else f"{NO_ATTACK}, {attack.name} trigger"].append(
            run
        )
    labels = {}
    for name, members in by_attack.items():
        keys = [run.config.attack.model_dump(by_alias=True) for run in members]
        for run, rest in zip(members, _differences(keys), strict=True):
            labels[run.folder] = f"{name} ({rest})" if rest else name.removesuffix(", none trigger")
    return [labels[run.folder] for run in runs]


def _differences(tables: Sequence[dict[str, object]]) -> list[str]:
    """For each table, its values that most of the others do not have."""
    counts = Counter(item for table in tables for item in table.items())
    return [
        ", ".join(
            f"{key}={value}"
            for key, value in table.items()
            if counts[key, value] <= len(tables) / 2 and value != ""
        )
        for table in tables
    ]


def mean(runs: Iterable[Run], figure: Callable[[Run], float | None]) -> float | None:
    values = [value for run in runs if (value := figure(run)) is not None]
    return fmean(values) if values else None


def mean_and_spread(
    runs: Iterable[Run], figure: Callable[[Run], float | None], sign: str = ""
) -> str:
    """With the standard deviation, if there are several seeds."""
    values = [value for run in runs if (value := figure(run)) is not None]
    if not values:
        return ""
    return f"{fmean(values):{sign}z.1f}" + (f" ± {stdev(values):.1f}" if values[1:] else "")
