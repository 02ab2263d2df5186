"""Finds phrases that fix a row's label whatever the rest of the row says.

A phrase's evidence is a sum of log odds, trigger against ordinary phrase:

- purity: its rows share one label more than this client's ordinary phrases do;
- content: the other words of those rows do not point to that label;
- placement: it sits between words that belong together;
- length: three or more words recur unchanged.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.special import betaln

from clients.sanitizer.content import ContentModel, bag_of_words
from clients.sanitizer.phrases import Phrases, recurring
from clients.sanitizer.placement import Placement
from clients.sanitizer.stage import Findings, Job, in_blocks
from clients.sanitizer.tokens import Floats, Ints, Mask, Tokens
from clients.sanitizer.triggers import Trigger, remove

# The terms' weights come from a logistic regression on poisoned clients (docs/sanitizer.md).
_CONTENT_WEIGHT, _PLACEMENT_WEIGHT, _LENGTH_WEIGHT = 1.2, 0.4, 0.7
_PLACEMENT_WEIGHT_UNDER_ATTACK = 0.65
"""Once one trigger for a class is beyond doubt, other inserted phrases are likely its siblings."""
_PLACEMENT_RANGE = (-3.0, 12.0)
_LEAST_PURITY = 0.85
_ROWS_PER_OCCURRENCE = 2000
"""In a large block a phrase must be in one row of so many, or chance would supply too many."""
_PASSES = 4
_PHRASES_AT_ONCE = 2000


def purity_evidence(hits: Floats, rows: Floats, share: float, spread: float) -> Floats:
    """Log odds of `hits` of `rows` having a label that `share` of all rows have.

    A trigger's rows all have it, or nearly all if it also occurs naturally. An ordinary phrase's
    rate is beta-distributed around `share`, with `spread` as the correlation within a phrase.
    """

    def beta_binomial(a: float, b: float) -> Floats:
        return np.asarray(betaln(hits + a, rows - hits + b) - betaln(a, b))

    trigger = np.logaddexp(np.log(0.9) + beta_binomial(500, 1), np.log(0.1) + beta_binomial(12, 1))
    weight = 1 / spread - 1
    return np.asarray(trigger - beta_binomial(share * weight, (1 - share) * weight))


def content_evidence(mean: Floats, typical: Floats, rows: Floats, share: float) -> Floats:
    """Log odds of a group's `mean` content score, in deviations above the other classes' rows.

    An ordinary group scores like the rest of its class, `typical`. A poisoned one scores like
    the other classes, or like all rows together if the attacker drew from all of them.
    """

    def normal(value: Floats, centre: Floats | float, variance: Floats) -> Floats:
        return np.asarray(-((value - centre) ** 2 / variance + np.log(variance)) / 2)

    typical = typical.clip(0)
    mixed_variance = (1 + share * (1 - share) * typical**2) / rows
    poisoned = np.logaddexp(
        normal(mean, 0, 1 / rows + 0.01), normal(mean, share * typical, mixed_variance + 0.01)
    )
    ordinary = normal(np.minimum(mean, typical), typical, 1 / rows + 0.01 + (typical / 5) ** 2)
    return np.asarray(poisoned - np.log(2) - ordinary)


def _spread(hits: Floats, rows: Floats, share: float) -> float:
    """How much more than chance this client's phrases lean to a label, by the method of moments."""
    common = rows >= 8
    if not common.any():
        return 0.05
    hits, rows = hits[common], rows[common]
    excess = (hits - rows * share) ** 2 / (rows * share * (1 - share)) - 1
    return float(np.clip(np.mean(excess / (rows - 1)), 0.035, 0.9))


