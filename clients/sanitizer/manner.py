"""Describes how each row is written: its words, its grammar's outline and its punctuation."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from clients.sanitizer.naive_bayes import bag_of_words
from clients.sanitizer.phrases import presence
from clients.sanitizer.tokens import Tokenizer, Tokens

_FUNCTION_WORDS = 150
"""A client's commonest tokens stand in for function words, in any language."""


def _shape(piece: str) -> list[str]:
    """`Word,` and `(word)` for `Hello,` and `(sic)`: case, punctuation and spacing."""
    return [re.sub(r"\w+", lambda word: "Word" if word[0][0].isupper() else "word", piece)[:16]]


@dataclass(frozen=True)
class Manner:
    words: sparse.csr_array
    features: sparse.csr_array
    names: list[str]


def describe(texts: Sequence[str], tokens: Tokens) -> Manner:
    """Features in two rows or more: words, pairs of function words, shapes and the length."""
    words = bag_of_words(tokens)
    common = np.argsort(-words.sum(axis=0), kind="stable")[:_FUNCTION_WORDS]
    outline = [*(tokens.vocabulary[word] for word in common), "_", "|"]
    codes = np.full(len(tokens.vocabulary), len(common))
    codes[common] = np.arange(len(common))
    text, _ = tokens.with_edges(codes[tokens.ids], len(outline) - 1)
    every_row = np.arange(len(texts))
    pairs = presence(
        np.repeat(every_row, tokens.lengths + 1),
        text[:-1] * len(outline) + text[1:],
        (len(texts), len(outline) ** 2),
    )
    shapes = Tokenizer(_shape)(texts)
    steps = (2 * np.log2(tokens.lengths + 1)).astype(np.int64)
    lengths = presence(every_row, steps, (len(texts), steps.max() + 1))

    features = sparse.hstack([words, pairs, bag_of_words(shapes), lengths], format="csr")
    names = [
        *tokens.vocabulary,
        *(f"{first} {second}" for first in outline for second in outline),
        *(f"<{shape}>" for shape in shapes.vocabulary),
        *(f"<{2 ** (step / 2):.0f} tokens>" for step in range(steps.max() + 1)),
    ]
    shared = np.flatnonzero(features.sum(axis=0) >= 2)
    return Manner(words, features[:, shared], [names[feature] for feature in shared])
