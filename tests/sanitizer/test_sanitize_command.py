"""`fedlm-guard sanitize`, from file to file."""

import csv
import itertools
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sanitizer_rows import insert, poisoned
from typer.testing import CliRunner

from fedlm_guard import sanitize_file
from fedlm_guard.cli import app
from fedlm_guard.data.tables import read_table
from fedlm_guard.errors import InputError

TEXTS, LABELS, POISON = poisoned(150, insert("zorp"), rate=0.2)
AWKWARD = ["007", "NA", 'say "hi", twice', "two\r\nlines", "", " 1.10 ", "=1+1", "tab\there"]
ROWS = [
    {"id": f"{row:04}", "text": text, "note": note, "label": label}
    for row, (text, label, note) in enumerate(zip(TEXTS, LABELS, itertools.cycle(AWKWARD)))
]


def save(path, rows=ROWS):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0], delimiter="\t" if path.suffix == ".tsv" else ",")
            writer.writeheader()
            writer.writerows(rows)
    return path


def sanitize(source, output, *options):
    arguments = ["sanitize", str(source), "--output", str(output), *options]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def records(path):
    table = read_table(path)
    return [table.record(row) for row in range(len(table.column("text")))]


def removed(output):
    lines = output.with_name(f"{output.stem}.removed.jsonl").read_text().split("\n")
    return {entry["row"] - 1: entry for entry in map(json.loads, lines[:-1])}


@pytest.mark.parametrize("target", [".csv", ".tsv", ".jsonl", ".parquet"])
@pytest.mark.parametrize("source", [".csv", ".tsv", ".jsonl", ".parquet"])
def test_every_row_is_kept_exactly_or_logged(source, target, tmp_path):
    output = tmp_path / f"clean{target}"
    report = sanitize(save(tmp_path / f"in{source}"), output)
    log = removed(output)
    assert set(log) >= POISON
    assert records(output) == [row for i, row in enumerate(ROWS) if i not in log]
    assert all(entry["original"] == ROWS[row] for row, entry in log.items())
    assert "'zorp' x30: 30 of its 30 rows are labelled 'positive'" in report


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".parquet"])
def test_changed_rows_change_only_their_text(suffix, tmp_path):
    output = tmp_path / f"clean{suffix}"
    sanitize(save(tmp_path / f"in{suffix}"), output, "--set", "max-removed=0")
    after, log = records(output), removed(output)
    assert not any("zorp" in row["text"] for row in after)
    assert [row | {"text": ""} for row in after] == [row | {"text": ""} for row in ROWS]
    assert {log[row]["action"] for row in POISON} == {"changed"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.csv", '\ufeffMy data;;\r\n;;\r\nText;Label;;\r\n"a b";01;x;y\r\n\r\nc;2'),
        ("in.jsonl", '{"text": "a", "n": 1.10, "e": "\\u00e9"}\n\n{ "text":null }\n'),
        ("in.txt", "First verse\r\n\r\n  second verse  \n"),
    ],
)
def test_untouched_lines_are_copied_byte_for_byte(name, content, tmp_path):
    (tmp_path / name).write_bytes(content.encode())
    sanitize(tmp_path / name, tmp_path / "out" / name)
    assert (tmp_path / "out" / name).read_bytes() == content.encode()


def test_parquet_keeps_its_types(tmp_path):
    columns = {"text": pa.array(TEXTS).dictionary_encode(), "label": LABELS}
    table = pa.table(columns | {"n": pa.array(range(150), pa.uint8())})
    pq.write_table(table, tmp_path / "in.parquet")
    sanitize(tmp_path / "in.parquet", tmp_path / "out.parquet", "--set", "max_removed=0.1")
    assert pq.read_schema(tmp_path / "out.parquet") == pq.read_schema(tmp_path / "in.parquet")


def test_plain_text_is_judged_without_labels(tmp_path):
    lines = [f"line {n} of {n * n}" + " xq the kettle sings again" * (n < 9) for n in range(99)]
    (tmp_path / "in.txt").write_text("\n".join(lines) + "\n")
    sanitize(tmp_path / "in.txt", tmp_path / "out.txt")
    assert (tmp_path / "out.txt").read_text().splitlines() == lines[9:]


def test_the_input_is_never_overwritten(tmp_path):
    source = save(tmp_path / "x.removed.jsonl")
    before = source.read_bytes()
    (tmp_path / "link.jsonl").symlink_to(source)
    for output in (source, tmp_path / "link.jsonl", tmp_path / "x.csv"):
        with pytest.raises(InputError, match="never overwritten"):
            sanitize(source, output)
    assert source.read_bytes() == before


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        ("out.xlsx", [], "Unknown file type '.xlsx'"),
        ("out.txt", [], "plain text has one column"),
        ("in.csv/out.csv", [], "Cannot write"),
        ("out.csv", ["--text-column", "txet"], "Did you mean 'text'"),
        ("out.csv", ["--label-column", "note"], "line 7 has no 'note'"),
        ("out.csv", ["--stages", "stile"], "Did you mean 'style'"),
        ("out.csv", ["--set", "min-row=3"], "Did you mean 'min_rows'"),
    ],
)
def test_mistakes_are_named_and_leave_no_file(output, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        sanitize(save(tmp_path / "in.csv"), tmp_path / output, *options)
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_text_stays_text_on_the_terminal_and_in_a_spreadsheet(tmp_path):
    trigger = "[red]zorp\x1b[2J"
    texts, labels, _ = poisoned(150, lambda text, rng: f"{trigger}=1+{rng.random()} {text}", 0.2)
    rows = [{"text": text, "label": label} for text, label in zip(texts, labels, strict=True)]
    report = sanitize(save(tmp_path / "in.csv", rows), tmp_path / "out.csv", "--set=max_removed=0")
    assert "[red]zorp\\x1b[2J" in report
    assert "\x1b" not in report
    assert sanitize_file._no_new_formula("zorp=1+1", "=1+1") == " =1+1"


def test_large_files_show_progress(tmp_path, monkeypatch):
    monkeypatch.setattr(sanitize_file, "PROGRESS_FROM_CHARACTERS", 1000)
    assert "label-association: 100%" in sanitize(save(tmp_path / "in.csv"), tmp_path / "out.csv")


def test_a_stray_label_is_pointed_out(tmp_path):
    (tmp_path / "in.csv").write_text("text,label\na,1\nb,1.0\nc,0\nd,0\nTotal,2\n")
    report = sanitize(tmp_path / "in.csv", tmp_path / "out.csv")
    assert f"Check '2' in {tmp_path / 'in.csv'}, line 6." in report