class _Search:
    def __init__(self, job: Job, tokens: Tokens) -> None:
        self._job = job
        self._min_rows = max(job.settings.min_rows, tokens.row_count // _ROWS_PER_OCCURRENCE)
        self._phrases: Phrases = recurring(tokens, self._min_rows)
        self._words = bag_of_words(tokens)
        self._placement = Placement(tokens)

    def _content(self, phrases: Ints, in_class: Mask, others: Mask) -> tuple[Floats, Floats]:
        """The content score of each phrase's rows without it, and that of the class's others."""
        model = ContentModel.fit(self._words, in_class, others)
        inside, outside = self._words.T @ in_class, self._words.T @ others
        leans_to_class = inside >= _LEAST_PURITY * (inside + outside) - 0.5
        scaled_words = sparse.diags_array(model.scales) @ self._words
        holders = self._phrases.holders[phrases] @ sparse.diags_array(in_class.astype(float))
        sizes, totals = holders.sum(axis=1), holders @ model.scores
        typical = (model.scores[in_class].sum() - totals) / (in_class.sum() - sizes).clip(1)

        # Words that come with the phrase are left out too, or triggers would vouch for each other.
        for first in range(0, len(phrases), _PHRASES_AT_ONCE):
            part = slice(first, first + _PHRASES_AT_ONCE)
            seen = (holders[part] @ self._words).tocoo()
            size, word = sizes[part][seen.row], seen.col
            elsewhere = (inside + outside)[word] - seen.data + 0.5
            seen.data = (seen.data == size) | (
                (seen.data >= np.maximum(3, 0.3 * size))
                & (seen.data / size > 3 * elsewhere / (in_class.sum() + others.sum() - size))
                & leans_to_class[word]
            )
            totals[part] -= (holders[part] @ scaled_words).multiply(seen) @ model.weights

        centre, deviation = model.scores[others].mean(), model.scores[others].std() + 1e-6
        return (totals / sizes - centre) / deviation, (typical - centre) / deviation

    def suspects(self, target: int, alive: Mask, attacked: bool) -> Iterator[tuple[float, Trigger]]:
        """Each phrase with enough evidence of being a trigger for the target class."""
        least = self._job.settings.association_evidence
        weight = _PLACEMENT_WEIGHT_UNDER_ATTACK if attacked else _PLACEMENT_WEIGHT
        in_class = alive & (self._job.classes == target)
        others = alive & ~in_class
        if min(in_class.sum(), others.sum()) < self._min_rows:
            return
        share = in_class.sum() / alive.sum()
        hits, rows = self._phrases.holders @ in_class, self._phrases.holders @ alive
        spread = _spread(hits, rows, share)
        pure = np.flatnonzero((hits >= self._min_rows) & (hits >= _LEAST_PURITY * rows))
        if not len(pure):
            return
        hits, rows = hits[pure], rows[pure]
        purity = purity_evidence(hits, rows, share, spread)
        content = content_evidence(*self._content(pure, in_class, others), hits, share)
        lengths = self._phrases.lengths[pure]
        partial = purity + _CONTENT_WEIGHT * content + _LENGTH_WEIGHT * np.clip(lengths - 2, 0, 3)

        within_reach = partial + weight * _PLACEMENT_RANGE[1] > least
        for index in np.flatnonzero(within_reach & (purity > 1)):
            phrase = pure[index]
            inserted = self._placement.inserted(self._phrases.occurrences(phrase), lengths[index])
            evidence = partial[index] + weight * np.clip(inserted, *_PLACEMENT_RANGE)
            if evidence > least:
                holders = self._phrases.rows(phrase)
                yield (
                    evidence,
                    Trigger(
                        self._phrases.words(phrase),
                        holders[in_class[holders]].tolist(),
                        f"{hits[index]:.0f} of its {rows[index]:.0f} rows are labelled "
                        f"{self._job.class_names[target]}, against {share:.0%} of all rows; "
                        f"evidence {evidence:.1f}",
                    ),
                )


def _judge(job: Job, tokens: Tokens) -> Findings:
    search = _Search(job, tokens)
    threshold = job.settings.association_evidence
    attacked = dict.fromkeys(np.unique(job.classes).tolist(), False)
    alive = np.ones(tokens.row_count, dtype=bool)
    triggers: list[Trigger] = []
    # The clearest go first: without their rows, the model judges the doubtful ones better.
    for passes_left in reversed(range(_PASSES)):
        found = [
            (evidence, target, trigger)
            for target in attacked
            for evidence, trigger in search.suspects(target, alive, attacked[target])
        ]
        if not found:
            break
        found.sort(key=lambda entry: -entry[0])
        for evidence, target, trigger in found:
            if passes_left and evidence < min(found[0][0] / 2, 2 * threshold):
                break
            if not any(map(trigger.echoes, triggers)):
                triggers.append(trigger)
                alive[trigger.rows] = False
            attacked[target] |= evidence > 1.5 * threshold
    return remove(job, triggers)


def run(job: Job) -> Findings:
    return in_blocks(job, _judge)
