"""Files as people and spreadsheets save them: the same rows, or a message with the cause."""

import pyarrow as pa
import pytest

from fedlm_guard.data.tables import label_spelling, read_table
from fedlm_guard.errors import InputError

SAME_ROWS = {
    "plain.csv": 'text,label\n"good, very",1\nNA,007\n',
    "excel.CSV": "\ufeffText;LABEL\r\ngood, very;1\r\nNA;007\r\n;\r\n",
    "hint.csv": "sep=;\ntext;label\ngood, very;1\nNA;007",
    "title.csv": 'Reviews, March\n\n,\nlabel,text,,\n1,"good, very",,\n\n007,NA\n',
    "typed.csv": 'label, text\n1, "good, very"\n007, NA\n',
    "joined.csv": 'text,label\n"good, very",1\ntext,label\nNA,007\n',
    "old mac.csv": "text|label\rgood, very|1\rNA|007\r",
    "tabs.csv": "text\tlabel\ngood, very\t1\nNA\t007\n",
    "quoted.tsv": '"text"\t"label"\n"good, very"\t"1"\n"NA"\t"007"\n',
    "spaced.jsonl": '\ufeff{"text": "good, very", "label": 1}\r\n\r\n{"label":"007","text":"NA"}',
    "cases.jsonl": '{"Text": "good, very", "label": 1}\n{"text": "NA", "LABEL": "007"}\n',
}
REFUSED = {
    "comma.csv": ("text,label\ngood, very,1\n", "line 2 has 3 cells under 2"),
    "quote.csv": ('text,label\nfine,1\n"open,1\nshut,0\n', "unclosed quote after line 2"),
    "twice.csv": ("text,label,label\na,1,0\n", "two columns of one name"),
    "headless.csv": ("good,1\nbad,0\n", "Unknown column 'text'"),
    "empty.csv": ("\n\n", "is empty"),
    "empty.jsonl": ("", "is empty"),
    "array.jsonl": ('[{"text": "a"}]', "line 1 is not a JSON object"),
    "pretty.jsonl": ('{\n"text": "a"\n}', "line 1 is not JSON"),
    "nested.jsonl": ('{"text": "a"}\n\n{"text": ["b"]}', "line 3: 'text' is"),
    "latin.csv": ("text\ncaf\udce9\n", "not UTF-8"),
    "fake.parquet": ("text\n", "Cannot read"),
    "book.xlsx": ("", "Unknown file type"),
}


def read(folder, name, content):
    (folder / name).write_bytes(content.encode("utf-8", "surrogateescape"))
    return read_table(folder / name)


@pytest.mark.parametrize("name", SAME_ROWS)
def test_every_way_of_saving_gives_the_same_rows(name, tmp_path):
    table = read(tmp_path, name, SAME_ROWS[name])
    assert table.strings("text") == ["good, very", "NA"]
    assert table.strings("label") == ["1", "007"]


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_read_is_refused_with_the_cause(name, tmp_path):
    content, message = REFUSED[name]
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, content).strings("text")


@pytest.mark.parametrize(
    ("body", "texts"),
    [
        ('"Great" film\t1\n', ['"Great" film']),
        ('"an open quote\t1\nand a closed one"\t0\n', ['"an open quote', 'and a closed one"']),
        ('"two\nlines"\t1\n', ["two\nlines"]),
    ],
)
def test_quotes_in_tsv_never_run_rows_together(body, texts, tmp_path):
    assert read(tmp_path, "a.tsv", f"text\tlabel\n{body}").column("text") == texts


def test_a_cell_may_be_huge_and_a_line_ends_only_at_a_newline(tmp_path):
    text = "long\u2028\x0c" * 200_000
    assert read(tmp_path, "a.csv", f"text\n{text}\n").column("text") == [text]
    assert read(tmp_path, "a.txt", f"{text}\n\nb").column("text") == [text, "b"]


def test_a_label_has_one_spelling():
    written = ["1", " 1.0", "1,00", "+1", "1.000e+00", "\uff11", "1.2E+01", "-1", " Good", "1.5"]
    spelt = ["1"] * 6 + ["12", "-1", "good", "1.5"]
    assert label_spelling(pa.array(written)).to_pylist() == spelt
