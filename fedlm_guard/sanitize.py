"""The `sanitize` command. Heavy imports wait until it runs."""

from pathlib import Path
from typing import Annotated

import typer


def sanitize(
    source: Annotated[
        Path,
        typer.Argument(metavar="INPUT", help="A .csv, .tsv, .jsonl, .parquet or .txt file."),
    ],
    output: Annotated[
        Path,
        typer.Option(help="The cleaned file, of any of those types. Removed rows go beside it."),
    ],
    stages: Annotated[
        str, typer.Option(help="A preset or a comma-separated list; see `fedlm-guard list`.")
    ] = "default",
    text_column: Annotated[str, typer.Option(help="In any letter case.")] = "text",
    label_column: Annotated[
        str | None,
        typer.Option(help="By default `label`, if there is one. '' treats the rows as unlabelled."),
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="One threshold; may be repeated."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")] = 0,
) -> None:
    """Remove suspected backdoor rows from a data file. Keeps every column and the row order."""
    from clients.sanitizer import Sanitizer
    from fedlm_guard.config import parse_options
    from fedlm_guard.errors import InputError
    from fedlm_guard.sanitize_file import sanitize_file

    thresholds = parse_options(",".join(assignments or []), "--set")
    try:
        sanitizer = Sanitizer(stages, seed=seed, cache_dir=None, **thresholds)
    except (ValueError, TypeError) as error:
        raise InputError(str(error)) from None
    sanitize_file(sanitizer, source, output, text_column, label_column)
