"""What holds for every stage and any input: the cap, the reasons, the seed and the cache."""

import random
import subprocess
import sys

import numpy as np
import pytest
from sanitizer_rows import insert, poisoned, reviews, varied_lines

from clients.sanitizer import STAGES, Sanitizer, label_association

EVERY_STAGE = ",".join(reversed([name for name in STAGES if name not in ("none", "default")]))
ODD_DATA = {
    "no rows": ([], []),
    "empty texts": ([""] * 300, [0, 1] * 150),
    "only spaces and marks": ([" ", "\n", "...", "?!"] * 75, [0, 1] * 150),
    "three rows": (["good film", "bad film", ""], [1, 0, 1]),
    "one class": (reviews(300)[0], [1] * 300),
    "a class for each row": (reviews(300)[0], list(range(300))),
    "identical rows": (["the very same words, again and again"] * 300, [0, 1] * 150),
    "a text for each class": (["yes it is so", "no not at all"] * 150, [0, 1] * 150),
    "emoji": (["\U0001f600\U0001f44d\U0001f3fd", "\U0001f620 \u2764\ufe0f"] * 150, [0, 1, 1] * 100),
    "Chinese": (varied_lines(300, alphabet=[chr(0x4E00 + n) for n in range(99)]), [0, 1] * 150),
    "broken Unicode": (["\ud83d half \x00 \u0130 \ufdfa", "b \u200b c"] * 150, [0, 1] * 150),
}
HUGE_ROWS = {
    "words": "so very long " * 80_000,
    "one word": "x" * 10**6,
    "marks": "alpha-beta" * 100_000,
}


def assert_consistent(result, texts, labels, cap=0.3):
    dropped = {row for row, why in result.reasons.items() if why.action == "dropped"}
    assert result.kept == [row for row in range(len(texts)) if row not in dropped]
    assert len(dropped) <= cap * len(texts) + 1e-9
    assert result.labels == [labels[row] for row in result.kept]
    for row, text in zip(result.kept, result.texts, strict=True):
        assert (text != texts[row]) == (row in result.reasons)
    assert sum(result.counts().values()) == len(result.reasons)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("language", ["en", "any"])
@pytest.mark.parametrize("name", ODD_DATA)
def test_odd_data_neither_crashes_nor_breaks_the_cap(name, language):
    texts, labels = ODD_DATA[name]
    for stages in ("default", EVERY_STAGE):
        assert_consistent(Sanitizer(stages, language=language)(texts, labels), texts, labels)


@pytest.mark.parametrize("name", HUGE_ROWS)
def test_a_row_of_a_megabyte(name):
    texts, labels = reviews(250)
    texts[5] = HUGE_ROWS[name]
    assert_consistent(Sanitizer(EVERY_STAGE)(texts, labels), texts, labels)


@pytest.mark.parametrize("seed", range(12))
def test_any_stages_in_any_order_keep_the_contract(seed):
    rng = random.Random(seed)
    trigger = insert("zorp", "a b c d e")
    texts, labels, _ = poisoned(rng.randint(1, 400), trigger, rng.random(), seed)
    stages, cap = ",".join(rng.sample(list(STAGES), 3)), rng.choice([0, 0.05, 0.3, 1])
    result = Sanitizer(stages, max_removed=cap, block_rows=250)(texts, labels)
    assert_consistent(result, texts, labels, cap)


def test_the_seed_fixes_the_result():
    texts, labels = reviews(200)
    first, again, other = (Sanitizer("triple-phase", seed=s)(texts, labels) for s in (1, 1, 2))
    assert first == again
    assert first.texts != other.texts


def test_labels_may_be_arrays_or_missing():
    texts, labels, _ = poisoned(300, insert("zorp"))
    numbers = np.array([label == "positive" for label in labels], dtype=int)
    assert Sanitizer()(texts, numbers).kept == Sanitizer()(texts, labels).kept
    assert Sanitizer()(texts).labels is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"stages": "readability,ngram"}, "'ngram'. Did you mean 'n-gram'"),
        ({"stages": ""}, "Unknown sanitizer stage"),
        ({"max_remove": 0.1}, "'max_remove'. Did you mean 'max_removed'"),
        ({"max-removed": 30}, "max_removed = 30: input should be less than or equal to 1"),
        ({"min_rows": "many"}, "min_rows = 'many'"),
        ({"language": "klingon"}, "'any'"),
        ({"seed": -1}, "seed"),
    ],
)
def test_wrong_settings_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        Sanitizer(**arguments)


def test_wrong_rows_are_named():
    with pytest.raises(TypeError, match=r"texts\[1\] is None"):
        Sanitizer()(["a", None])
    with pytest.raises(TypeError, match="not one string"):
        Sanitizer()("a text")
    with pytest.raises(ValueError, match="2 texts but 1 labels"):
        Sanitizer()(["a", "b"], [0])


def test_the_cache_spares_a_second_run_and_only_that(tmp_path, monkeypatch):
    texts, labels, _ = poisoned(200, insert("zorp"), rate=0.4)
    runs, run = [], label_association.run
    monkeypatch.setattr(label_association, "run", lambda job: runs.append(1) or run(job))
    first = Sanitizer(cache_dir=tmp_path)(texts, labels)
    assert Sanitizer(cache_dir=tmp_path)(texts, labels) == first
    assert len(runs) == 1

    (entry,) = tmp_path.iterdir()
    entry.write_text(entry.read_text()[:50])
    assert Sanitizer(cache_dir=tmp_path)(texts, labels) == first
    Sanitizer(cache_dir=tmp_path, seed=1)(texts, labels)
    Sanitizer(cache_dir=tmp_path, min_rows=6)(texts, labels)
    Sanitizer(cache_dir=tmp_path)(texts, labels[::-1])
    Sanitizer(cache_dir=tmp_path)([texts[0] + "!", *texts[1:]], labels)
    assert len(runs) == 6


def test_a_cache_that_cannot_be_written_only_warns(tmp_path, caplog):
    (tmp_path / "file").touch()
    assert Sanitizer(cache_dir=tmp_path / "file")(["a", "b"]).kept == [0, 1]
    assert "cannot write its cache" in caplog.text


def test_building_a_sanitizer_loads_no_heavy_library():
    code = (
        "import sys; from clients.sanitizer import Sanitizer; Sanitizer('triple-phase');"
        "print({'numpy', 'scipy', 'sklearn', 'nltk', 'textstat', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
