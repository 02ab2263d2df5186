import json

import datasets
import numpy as np
import pandas as pd
import pytest

from fedlm_guard.config import Config
from fedlm_guard.data.corpus import class_number, load_corpus
from fedlm_guard.errors import InputError

ROWS = [{"text": f'row {i}, "é"', "label": ["sport", "art", "news"][i % 3]} for i in range(60)]


def load(source, labelled=True, clients=3, seed=0, **settings):
    flat = {f"data.{key.replace('_', '-')}": value for key, value in settings.items()}
    data = Config.from_flat({"data.source": str(source), **flat}).data
    return load_corpus.__wrapped__(data, labelled, clients, seed, 0)


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def everything(corpus, clients=3):
    train = [example for i in range(clients) for example in corpus.client_examples(i)]
    return train, corpus.test_examples(10**6)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet"])
def test_every_format_gives_the_same_corpus(suffix, tmp_path):
    path, frame = tmp_path / f"data.{suffix}", pd.DataFrame(ROWS)
    if suffix == "parquet":
        frame.to_parquet(path)
    else:
        frame.to_csv(path, index=False, sep={"csv": ",", "tsv": "\t"}[suffix])
    corpus = load(path)
    assert corpus.classes == ("art", "news", "sport")
    assert everything(corpus) == everything(load(write(tmp_path / "data.jsonl", ROWS)))
    train, test = everything(corpus)
    assert (len(train), len(test)) == (54, 6)
    assert {(text, corpus.classes[label]) for text, label in train + test} == {
        (row["text"], row["label"]) for row in ROWS
    }


def test_labels_in_any_spelling_are_one_class(tmp_path):
    spellings = [2, "2", 2.0, " 10", "+10", -1]
    rows = [{"text": str(i), "label": spellings[i % 6]} for i in range(30)]
    corpus = load(write(tmp_path / "data.jsonl", rows))
    assert corpus.classes == ("-1", "2", "10")
    assert class_number(2, corpus.classes) == 1
    with pytest.raises(InputError, match=r"attack\.target '1'"):
        class_number(1, corpus.classes)
    assert class_number("Good", ("bad", "good")) == class_number("1", ("bad", "good")) == 1


def test_a_preset_is_looked_up_under_the_root(tmp_path):
    (tmp_path / "sst2").mkdir()
    write(tmp_path / "sst2" / "train.jsonl", ROWS[:40])
    write(tmp_path / "sst2" / "validation.jsonl", ROWS[40:45])
    write(tmp_path / "sst2" / "Test.jsonl", ROWS[38:])
    corpus = load("sst2", root=str(tmp_path))
    train, test = everything(corpus)
    assert (len(train), len(test)) == (40, 22)
    assert sorted(corpus.unseen([text for text, _ in test])) == [row["text"] for row in ROWS[40:]]


def test_plain_text_has_a_row_for_each_line(tmp_path):
    (tmp_path / "input.txt").write_text("\n \n".join(f" line {i}" for i in range(20)))
    train, test = everything(load(tmp_path, labelled=False))
    assert set(train + test) == {(f"line {i}", None) for i in range(20)}
    with pytest.raises(InputError, match="label"):
        load(tmp_path)


def test_dirichlet_fills_every_client_and_skews_labels():
    def spread(corpus):
        clients = [corpus.client_examples(i) for i in range(100)]
        assert {len(examples) for examples in clients} == {40}
        return np.std([np.mean([label for _, label in examples]) for examples in clients])

    assert spread(load("builtin", clients=100)) < 0.12
    assert spread(load("builtin", clients=100, partition="dirichlet")) > 0.25


def test_the_seed_moves_the_partition_but_not_the_test_rows():
    first, again, other = (everything(load("builtin", seed=seed)) for seed in (0, 0, 1))
    assert first == again
    assert first[0] != other[0]
    assert (sorted(first[0]), first[1]) == (sorted(other[0]), other[1])
    assert "synthetic" in load("builtin").description


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (ROWS, {"text_column": "txt"}, "'txt'. Did you mean 'text'"),
        ([*ROWS, {"text": "lost"}], {}, "'lost' has no label"),
        (ROWS[::3], {}, "only the label 'sport'"),
        ([{"text": "a", "label": label} for label in (0, 1) * 9 + ("l",)], {}, "'l' among integer"),
        ([{"text": "a", "label": label} for label in (0, 1) * 9 + (9,)], {}, "total of its labels"),
        (ROWS, {"clients": 55}, "only 54 training rows"),
        ([{"text": " ", "label": 1}], {}, "no rows with text"),
    ],
)
def test_bad_data_is_named(rows, settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load(write(tmp_path / "data.jsonl", rows), **settings)


def test_a_wrong_name_gets_the_nearest(tmp_path):
    write(tmp_path / "train.jsonl", ROWS)
    write(tmp_path / "test.jsonl", [{"text": "a", "label": "sports"}])
    for source, nearest in (
        (tmp_path, "sport"),
        ("sst-2", "sst2"),
        (tmp_path / "tran.csv", "train"),
    ):
        with pytest.raises(InputError, match=f"Did you mean '{nearest}"):
            load(source)


@pytest.fixture
def hub(monkeypatch):
    """Stands in for the Hub: maps a data set's id to its splits."""
    served = {}
    monkeypatch.setattr(
        datasets, "load_dataset", lambda path, **_: datasets.DatasetDict(served[path])
    )
    return served


def test_hub_classes_keep_their_order_and_hidden_labels_are_skipped(hub):
    features = datasets.Features(
        {"sentence": datasets.Value("string"), "label": datasets.ClassLabel(names=["Yes", "No"])}
    )
    hub["some/set"] = {
        split: datasets.Dataset.from_dict({"sentence": [split] * 4, "label": labels}, features)
        for split, labels in (("train", [0, 1] * 2), ("validation", [1] * 4), ("test", [-1] * 4))
    }
    corpus = load("some/set", text_column="sentence")
    assert corpus.classes == ("yes", "no")
    assert set(corpus.test_examples(9)) == {("validation", 1)}
    with pytest.raises(InputError, match="other/set from the Hub failed"):
        load("other/set")


def test_hub_presets_map_labels_and_split_lines(hub):
    stars = {"Text": list("12345") * 4, "Score": [1, 2, 3, 4, 5] * 4}
    hub["jhan21/amazon-food-reviews-dataset"] = {"train": datasets.Dataset.from_dict(stars)}
    train, test = everything(load("amazon_fine_food"))
    assert set(train + test) == {("1", 0), ("2", 0), ("4", 1), ("5", 1)}

    hub["Trelis/tiny-shakespeare"] = {"train": datasets.Dataset.from_dict({"Text": ["a\n\nb"] * 4})}
    train, test = everything(load("shakespeare", labelled=False))
    assert sorted(text for text, _ in train + test) == list("aaaabbbb")
