"""The one reader of local files: CSV, TSV, JSON Lines, Parquet and plain text."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from clients.names import unknown
from fedlm_guard.errors import InputError

SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".txt")
SEPARATORS = ",\t;|"
HEADER_WITHIN = 20  # rows; a spreadsheet may have a title above its header


@dataclass(frozen=True)
class Table:
    """A file's columns. Cells of CSV and TSV stay strings, exactly as written."""

    path: Path
    columns: dict[str, list[Any]]

    def column(self, name: str) -> list[Any]:
        return self.columns[find_column(name, self.columns, str(self.path))]


def find_column(name: str, columns: Iterable[str], where: str) -> str:
    """The column called `name`, in any letter case."""
    names = list(columns)
    matches = [name] if name in names else [c for c in names if _plain(c) == _plain(name)]
    if len(matches) > 1:
        raise InputError(f"{where}: the columns {matches} could each be {name!r}.")
    if not matches:
        raise InputError(f"{where}: {unknown('column', name, names)}")
    return matches[0]


def read_table(path: Path, text_column: str = "text") -> Table:
    """Read a file by its suffix, without its empty rows. Plain text has a row for each line."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: {unknown('file type', suffix, SUFFIXES)}")
    try:
        if suffix == ".parquet":
            import pyarrow.parquet

            return Table(path, pyarrow.parquet.read_table(path).to_pydict())
        content = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 (byte {error.start}). Save it as UTF-8.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    if suffix in (".csv", ".tsv"):
        return Table(path, _read_separated(content, text_column, path))
    lines = enumerate(io.StringIO(content, newline=None), 1)
    filled = ((number, line.rstrip("\n")) for number, line in lines if line.strip())
    if suffix == ".txt":
        return Table(path, {text_column: [line for _, line in filled]})
    records = [_read_record(line, f"{path}, line {number}") for number, line in filled]
    names = dict.fromkeys(name for record in records for name in record)
    return Table(path, {name: [record.get(name) for record in records] for name in names})


def _plain(name: str) -> str:
    return name.strip().casefold()


def _read_record(line: str, where: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except ValueError as error:
        raise InputError(f"{where} is not JSON: {error}") from None
    if not isinstance(record, dict):
        raise InputError(f"{where} is not a JSON object.")
    return record


def _read_separated(content: str, text_column: str, path: Path) -> dict[str, list[Any]]:
    csv.field_size_limit(max(csv.field_size_limit(), len(content)))
    separator, skipped = _find_header(content, text_column, path)
    try:
        rows = list(_rows(content, separator, strict=True))
    except csv.Error as error:
        if separator != "\t":
            raise InputError(f"{path} has a misplaced or unclosed quote: {error}") from None
        # Many TSV files quote nothing, so a quote is part of the text.
        rows = list(_rows(content, separator, quoting=csv.QUOTE_NONE))
    (_, header), *body = rows[skipped:]
    named = [name for name in header if name]
    if len(set(named)) < len(named):
        raise InputError(f"{path} has two columns of one name: {header}.")
    for line, cells in body:
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line} has {len(cells)} cells under {len(header)} column names. "
                f"Put quotes around a text that holds {separator!r}."
            )
        cells += [""] * (len(header) - len(cells))
    return {name: [cells[i] for _, cells in body] for i, name in enumerate(header)}


def _find_header(content: str, text_column: str, path: Path) -> tuple[str, int]:
    """The separator, and how many rows stand above the first that names the text column."""
    heads = {s: [row for _, row in islice(_rows(content, s), HEADER_WITHIN)] for s in SEPARATORS}
    found = [
        (position, -len(cells), SEPARATORS.index(separator))
        for separator, rows in heads.items()
        for position, cells in enumerate(rows)
        if _plain(text_column) in map(_plain, cells)
    ]
    if not found:
        widest = max((rows[0] for rows in heads.values() if rows), key=len, default=[])
        raise InputError(f"{path}: {unknown('column', text_column, widest)}")
    position, _, separator = min(found)
    return SEPARATORS[separator], position


def _rows(content: str, separator: str, **dialect: Any) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(content, newline=""), delimiter=separator, **dialect)
    return ((reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))
