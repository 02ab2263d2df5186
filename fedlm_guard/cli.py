"""The `fedlm-guard` command. Heavy imports wait until a command needs them."""

import os
import sys
from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from fedlm_guard.errors import ERROR_PREFIX, InputError
from fedlm_guard.sanitize import sanitize

app = typer.Typer(
    help="Train a language model across federated clients, under attack, behind a defence.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


class Engine(StrEnum):
    flower = "flower"
    inline = "inline"


@app.command()
def run(
    file: Annotated[Path | None, typer.Argument(help="Settings in TOML.")] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="One setting; may be repeated."),
    ] = None,
    output: Annotated[Path | None, typer.Option(help="The run folder: new, or empty.")] = None,
    engine: Annotated[
        Engine, typer.Option(help="On Ray, or in this process. The numbers are the same.")
    ] = Engine.flower,
) -> None:
    """Run one federation to its end, and write a run folder."""
    from fedlm_guard.config import load_config
    from fedlm_guard.engines.quiet import NO_TELEMETRY
    from fedlm_guard.run_folder import check_free

    os.environ.update(NO_TELEMETRY)
    config = load_config(file, assignments or [])
    if output is not None:
        config = config.replace({"run.output": str(output)})
    check_free(config.run.output)
    if not import_module(f"fedlm_guard.engines.{engine}").run(config):
        raise typer.Exit(1)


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
