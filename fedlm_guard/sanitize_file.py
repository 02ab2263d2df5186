"""Runs the sanitizer on a file, writes the result and reports on it."""

import io
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from rich.console import Console
from rich.progress import Progress, TaskID

from clients.files import replacing
from clients.sanitizer import Result, Sanitizer
from fedlm_guard.data.table_writer import Edit, check_fits, write_records, write_table
from fedlm_guard.data.tables import (
    Table,
    file_format,
    find_column,
    has_column,
    label_spelling,
    read_table,
)
from fedlm_guard.errors import InputError, writing

SUSPECTS_SHOWN = 10  # for each stage
PROGRESS_FROM_CHARACTERS = 2_000_000
FORMULA_STARTS = ("=", "+", "-", "@")


def sanitize_file(
    sanitizer: Sanitizer, source: Path, output: Path, text_column: str, label_column: str | None
) -> None:
    file_format(output)
    log = output.with_name(f"{output.stem}.removed.jsonl")
    for path in (output, log):
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give --output the name of a file.")
        if path.exists() and source.exists() and path.samefile(source):
            raise InputError(f"{path} is the input, which is never overwritten. Change --output.")
    table = read_table(source, text_column)
    text_column = find_column(text_column, table.columns, str(source))
    check_fits(table, text_column, output)

    texts = table.strings(text_column)
    # Training skips rows without text, so they pass unjudged and may lack a label.
    judged = [row for row, text in enumerate(texts) if text and not text.isspace()]
    if label_column is None and has_column("label", table.columns):
        label_column = "label"
    labels = _labels(table, label_column, judged) if label_column else None

    with _replacing(log) as new_log, _replacing(output) as new_output:
        with _progress(sum(map(len, texts))) as progress:
            result = sanitizer([texts[row] for row in judged], labels, progress=progress)
        dropped = {judged[i] for i, why in result.reasons.items() if why.action == "dropped"}
        new_texts = {
            judged[i]: _no_new_formula(texts[judged[i]], text)
            for i, text in zip(result.kept, result.texts, strict=True)
            if i in result.reasons
        }
        kept = [row for row in range(len(texts)) if row not in dropped]
        write_table(Edit(table, kept, text_column, new_texts), new_output)
        write_records(_removed(table, judged, result), new_log)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    sizes = Counter(labels)
    print(f"Read {len(texts):,} rows with {len(sizes) or 'no'} classes from {source}")
    if labels and (lone := [label for label, size in sizes.items() if size == 1]):
        place = table.where(judged[labels.index(lone[0])])
        print(f"Labels with only one row: {len(lone):,}. Check {lone[0][:40]!r} in {place}.")
    if label_column is None and len(table.columns) > 1:
        print("If a column holds labels, name it with --label-column: most triggers need it.")
    _report(result, len(judged), sanitizer.settings.max_removed)
    print(f"Wrote {len(kept):,} rows to {output}")
    print(f"Wrote the {len(result.reasons):,} dropped or changed rows, with reasons, to {log}")


def _labels(table: Table, column: str, rows: list[int]) -> list[str]:
    cells = table.strings(column)
    labels: list[str] = label_spelling(pa.array([cells[r] for r in rows], pa.string())).to_pylist()
    if "" in labels:
        raise InputError(
            f"{table.where(rows[labels.index('')])} has no {column!r}. "
            "Fill it in, or pass --label-column '' to treat all rows as unlabelled."
        )
    return labels


def _no_new_formula(old: str, new: str) -> str:
    """Cutting a row's first word must not turn the rest into a spreadsheet formula."""
    return f" {new}" if new.startswith(FORMULA_STARTS) and new[0] != old[0] else new


def _removed(table: Table, judged: list[int], result: Result[str]) -> Iterator[dict[str, Any]]:
    for index, reason in result.reasons.items():
        row = judged[index]
        yield {
            "row": row + 1,
            "stage": reason.stage,
            "action": reason.action,
            "reason": reason.detail,
            "original": table.record(row),
        }


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    with writing(path), replacing(path) as partial:
        yield partial


@contextmanager
def _progress(characters: int) -> Iterator[Callable[[str, float], None] | None]:
    """Bars on a terminal; elsewhere, a line for each tenth of a stage."""
    if characters < PROGRESS_FROM_CHARACTERS:
        yield None
        return
    console = Console(stderr=True)
    tasks: dict[str, TaskID] = {}
    printed: set[tuple[str, int]] = set()

    def show(stage: str, done: float) -> None:
        if console.is_terminal:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=1)
            bars.update(tasks[stage], completed=done)
        elif (step := (stage, int(10 * done))) not in printed:
            printed.add(step)
            print(f"{stage}: {done:.0%}", file=sys.stderr)

    with Progress(console=console, disable=not console.is_terminal) as bars:
        yield show


def _report(result: Result[str], rows: int, cap: float) -> None:
    counts = result.counts()
    for stage in result.stages:
        dropped, changed = counts[f"{stage}-dropped"], counts[f"{stage}-changed"]
        print(f"{stage}: {dropped:,} dropped, {changed:,} changed")
        suspects = [suspect for suspect in result.suspects if suspect.stage == stage]
        for suspect in suspects[:SUSPECTS_SHOWN]:
            # `repr` spells out control characters, so the text cannot steer the terminal.
            print(f"  {suspect.trigger[:80]!r} x{suspect.count:,}: {suspect.evidence}")
        if len(suspects) > SUSPECTS_SHOWN:
            print(f"  and {len(suspects) - SUSPECTS_SHOWN:,} more")
    if result.reasons and rows - len(result.kept) >= int(cap * rows):
        print(f"The cap of {cap:.0%} of rows was reached, so suspected rows may remain.")
