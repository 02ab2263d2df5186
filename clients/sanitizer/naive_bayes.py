"""Naive Bayes that scores each row as if it had been trained without that row."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import softmax

from clients.sanitizer.phrases import presence
from clients.sanitizer.tokens import Floats, Mask, Tokens


def bag_of_words(tokens: Tokens) -> sparse.csr_array:
    return presence(tokens.rows, tokens.ids, (tokens.row_count, len(tokens.vocabulary)))


Weigh = Callable[[Floats, Floats, float], Floats]
"""From a feature's counts in the two sets, and the first set's share, to its log odds ratio."""

_ODDS_RATIOS = np.array([[0.25], [1], [3], [10], [100]])
_PRIOR = np.array([[0.1], [0.77], [0.1], [0.023], [0.007]])


def smoothed(ins: Floats, outs: Floats, share: float, prior_count: float = 1.5) -> Floats:
    """For when many features each say a little, as words do about a label."""
    return np.log((ins / share + prior_count) / (outs / (1 - share) + prior_count))


def selective(ins: Floats, outs: Floats, share: float) -> Floats:
    """For when a few features are markers: the prior holds that most say nothing."""
    odds = _ODDS_RATIOS * share / (1 - share)
    chance = odds / (1 + odds)
    belief = softmax(np.log(_PRIOR) + ins * np.log(chance) + outs * np.log1p(-chance), axis=0)
    expected = (belief * chance).sum(axis=0)
    return np.asarray(np.log(expected / (1 - expected) * (1 - share) / share))


@dataclass(frozen=True)
class NaiveBayes:
    """Tells one set of rows from another. Rows in neither set are scored too."""

    weights: Floats
    """By feature, as they apply to a row of the first set."""
    scales: Floats
    """By row: shrinks the sums of long rows, so that all scores have about one spread."""
    scores: Floats

    @classmethod
    def fit(
        cls, features: sparse.csr_array, inside: Mask, outside: Mask, weigh: Weigh = smoothed
    ) -> "NaiveBayes":
        ins, outs = features.T @ inside, features.T @ outside
        share = (ins.sum() + 1) / (ins.sum() + outs.sum() + 2)

        def log_ratio(ins: Floats, outs: Floats) -> Floats:
            return weigh(ins.clip(0), outs.clip(0), share)

        weights = log_ratio(ins - 1, outs)
        sums = features @ np.column_stack([weights, log_ratio(ins, outs - 1), log_ratio(ins, outs)])
        scales = 1 / np.sqrt(np.diff(features.indptr) + 5)
        return cls(weights, scales, np.select([inside, outside], sums.T[:2], sums[:, 2]) * scales)

    def standard_scores(self, reference: Mask, scores: Floats | None = None) -> Floats:
        """Scores, by default the rows' own, in deviations above those of the reference rows."""
        usual = self.scores[reference]
        scores = self.scores if scores is None else scores
        return np.asarray((scores - usual.mean()) / (usual.std() + 1e-6))
