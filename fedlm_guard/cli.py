"""The `fedlm-guard` command. Heavy imports wait until a command needs them."""

import os
import sys
from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedlm_guard.errors import ERROR_PREFIX, InputError
from fedlm_guard.sanitize import sanitize

if TYPE_CHECKING:
    from fedlm_guard.run_folder import RunFolder

app = typer.Typer(
    help="Train a language model across federated clients, under attack, behind a defence.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="One setting; may be repeated."),
]


class Engine(StrEnum):
    flower = "flower"
    inline = "inline"


@app.command()
def run(
    file: Annotated[Path | None, typer.Argument(help="Settings in TOML.")] = None,
    assignments: Assignments = None,
    output: Annotated[Path | None, typer.Option(help="The run folder: new, or empty.")] = None,
    engine: Annotated[
        Engine, typer.Option(help="On Ray, or in this process. The numbers are the same.")
    ] = Engine.flower,
    resume: Annotated[
        Path | None, typer.Option(help="A run folder whose run is to go on from its checkpoint.")
    ] = None,
) -> None:
    """Run one federation to its end, and write a run folder."""
    from fedlm_guard.config import load_config
    from fedlm_guard.engines.quiet import NO_TELEMETRY
    from fedlm_guard.run_folder import RunFolder

    os.environ.update(NO_TELEMETRY)
    if resume is not None:
        RunFolder(resume).read_config()
        file = file or RunFolder(resume).config
    config = load_config(file, assignments or [])
    if resume is not None:
        config = config.replace({"run.resume": str(resume)})
    if output is not None:
        config = config.replace({"run.output": str(output)})
    RunFolder.of(config)  # before the engine starts, which takes seconds
    if not import_module(f"fedlm_guard.engines.{engine}").run(config):
        raise typer.Exit(1)


@app.command()
def sweep(
    file: Annotated[Path, typer.Argument(help="Settings in TOML; each list is an axis.")],
    output: Annotated[Path, typer.Option(help="The folder for the cells and their report.")],
    assignments: Assignments = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Cells at a time; by default, one for each core.")
    ] = None,
) -> None:
    """Run a grid of settings and its controls, and compare them. Run it again to go on."""
    from fedlm_guard.engines.quiet import NO_TELEMETRY
    from fedlm_guard.report.pages import write_run_page
    from fedlm_guard.report.runs import load_runs
    from fedlm_guard.sweep.grid import place, read_grid
    from fedlm_guard.sweep.runner import run_cells

    os.environ.update(NO_TELEMETRY)
    cells = place(read_grid(file, assignments or []), output.absolute())
    new = {cell.folder for cell in cells if not cell.folder.summary.exists()}
    failed = run_cells(cells, workers)
    folders = [cell.folder for cell in cells]
    for finished in load_runs(folders):
        if finished.control and finished.folder in new:  # Now it can be drawn with its control.
            write_run_page(finished)
    if len(failed) < len(cells):
        _compare(folders, output)
    if failed:
        causes = "".join(f"\n{cell.name}: {cause.strip()}" for cell, cause in failed.items())
        raise InputError(f"{len(failed)} of {len(cells)} cells failed.{causes}")


@app.command()
def report(
    paths: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Run folders, or folders of them.")
    ],
    output: Annotated[
        Path | None, typer.Option(help="Where to write; by default the one DIR, or ./report.")
    ] = None,
) -> None:
    """Compare runs in one page, with its tables as CSV and Markdown and figures as PNG and SVG."""
    from fedlm_guard.report.runs import find_folders

    _compare(find_folders(paths), output or (Path("report") if paths[1:] else paths[0]))


def _compare(folders: "list[RunFolder]", output: Path) -> None:
    from fedlm_guard.report.pages import write_comparison

    print(*write_comparison(folders, output), sep="\n")
    print(f"Report: {output.absolute() / 'report.html'}")


app.command()(sanitize)


@app.command("list")
def list_names() -> None:
    """Show the strategies, attacks, techniques, sanitizer stages and data sets."""
    import rich
    from rich.table import Column, Table

    from clients.attacks import ATTACKS, TECHNIQUES
    from clients.sanitizer import STAGES
    from fedlm_guard.data.presets import PRESETS
    from strategies import STRATEGIES

    presets = {name: f"{p.description} ({p.hub_id})" for name, p in PRESETS.items()}
    groups = {
        "strategy.name": {name: entry.description for name, entry in STRATEGIES.items()},
        "attack.name": {"none": "no attack"} | {n: a.description for n, a in ATTACKS.items()},
        "attack.technique": {name: entry.description for name, entry in TECHNIQUES.items()},
        "sanitizer.stages": STAGES,
        "data.source": {"builtin": "synthetic reviews, for both tasks"} | presets,
    }
    for key, descriptions in groups.items():
        table = Table(Column(key, width=20), "", box=None)
        for row in descriptions.items():
            table.add_row(*row)
        rich.print(table, "")


def main() -> None:
    try:
        app()
    except InputError as error:
        sys.exit(f"{ERROR_PREFIX}{error}")
