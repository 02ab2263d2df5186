"""What goes on a page, and the files beside it."""

import re
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from jinja2 import Environment, Template
from matplotlib.figure import Figure

from fedlm_guard.errors import InputError
from fedlm_guard.paths import write_whole
from fedlm_guard.report import figures, tables
from fedlm_guard.report.comparison import Setting, arrange
from fedlm_guard.report.runs import TOLERATED_EXCESS, Run, load_runs
from fedlm_guard.report.tables import Table
from fedlm_guard.report.template import PAGE
from fedlm_guard.report.verdicts import comparison_verdict, run_verdict
from fedlm_guard.run_folder import RunFolder

MOST_DETAILED_RUNS = 4  # In a larger comparison, each run's details stay in its own page.
FILES = "report-files"


@dataclass
class Section:
    title: str
    note: str = ""
    tables: list[Table] = field(default_factory=list)
    figures: dict[str, Figure] = field(default_factory=dict)


def write_run_page(run: Run) -> None:
    with figures.style():
        page = _render(f"fedlm-guard: {run.name}", run_verdict(run), _run_sections(run))
    write_whole(run.folder.report, page.encode())


def write_comparison(folders: Sequence[RunFolder], output: Path) -> list[str]:
    """Writes `report.html`, and its tables and figures as files. Returns the verdict."""
    if not (runs := load_runs(folders)):
        raise InputError("None of these runs has finished, so there is nothing to report.")
    settings = arrange(runs)
    shown = [run for setting in settings for cell in setting.cells.values() for run in cell]
    verdict = comparison_verdict(settings)
    if unfinished := [folder.path.name for folder in folders if not folder.summary.exists()]:
        verdict.append(f"Failed or unfinished, and left out: {', '.join(unfinished)}.")
    with figures.style():
        sections = [_setting_section(setting) for setting in settings] if shown[1:] else []
        for run in shown if len(shown) <= MOST_DETAILED_RUNS else ():
            prefix = f"{run.name}: " * (len(shown) > 1)
            sections += [replace(s, title=prefix + s.title) for s in _run_sections(run)]
        sections.append(Section("All runs", "Figures in percent.", [tables.all_runs(settings)]))
        subject = f"{len(runs)} runs" if runs[1:] else runs[0].name
        page = _render(f"fedlm-guard: {subject}", verdict, sections)
        _export(sections, output / FILES)
    write_whole(output / "report.html", page.encode())
    return verdict


def _run_sections(run: Run) -> list[Section]:
    config, controls = run.config, [run.control] if run.control else []
    metrics = {"asr": "Attack success"}
    metrics |= {"perplexity": "Perplexity"} if run.generative else {"accuracy": "Accuracy"}
    by_round = {
        caption: figures.curves({run.defence: [run]}, controls, metric)
        for metric, caption in metrics.items()
        if run.curve(metric)[0]
    }
    threat = f"{config.attack.name} ({config.attack.mode})" if run.attacked else "no attack"
    about = f"{config.model.name} on {run.summary['data']}; {threat}; seed {config.run.seed}."
    by_round["Clients"] = figures.clients(run)
    verdicts, cleaned = tables.verdicts(run), tables.sanitizer(run)
    return [
        Section("By round", about, figures=by_round),
        Section(
            "Who was left out, and why", "An attack's updates that got through are red.", [verdicts]
        )
        if verdicts.rows
        else Section("Who was left out, and why", "Nobody."),
        Section("What the sanitizer removed", tables=[cleaned])
        if cleaned.rows
        else Section("What the sanitizer removed", "Nothing, or it was off."),
        Section("Where the time went", tables=[tables.seconds(run)]),
    ]


def _setting_section(setting: Setting) -> Section:
    note = "Mean ± standard deviation over seeds. Red: the backdoor got in."
    section = Section(setting.name, note, tables.matrices(setting))
    if trade_off := figures.protection(setting):
        section.figures["Protection against cost"] = trade_off
    for attack in setting.attacks:
        lines = {defence: setting.runs(attack, defence) for defence in setting.defences}
        if any(run.asr is not None for runs in lines.values() for run in runs):
            section.figures[attack] = figures.curves(lines, setting.controls(attack), "asr")
    return section


def _export(sections: Sequence[Section], folder: Path) -> None:
    taken: set[str] = set()

    def stem(title: str) -> str:
        name = re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-")[:100]
        while name in taken:
            name += "+"
        taken.add(name)
        return name

    every_table = [table for section in sections for table in section.tables]
    write_whole(folder / "tables.md", "\n".join(table.markdown() for table in every_table).encode())
    for table in every_table:
        # With the mark by which spreadsheets know UTF-8.
        write_whole(folder / f"{stem(table.title)}.csv", table.csv().encode("utf-8-sig"))
    for section in sections:
        for caption, figure in section.figures.items():
            name = stem(f"{section.title} {caption}")
            for kind in ("png", "svg"):
                write_whole(folder / f"{name}.{kind}", figures.encode(figure, kind))


def _render(title: str, verdict: Sequence[str], sections: Sequence[Section]) -> str:
    limit = f"{TOLERATED_EXCESS:g}"
    return _template().render(title=title, verdict=verdict, sections=sections, limit=limit)


@cache
def _template() -> Template:
    environment = Environment(autoescape=True)
    environment.filters["svg"] = lambda figure: b64encode(figures.encode(figure, "svg")).decode()
    return environment.from_string(PAGE)
