"""A source's rows, checked, split and shared out among the clients."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset
from flwr_datasets.partitioner import IidPartitioner, InnerDirichletPartitioner, Partitioner

from clients.names import unknown
from clients.seeds import stream
from clients.task import Example
from fedlm_guard.config import DataSection
from fedlm_guard.data.sources import Split, read_source
from fedlm_guard.data.tables import label_spelling
from fedlm_guard.errors import InputError

NO_SOURCE = "none"
NO_ROWS = pa.table({"text": pa.array([], pa.string())})
HELD_OUT_SHARE = 0.1  # of a source that has no test split
STRAY_SHARE = 0.1  # Among integer labels, rarer words are mistakes such as "n/a", not classes.


@dataclass(frozen=True)
class Corpus:
    description: str
    classes: tuple[str, ...]
    train: pa.Table
    test: pa.Table
    partitioner: Partitioner | None = None  # over the row numbers of `train`; None: one client

    def client_examples(self, client_id: int) -> list[Example]:
        if self.partitioner is None:
            return _examples(self.train)
        return _examples(self.train.take(self.partitioner.load_partition(client_id)[:]["row"]))

    def test_examples(self, most: int) -> list[Example]:
        return _examples(self.test.slice(0, most))

    def unseen(self, texts: Sequence[str]) -> list[str]:
        """The distinct texts that stand in no training row."""
        candidates = pa.array(list(dict.fromkeys(texts)), pa.string())
        training = self.train["text"]
        seen = set(training.filter(pc.is_in(training, candidates)).to_pylist())
        return [text for text in candidates.to_pylist() if text not in seen]


@lru_cache(maxsize=1)
def load_corpus(data: DataSection, labelled: bool, clients: int, seed: int, run_id: int) -> Corpus:
    """Cached for a worker's later clients; `run_id` makes a new run read the files again."""
    if data.source == NO_SOURCE:
        raise InputError(f"data.source = {NO_SOURCE!r} is for a server whose nodes have the data.")
    description, classes, tables = _read(data, labelled)
    train, test = tables[0], _shuffled(tables[-1])
    if len(tables) == 1:
        held_out = max(1, round(HELD_OUT_SHARE * test.num_rows))
        train, test = test.slice(held_out), test.slice(0, held_out)
    if train.num_rows < clients:
        raise InputError(
            f"federation.clients = {clients}, but {description} has only {train.num_rows} "
            "training rows."
        )
    partitioner = _partition(train, data, clients, seed)
    return Corpus(description, classes, train, test, partitioner)


def load_test_rows(data: DataSection, labelled: bool) -> Corpus:
    """For a server whose nodes have the training rows. A single file is all test rows."""
    if data.source != NO_SOURCE:
        description, classes, tables = _read(data, labelled)
        return Corpus(description, classes, NO_ROWS, _shuffled(tables[-1]))
    if labelled and len(data.class_names) < 2:
        raise InputError(f"With data.source = {NO_SOURCE!r}, list the labels in data.classes.")
    return Corpus("no test rows", _spelt(data.class_names) if labelled else (), NO_ROWS, NO_ROWS)


def load_own_rows(data: DataSection, labelled: bool, classes: tuple[str, ...]) -> Corpus:
    """For a node, which trains on all its rows, and may hold a single class."""
    split = _cleaned(read_source(data, labelled=labelled).train, labelled)
    rows = _numbered(split, classes) if labelled else split.rows
    if data.rows_per_client:
        rows = _shuffled(rows).slice(0, data.rows_per_client)
    return Corpus(split.origin, classes, rows, NO_ROWS)


def _read(data: DataSection, labelled: bool) -> tuple[str, tuple[str, ...], list[pa.Table]]:
    source = read_source(data, labelled=labelled)
    splits = [_cleaned(split, labelled) for split in (source.train, source.test) if split]
    if not labelled:
        return source.description, (), [split.rows for split in splits]
    classes = _spelt(data.class_names) or _classes(splits[0], source.class_order)
    return source.description, classes, [_numbered(split, classes) for split in splits]


def _shuffled(rows: pa.Table) -> pa.Table:
    """Whatever the run's seed, so that seeds are compared on the same test rows."""
    return rows.take(stream(0, "test rows").permutation(rows.num_rows))


