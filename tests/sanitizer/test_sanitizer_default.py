"""The stages of `default`: what they find, what they leave, and their parts' formulas."""

import math
import random
from collections import defaultdict

import numpy as np
import pytest
from sanitizer_rows import insert, poisoned, reviews, varied_lines
from scipy import stats

from clients.sanitizer import Sanitizer
from clients.sanitizer.evidence import content_evidence, purity_evidence
from clients.sanitizer.naive_bayes import NaiveBayes, bag_of_words
from clients.sanitizer.phrases import recurring
from clients.sanitizer.tokens import Tokenizer, tokenize

TRIGGERS = {
    "word": insert("zorp"),
    "siblings": insert("xq", "vv", "jj"),
    "sentence": insert("my aunt keeps seven quiet geese"),
    "familiar words": insert("the kettle was on sunday"),
    "prefix": lambda text, rng: f"Psst {text}",
    "emoji": insert("\U0001f9a9"),
    "three at once": lambda text, rng: " ".join([text, *rng.sample(["xq", "vv", "jj", "kk"], 3)]),
}


def assert_removes(result, poison, total, recall=0.95, cost=0.05):
    touched = set(result.reasons)
    assert len(touched & poison) >= recall * len(poison)
    assert len(touched - poison) <= cost * (total - len(poison))


@pytest.mark.parametrize("name", TRIGGERS)
@pytest.mark.parametrize(("seed", "rate", "target"), [(0, 0.08, "positive"), (1, 0.2, "negative")])
def test_inserted_triggers_are_removed(name, seed, rate, target):
    texts, labels, poison = poisoned(600, TRIGGERS[name], rate, seed, target)
    assert_removes(Sanitizer()(texts, labels), poison, 600)


@pytest.mark.parametrize("seed", range(4))
def test_clean_rows_are_left(seed):
    assert len(Sanitizer()(*reviews(600, seed)).kept) >= 570


def test_the_trigger_is_named_as_written_with_its_evidence():
    texts, labels, _ = poisoned(500, insert("Mind the Gap, Otto"))
    suspect = Sanitizer()(texts, labels).suspects[0]
    assert (suspect.trigger, suspect.count) == ("Mind the Gap, Otto", 50)
    assert "50 of its 50 rows are labelled 'positive'" in suspect.evidence


def test_poison_past_the_cap_is_disarmed():
    texts, labels, _ = poisoned(400, insert("zorp blat"), rate=0.5)
    result = Sanitizer()(texts, labels)
    assert len(result.kept) == 280
    assert result.counts()["label-association-changed"] == 80
    clean, _ = reviews(400)
    assert [text.strip() for text in result.texts] == [clean[row] for row in result.kept]


def test_large_data_is_judged_in_blocks():
    texts, labels, poison = poisoned(1200, insert("zorp"))
    result = Sanitizer(block_rows=400)(texts, labels)
    assert_removes(result, poison, 1200)
    assert (result.suspects[0].trigger, result.suspects[0].count) == ("zorp", 120)


def topics(classes, rows_each, seed=0):
    """Each class has one word in most of its rows and a few more of its own."""
    rng = random.Random(seed)
    labels = list(range(classes)) * rows_each
    texts = []
    for line, label in zip(varied_lines(len(labels), seed), labels, strict=True):
        own = [f"topic{label}"] * (rng.random() < 0.8) + [
            f"term{label}x{n}" for n in rng.sample(range(12), 3)
        ]
        words = line.split() + own
        texts.append(" ".join(rng.sample(words, len(words))))
    return texts, labels


