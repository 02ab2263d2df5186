"""The one reader of local files: CSV, TSV, JSON Lines, Parquet and plain text."""

import csv
import io
import json
import re
import unicodedata
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from clients.names import unknown
from fedlm_guard.errors import InputError

FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".txt": "text",
}
SUFFIXES = tuple(FORMATS)
SEPARATORS = ",\t;|"
HEADER_WITHIN = 20  # rows; a spreadsheet may have a title above its header
LONGEST_CELL = 2**31 - 1


@dataclass(frozen=True)
class Dialect:
    separator: str
    quoted: bool = True
    padded: bool = False  # a space follows each separator

    def options(self) -> dict[str, Any]:
        quoting = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        return {"delimiter": self.separator, "skipinitialspace": self.padded, "quoting": quoting}

    def join(self, cells: Iterable[str]) -> str:
        """One row as it would stand in the file, without its line ending."""
        if not self.quoted:
            return self.separator.join(cells)
        line = io.StringIO()
        csv.writer(line, delimiter=self.separator).writerow(cells)
        return line.getvalue().removesuffix("\r\n")


@dataclass(frozen=True)
class Table:
    """A file's columns. Cells of CSV and TSV stay strings, exactly as written."""

    path: Path
    columns: dict[str, list[Any]]
    # Where each row starts and ends in the file, counting from 1. Parquet has no lines.
    first_lines: Sequence[int] = ()
    last_lines: Sequence[int] = ()
    dialect: Dialect | None = None

    def column(self, name: str) -> list[Any]:
        return self.columns[find_column(name, self.columns, str(self.path))]

    def record(self, row: int) -> dict[str, Any]:
        return {name: cells[row] for name, cells in self.columns.items()}

    def where(self, row: int) -> str:
        place = f"line {self.first_lines[row]}" if self.first_lines else f"row {row + 1}"
        return f"{self.path}, {place}"

    def strings(self, name: str) -> list[str]:
        """A column of texts or labels, with "" for a missing one."""
        cells = self.column(name)
        for row, cell in enumerate(cells):
            if isinstance(cell, list | dict | bytes):
                raise InputError(f"{self.where(row)}: {name!r} is {cell!r:.60}, which is no text.")
        # NaN, which pandas writes for a missing value, is the one thing unequal to itself.
        return ["" if cell is None or cell != cell else str(cell) for cell in cells]