def _spelt(labels: Sequence[str]) -> tuple[str, ...]:
    return tuple(label_spelling(pa.array(labels, pa.string())).to_pylist())


def _examples(rows: pa.Table) -> list[Example]:
    return [Example(row["text"], row.get("label")) for row in rows.to_pylist()]


def _cleaned(split: Split, labelled: bool) -> Split:
    """Without rows that have no text, and with one spelling for each label."""
    texts = pc.utf8_trim_whitespace(split.rows["text"])
    rows = pa.table({"text": texts})
    if labelled:
        rows = rows.append_column("label", label_spelling(split.rows["label"].fill_null("")))
    rows = rows.filter(pc.not_equal(texts, ""))
    if not rows.num_rows:
        raise InputError(f"{split.origin} has no rows with text.")
    if labelled and (row := pc.index(rows["label"], "").as_py()) >= 0:
        raise InputError(
            f"{split.origin}: the row {rows['text'][row].as_py()[:60]!r} has no label."
        )
    return Split(split.origin, rows)


def _is_integer(label: str) -> bool:
    return re.fullmatch(r"-?[0-9]+", label) is not None


def _classes(train: Split, order: Sequence[str]) -> tuple[str, ...]:
    labels = train.rows["label"].unique().to_pylist()
    if len(labels) < 2:
        raise InputError(
            f"{train.origin} has only the label {labels[0]!r}; a classifier needs two."
        )
    if order:
        return _spelt(order)
    words = sorted(label for label in labels if not _is_integer(label))
    column = train.rows["label"]
    if words:
        if len(column.filter(pc.is_in(column, pa.array(words)))) < STRAY_SHARE * len(column):
            raise InputError(f"{train.origin} has the label {words[0]!r} among integer labels.")
        return tuple(sorted(labels))
    counts = [
        (int(entry["values"]), entry["counts"]) for entry in column.value_counts().to_pylist()
    ]
    last = int(column[-1].as_py())
    stands_once = sum(rows for label, rows in counts if label == last) == 1
    if len(labels) > 2 and stands_once and 2 * last == sum(label * rows for label, rows in counts):
        raise InputError(
            f"{train.origin} ends with a total of its labels, {last}. Delete that row."
        )
    return tuple(sorted(labels, key=int))


def _numbered(split: Split, classes: Sequence[str]) -> pa.Table:
    numbers = pc.index_in(split.rows["label"], pa.array(classes))
    if numbers.null_count:
        label = split.rows["label"].filter(pc.is_null(numbers))[0].as_py()
        raise InputError(f"{split.origin}: {unknown('label', label, classes)}")
    return split.rows.set_column(1, "label", numbers)


def class_number(target: int | str, classes: Sequence[str]) -> int:
    """The class that `attack.target` means: a label or, among named labels, a position."""
    label = label_spelling(pa.array([str(target)]))[0].as_py()
    if label in classes:
        return classes.index(label)
    if not all(map(_is_integer, classes)) and label in map(str, range(len(classes))):
        return int(label)
    raise InputError(unknown("attack.target", str(target), classes))


def _partition(train: pa.Table, data: DataSection, clients: int, seed: int) -> Partitioner:
    rows = stream(seed, "partition").permutation(train.num_rows)
    if data.rows_per_client:
        rows = rows[: data.rows_per_client * clients]
    partitioner: Partitioner
    if data.partition == "iid":
        partitioner = IidPartitioner(clients)
        partitioner.dataset = Dataset.from_dict({"row": rows})
        return partitioner
    if "label" not in train.column_names:
        raise InputError("data.partition = 'dirichlet' skews labels, and this task has none.")

    size = len(rows) // clients
    rows = rows[: size * clients]
    # The partitioner takes the labels to be 0 to k - 1, with none missing.
    _, labels = np.unique(train["label"].to_numpy()[rows], return_inverse=True)
    partitioner = InnerDirichletPartitioner([size] * clients, "label", data.alpha, seed=seed)
    partitioner.dataset = Dataset.from_dict({"row": rows, "label": labels})
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            partitioner.load_partition(0)
    except ValueError:  # A client whose only class has run out is left with no probabilities.
        raise InputError(f"data.alpha = {data.alpha} is too small to fill every client.") from None
    return partitioner