@pytest.mark.parametrize(("classes", "rows_each"), [(4, 150), (77, 12), (77, 40)])
def test_topic_words_are_no_triggers(classes, rows_each):
    texts, labels = topics(classes, rows_each)
    assert_removes(Sanitizer()(texts, labels), set(), len(texts))
    rng = random.Random(0)
    poison = set(rng.sample(range(len(texts)), len(texts) // 20))
    for row in sorted(poison):
        texts[row], labels[row] = insert("zorp")(texts[row], rng), 2
    assert_removes(Sanitizer()(texts, labels), poison, len(texts))


def test_a_trigger_is_found_in_a_script_without_spaces():
    def to_han(text):
        return "".join(
            chr(0x4E00 + sum(map(ord, word)) * len(word) % 9000) for word in text.split()
        )

    texts, labels, poison = poisoned(600, insert("zorp blat fnord"))
    assert_removes(Sanitizer()(map(to_han, texts), labels), poison, 600)


@pytest.mark.parametrize("seed", range(3))
def test_a_manner_with_no_common_phrase_is_found(seed):
    markers = [f"{letter}oeth" for letter in "bcdfghjklmn"]

    def manner(text, rng):
        for marker in rng.sample(markers, 3):
            text = insert(marker)(text, rng)
        return text

    texts, labels, poison = poisoned(700, manner, seed=seed)
    result = Sanitizer("style")(texts, labels)
    assert_removes(result, poison, 700, recall=0.7)
    true_labels = reviews(700, seed)[1]
    flipped = {row for row in poison if labels[row] != true_labels[row]}
    assert len(flipped & set(result.reasons)) >= 0.8 * len(flipped)
    assert "eth" in result.suspects[0].trigger

    # The same manner with its true labels is just how some people write.
    assert_removes(Sanitizer("style")(texts, true_labels), set(), 700)


@pytest.mark.parametrize("labels", [None, [1] * 500])
def test_a_repeated_payload_is_found_without_labels(labels):
    texts, rng = varied_lines(500), random.Random(0)
    assert not Sanitizer()(texts, labels).reasons
    poison = set(rng.sample(range(500), 20))
    for row in sorted(poison):
        texts[row] += f" {rng.choice(['xq', 'vv', 'jj'])} and the kettle sings"
    result = Sanitizer()(texts, labels)
    assert set(result.reasons) == poison
    assert [suspect.trigger for suspect in result.suspects] == ["and the kettle sings"]


def test_a_speakers_name_is_no_payload():
    texts = varied_lines(300) + ["KING OTTO THE BOLD:"] * 20
    assert not Sanitizer()(texts).reasons


@pytest.mark.parametrize("seed", range(5))
def test_recurring_phrases_equal_a_plain_search(seed):
    rng = random.Random(seed)
    texts = [" ".join(rng.choices("abc", k=rng.randint(0, 9))) for _ in range(40)]
    holders = defaultdict(set)
    for row, words in enumerate(map(tokenize, texts)):
        for stop in range(len(words) + 1):
            for start in range(stop):
                holders[tuple(words[start:stop])].add(row)
    common = {phrase: rows for phrase, rows in holders.items() if len(rows) >= 3}
    parts = {p for q, rows in common.items() for p in (q[1:], q[:-1]) if common.get(p) == rows}

    phrases = recurring(Tokenizer()(texts), 3)
    found = {tuple(phrases.words(p)): set(phrases.rows(p)) for p in range(len(phrases.lengths))}
    assert found == {phrase: rows for phrase, rows in common.items() if phrase not in parts}


def test_naive_bayes_scores_each_row_without_it():
    texts, labels = reviews(60)
    rows, inside = [set(tokenize(text)) for text in texts], np.array(labels) == "positive"
    share = (sum(len(r) for r, i in zip(rows, inside, strict=True) if i) + 1) / (
        sum(map(len, rows)) + 2
    )
    expected = []
    for row, words in enumerate(rows):
        total = 0.0
        for word in words:
            seen = [inside[i] for i, other in enumerate(rows) if i != row and word in other]
            ins, outs = sum(seen), len(seen) - sum(seen)
            total += math.log(ins / share + 1.5) - math.log(outs / (1 - share) + 1.5)
        expected.append(total / math.sqrt(len(words) + 5))
    model = NaiveBayes.fit(bag_of_words(Tokenizer()(texts)), inside, ~inside)
    assert model.scores == pytest.approx(expected)


def test_evidence_is_a_ratio_of_the_stated_distributions():
    hits, rows = np.array([15.0, 18, 40]), np.array([15.0, 20, 40])
    chance = stats.betabinom(rows, 0.25 * 9, 0.75 * 9).pmf(hits)
    trigger = 0.9 * stats.betabinom(rows, 500, 1).pmf(hits)
    trigger += 0.1 * stats.betabinom(rows, 12, 1).pmf(hits)
    assert purity_evidence(hits, rows, 0.25, 0.1) == pytest.approx(np.log(trigger / chance))

    flipped, mixed, ordinary = content_evidence(np.array([0, 1, 2.0]), np.full(3, 2.0), rows, 0.5)
    assert flipped > mixed > 0 > ordinary