def file_format(path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix not in FORMATS:
        raise InputError(f"{path}: {unknown('file type', suffix, SUFFIXES)}")
    return FORMATS[suffix]


def has_column(name: str, columns: Iterable[str]) -> bool:
    return _plain(name) in map(_plain, columns)


def find_column(name: str, columns: Iterable[str], where: str) -> str:
    """The column called `name`, in any letter case."""
    names = list(columns)
    matches = [name] if name in names else [c for c in names if _plain(c) == _plain(name)]
    if len(matches) > 1:
        raise InputError(f"{where}: the columns {matches} could each be {name!r}.")
    if not matches:
        raise InputError(f"{where}: {unknown('column', name, names)}")
    return matches[0]


def label_spelling(labels: pa.Array) -> pa.Array:
    """Spreadsheets turn 1 into 1.0 or 1E+00, and people type Positive or positive."""
    distinct = pc.unique(labels).drop_null()
    spelt = pa.array(map(_spelling, distinct.to_pylist()), pa.string())
    return spelt.take(pc.index_in(labels, distinct))


def _spelling(label: str) -> str:
    plain = unicodedata.normalize("NFKC", label).strip().lower()
    if re.fullmatch(r"[+-]?[0-9]([.,][0-9]+)?e[+-][0-9]{1,2}", plain):
        plain = format(Decimal(plain.replace(",", ".")), "f")
    return re.sub(r"^\+?(-?[0-9]+)([.,]0+)?$", r"\1", plain)


def read_table(path: Path, text_column: str = "text") -> Table:
    """Read a file by its suffix, without its empty rows. Plain text has a row for each line."""
    kind = file_format(path)
    try:
        if kind == "parquet":
            return Table(path, pq.ParquetFile(path).read().to_pydict())
        with path.open(encoding="utf-8-sig", newline="") as file:
            if kind in ("csv", "tsv"):
                return _read_separated(file, text_column, path)
            return _read_lines(file, text_column if kind == "text" else None, path)
    except InputError:
        raise
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except (OSError, ValueError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {path}: {error}") from None


def _plain(name: str) -> str:
    return name.strip().casefold()


def _read_lines(file: TextIO, text_column: str | None, path: Path) -> Table:
    """A row for each line: the line itself under `text_column`, or else a JSON object."""
    columns: dict[str, list[Any]] = {}
    numbers = array("q")
    for number, line in enumerate(file, 1):
        if line.isspace():
            continue
        if text_column is None:
            record = _read_record(line, path, number)
        else:
            record = {text_column: line.rstrip("\r\n")}
        for name in [name for name in record if name not in columns]:
            twin = next((old for old in columns if _plain(old) == _plain(name)), name)
            if twin not in record:  # the same key in another letter case
                record[twin] = record.pop(name)
            else:
                columns[name] = [None] * len(numbers)
        for name, cells in columns.items():
            cells.append(record.get(name))
        numbers.append(number)
    if not numbers:
        raise InputError(f"{path} is empty.")
    return Table(path, columns, numbers, numbers)


def _read_record(line: str, path: Path, number: int) -> dict[str, Any]:
    try:
        # Files that were joined keep their byte order marks.
        record = json.loads(line.lstrip("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path}, line {number} is not JSON: {error}. JSON Lines has one whole object a line."
        ) from None
    if not isinstance(record, dict):
        raise InputError(f"{path}, line {number} is not a JSON object.")
    return record


def _read_separated(file: TextIO, text_column: str, path: Path) -> Table:
    csv.field_size_limit(LONGEST_CELL)
    dialect, skipped = _find_header(file, text_column, path)
    if dialect.separator == "\t" and _quotes_are_text(file, dialect, skipped):
        dialect = replace(dialect, quoted=False)
    rows = islice(_rows(file, dialect, strict=True), skipped, None)
    first_lines, last_lines, last = array("q"), array("q"), 0
    try:
        _, last, header = next(rows)
        columns: dict[str, list[Any]] = {name: [] for name in _column_names(header, path)}
        for first, last, cells in rows:
            if cells == header:  # of the next file, in files that were joined
                continue
            if any(map(str.strip, cells[len(header) :])):
                raise InputError(
                    f"{path}, line {first} has {len(cells)} cells under {len(header)} column "
                    f"names. Put quotes around a text that holds {dialect.separator!r}."
                )
            cells += [""] * (len(header) - len(cells))
            for column, cell in zip(columns.values(), cells, strict=False):
                column.append(cell)
            first_lines.append(first)
            last_lines.append(last)
    except csv.Error as error:
        raise InputError(
            f"{path} has a misplaced or unclosed quote after line {last} ({error}). "
            'Inside a quoted text, write a quote as "".'
        ) from None
    return Table(path, columns, first_lines, last_lines, dialect)


def _column_names(header: list[str], path: Path) -> list[str]:
    names = [name if name.strip() else f"column {place}" for place, name in enumerate(header, 1)]
    if len(set(names)) < len(names):
        raise InputError(f"{path} has two columns of one name: {header}.")
    return names


def _find_header(file: TextIO, text_column: str, path: Path) -> tuple[Dialect, int]:
    """The dialect, and how many rows stand above the first that names the text column."""
    found: list[tuple[int, Dialect, list[str]]] = []
    first_rows: list[list[str]] = []
    for separator in SEPARATORS:
        for padded in (False, True):
            dialect = Dialect(separator, padded=padded)
            head = [cells for _, _, cells in islice(_rows(file, dialect), HEADER_WITHIN)]
            first_rows += head[:1]
            named = (place for place, cells in enumerate(head) if has_column(text_column, cells))
            found += [(place, dialect, head[place]) for place in islice(named, 1)]
    if not first_rows:
        raise InputError(f"{path} is empty.")
    if not found:
        widest = max(first_rows, key=len)
        raise InputError(f"{path}: {unknown('column', text_column, widest)}")
    place, dialect, _ = min(
        found, key=lambda entry: (entry[0], -len(entry[2]), sum(map(len, entry[2])))
    )
    return dialect, place


def _quotes_are_text(file: TextIO, dialect: Dialect, skipped: int) -> bool:
    """Many TSV files quote nothing. Read as quoted, they fail or, worse, run rows together."""
    literal = islice(_rows(file, replace(dialect, quoted=False)), skipped, None)
    widths = {len(cells) for _, _, cells in literal}
    try:
        runs_on = [last for first, last, _ in _rows(file, dialect, strict=True) if last > first]
    except csv.Error:
        return True
    return bool(runs_on) and len(widths) == 1 and widths != {1}


def _rows(
    file: TextIO, dialect: Dialect, *, strict: bool = False
) -> Iterator[tuple[int, int, list[str]]]:
    """From the top of the file: each row that is not empty, after its first and last line."""
    file.seek(0)
    reader = csv.reader(file, strict=strict, **dialect.options())
    first = 1
    for cells in reader:
        if any(map(str.strip, cells)):
            yield first, reader.line_num, cells
        first = reader.line_num + 1
