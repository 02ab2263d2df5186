"""Writes a table again, without some rows and with new texts in others."""

import csv
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.parquet as pq

from fedlm_guard.data.tables import Table, file_format, find_column
from fedlm_guard.errors import InputError


@dataclass(frozen=True)
class Edit:
    table: Table
    kept: Sequence[int]
    text_column: str
    new_texts: Mapping[int, str]

    def record(self, row: int) -> dict[str, Any]:
        record = self.table.record(row)
        if row in self.new_texts:
            record[self.text_column] = self.new_texts[row]
        return record

    def texts(self) -> list[Any]:
        old = self.table.columns[self.text_column]
        return [self.new_texts.get(row, old[row]) for row in self.kept]


def check_fits(table: Table, text_column: str, output: Path) -> None:
    """Refuse a format that would lose part of the table."""
    if file_format(output) != "text" or file_format(table.path) == "text":
        return
    if len(table.columns) > 1 or any("\n" in t or "\r" in t for t in table.strings(text_column)):
        raise InputError(
            f"{output}: plain text has one column and one line for each row, so it cannot hold "
            f"all of {table.path}. Choose another type, such as .csv."
        )


def write_table(edit: Edit, path: Path) -> None:
    """In the input's own format, every line but those of edited rows is copied as it is."""
    kind = file_format(path)
    same_format = kind == file_format(edit.table.path)
    if kind == "parquet":
        pq.write_table(_edited_parquet(edit) if same_format else _as_arrow(edit), path)
        return
    with _create(path) as file:
        if same_format:
            _copy_lines(edit, file)
        elif kind == "jsonl":
            file.writelines(_json(edit.record(row)) + "\n" for row in edit.kept)
        elif kind == "text":
            file.writelines(_cell(text) + "\n" for text in edit.texts())
        else:
            writer = csv.writer(file, delimiter="," if kind == "csv" else "\t")
            writer.writerow(edit.table.columns)
            writer.writerows(map(_cell, edit.record(row).values()) for row in edit.kept)


def write_records(records: Iterable[Mapping[str, Any]], path: Path) -> None:
    with _create(path) as file:
        file.writelines(_json(record) + "\n" for record in records)


def _create(path: Path) -> TextIO:
    # JSON can hold half of a surrogate pair, which UTF-8 cannot; its escape is valid JSON again.
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _cell(value: object) -> str:
    if value is None:
        return ""
    return _json(value) if isinstance(value, list | dict) else str(value)


def _copy_lines(edit: Edit, file: TextIO) -> None:
    table = edit.table
    dropped = set(range(len(table.first_lines))).difference(edit.kept)
    edited = {table.first_lines[row]: row for row in dropped.union(edit.new_texts)}
    with table.path.open(encoding="utf-8", newline="") as source:
        lines: Iterator[tuple[int, str]] = enumerate(source, 1)
        for number, line in lines:
            if (row := edited.get(number)) is None:
                file.write(line)
                continue
            for _ in range(table.last_lines[row] - number):
                _, line = next(lines)
            if row not in dropped:
                file.write(_edited_line(edit, row, line) + line[len(line.rstrip("\r\n")) :])


def _edited_line(edit: Edit, row: int, old_line: str) -> str:
    if dialect := edit.table.dialect:
        return dialect.join(edit.record(row).values())
    if file_format(edit.table.path) == "text":
        return edit.new_texts[row]
    record = json.loads(old_line.lstrip("\ufeff"))
    record[find_column(edit.text_column, record, edit.table.where(row))] = edit.new_texts[row]
    return _json(record)


def _edited_parquet(edit: Edit) -> pa.Table:
    rows = pq.ParquetFile(edit.table.path).read().take(pa.array(edit.kept, pa.int64()))
    if not edit.new_texts:
        return rows
    place = rows.schema.get_field_index(edit.text_column)
    return rows.set_column(
        place, rows.field(place), _column(edit.texts(), edit.text_column, rows.field(place).type)
    )


def _as_arrow(edit: Edit) -> pa.Table:
    columns = {
        name: [cells[row] for row in edit.kept] for name, cells in edit.table.columns.items()
    }
    columns[edit.text_column] = edit.texts()
    return pa.table({name: _column(cells, name) for name, cells in columns.items()})


def _column(cells: list[Any], name: str, kind: pa.DataType | None = None) -> pa.Array:
    try:
        return pa.array(cells, kind)
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise InputError(
            f"Parquet cannot hold the column {name!r}: {error}. Choose .jsonl instead."
        ) from None
