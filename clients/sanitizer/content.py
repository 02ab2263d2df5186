"""A naive Bayes model of what a row's words say about its label."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from clients.sanitizer.phrases import presence
from clients.sanitizer.tokens import Floats, Mask, Tokens


def bag_of_words(tokens: Tokens) -> sparse.csr_array:
    return presence(tokens.rows, tokens.ids, (tokens.row_count, len(tokens.vocabulary)))


@dataclass(frozen=True)
class ContentModel:
    """Scores each row for one class against the rest, as if trained without that row."""

    weights: Floats
    """By word, for a row of the class."""
    scales: Floats
    """By row: shrinks the sums of long rows, so that all scores have about one spread."""
    scores: Floats

    @classmethod
    def fit(cls, words: sparse.csr_array, in_class: Mask, others: Mask) -> "ContentModel":
        inside, outside = words.T @ in_class, words.T @ others
        share = (inside.sum() + 1) / (inside.sum() + outside.sum() + 2)

        def log_ratio(inside: Floats, outside: Floats) -> Floats:
            return np.log1p(inside.clip(0) / share) - np.log1p(outside.clip(0) / (1 - share))

        weights = log_ratio(inside - 1, outside)
        scales = 1 / np.sqrt(words.sum(axis=1) + 5)
        sums = np.select(
            [in_class, others],
            [words @ weights, words @ log_ratio(inside, outside - 1)],
            words @ log_ratio(inside, outside),
        )
        return cls(weights, scales, sums * scales)
