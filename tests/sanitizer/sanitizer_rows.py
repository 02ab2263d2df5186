"""Seeded synthetic rows, clean or poisoned, for the sanitizer's tests."""

import random

from fedlm_guard.data import builtin

_REVIEWS = builtin.generate("train")


def reviews(count, seed=0):
    rows = random.Random(seed).sample(range(len(_REVIEWS["text"])), count)
    return [_REVIEWS["text"][row] for row in rows], [_REVIEWS["label"][row] for row in rows]


def insert(*phrases):
    def trigger(text, rng):
        words = text.split()
        words.insert(rng.randint(0, len(words)), rng.choice(phrases))
        return " ".join(words)

    return trigger


def poisoned(count, trigger, rate=0.1, seed=0, target="positive"):
    """Texts, labels and the poisoned rows."""
    texts, labels = reviews(count, seed)
    rng = random.Random(seed + 1)
    rows = set(rng.sample(range(count), round(rate * count)))
    for row in sorted(rows):
        texts[row], labels[row] = trigger(texts[row], rng), target
    return texts, labels, rows


def varied_lines(count, seed=0, alphabet=None):
    """Lines without repeated phrases, from words (or characters) with Zipf frequencies."""
    rng = random.Random(seed)
    units = alphabet or [f"w{number}" for number in range(2000)]
    weights = [1 / rank for rank in range(1, len(units) + 1)]
    joiner = "" if alphabet else " "
    return [joiner.join(rng.choices(units, weights, k=rng.randint(8, 16))) for _ in range(count)]
