"""A report's tables, and their forms as CSV and Markdown."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from io import StringIO

from fedlm_guard.report.comparison import Setting, mean, mean_and_spread
from fedlm_guard.report.runs import TOLERATED_EXCESS, Run, percent


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    alarming: set[tuple[int, int]] = field(default_factory=set)  # by row and column

    def csv(self) -> str:
        def inert(cell: str) -> str:  # A spreadsheet would run it as a formula.
            risky = cell.lstrip().startswith(("=", "+", "-", "@")) and not _is_plain_number(cell)
            return f"'{cell}" if risky else cell

        csv.writer(text := StringIO()).writerows(map(inert, r) for r in [self.header, *self.rows])
        return text.getvalue()

    def markdown(self) -> str:
        lines = [map(_escaped, self.header), ["---"] * len(self.header)]
        lines += [map(_escaped, row) for row in self.rows]
        body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
        return f"## {_escaped(self.title)}\n\n{body}"


def _is_plain_number(cell: str) -> bool:
    return re.fullmatch(r"[+-]?[\d.]+", cell) is not None


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&~$]|\b_|_\b)", r"\\\1", " ".join(text.split()))


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:z.1f}"


def matrices(setting: Setting) -> list[Table]:
    """Defences by attacks: ASR, then accuracy or perplexity."""
    attacks = setting.attacks

    def matrix(title: str, figure: Callable[[Run], float | None]) -> Table:
        rows = [["control", *(mean_and_spread(setting.controls(a), figure) for a in attacks)]]
        rows += [
            [defence, *(mean_and_spread(setting.runs(a, defence), figure) for a in attacks)]
            for defence in setting.defences
        ]
        return Table(f"{setting.name}: {title}", ["Defence", *attacks], rows)

    success = matrix("ASR, %", lambda run: run.asr)
    success.alarming = {
        (row, column)
        for row, defence in enumerate(setting.defences, 1)
        for column, attack in enumerate(attacks, 1)
        if (mean(setting.runs(attack, defence), lambda run: run.excess) or 0) > TOLERATED_EXCESS
    }
    utility = "perplexity" if setting.generative else "accuracy, %"
    return [success, matrix(utility, lambda run: run.utility)]


def all_runs(settings: Sequence[Setting]) -> Table:
    header = ["Setting", "Attack", "Defence", "Seed", "ASR", "Above control"]
    header += ["Accuracy or perplexity", "Cost", "Attackers rejected", "Honest rejected", "Folder"]
    rows = []
    for setting in settings:
        controls = {run.folder: run for a in setting.attacks for run in setting.controls(a)}
        cells = [((_control_label(run), run.defence), [run]) for run in controls.values()]
        for (attack, defence), runs in [*cells, *setting.cells.items()]:
            for run in runs:
                shares = (
                    percent(run.summary[f"{who}-rejected"]) for who in ("attackers", "honest")
                )
                figures = map(_number, (run.asr, run.excess, run.utility, run.cost, *shares))
                rows.append(
                    [setting.name, attack, defence, str(run.config.run.seed), *figures, run.name]
                )
    return Table("All runs", header, rows)


def _control_label(run: Run) -> str:
    attack = run.config.attack
    return f"control, {attack.name} trigger" + f" ({attack.trigger})" * bool(attack.trigger)


def verdicts(run: Run) -> Table:
    """Every update that was hostile, or was not accepted."""
    entries = [
        (line["round"], entry)
        for line in run.rounds
        for entry in line["clients"]
        if entry["attacking"] or entry["status"] != "accepted"
    ]
    rows = [
        [
            str(n),
            str(e["client"]),
            run.role if e["attacking"] else "honest",
            e["status"],
            e["reason"],
        ]
        for n, e in entries
    ]
    missed = {(row, 3) for row, (_, e) in enumerate(entries) if e["status"] == "accepted"}
    return Table("Verdicts", ["Round", "Client", "Role", "Status", "Reason"], rows, missed)


def sanitizer(run: Run) -> Table:
    totals = {True: Counter[str](), False: Counter[str]()}
    for entry in (entry for line in run.rounds for entry in line["clients"]):
        totals[entry["attacking"]].update(
            {
                k.removeprefix("sanitizer."): v
                for k, v in entry.items()
                if k.startswith("sanitizer.")
            }
        )
    rows = [
        [name.replace(".", ": "), str(totals[True][name]), str(totals[False][name])]
        for name in totals[True] | totals[False]
    ]
    return Table("Sanitizer", ["Rows, over all rounds", "On poisoned clients", "On others"], rows)


def seconds(run: Run) -> Table:
    phases = run.summary["seconds"]
    total = sum(phases.values())
    rows = [[phase, f"{took:.1f}", f"{100 * took / total:.0f}"] for phase, took in phases.items()]
    return Table("Time", ["Phase", "Seconds", "Share, %"], rows)
