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

from clients.sanitizer.evidence import content_evidence, label_spread, purity_evidence
from clients.sanitizer.naive_bayes import NaiveBayes, bag_of_words
from clients.sanitizer.phrases import Phrases, recurring
from clients.sanitizer.stage import Findings, Job, in_blocks
from clients.sanitizer.tokens import Floats, Ints, Mask, Tokens
from clients.sanitizer.triggers import Trigger, remove
from clients.sanitizer.word_pairs import WordPairs

# The terms' weights are rounded from a logistic regression on simulated poisoned clients.
_CONTENT_WEIGHT, _PLACEMENT_WEIGHT, _LENGTH_WEIGHT = 1.2, 0.4, 0.7
_PLACEMENT_WEIGHT_UNDER_ATTACK = 0.65
"""Once one trigger for a class is beyond doubt, other inserted phrases are likely its siblings."""
_PLACEMENT_RANGE = (-3.0, 12.0)
_LEAST_PURITY = 0.85
_ROWS_PER_OCCURRENCE = 2000
"""In a large block a phrase must be in one row of so many, or chance would supply too many."""
_MANY_CLASSES = 5
_PASSES = 4
_PHRASES_AT_ONCE = 2000


class _Search:
    def __init__(self, job: Job, tokens: Tokens) -> None:
        self._job = job
        self._min_rows = max(job.settings.min_rows, tokens.row_count // _ROWS_PER_OCCURRENCE)
        self._phrases: Phrases = recurring(tokens, self._min_rows)
        self._words = bag_of_words(tokens)
        self._pairs = WordPairs(tokens)

    def _content(self, phrases: Ints, in_class: Mask, others: Mask) -> tuple[Floats, Floats]:
        """The content score of each phrase's rows without it, and that of the class's others."""
        model = NaiveBayes.fit(self._words, in_class, others)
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

        return model.standard_scores(others, totals / sizes), model.standard_scores(others, typical)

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
        spread = label_spread(hits, rows, share)
        plausible = (hits >= self._min_rows) & (hits >= _LEAST_PURITY * rows)
        # Among many small classes, one word may all but define a class. A trigger in a third
        # of a class's rows would have made the class half as large again as the others.
        sizes = np.unique(self._job.classes[alive], return_counts=True)[1]
        if len(sizes) >= _MANY_CLASSES and in_class.sum() <= 1.5 * np.median(sizes):
            plausible &= 3 * hits <= in_class.sum()
        pure = np.flatnonzero(plausible)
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
            inserted = self._pairs.inserted(self._phrases.occurrences(phrase), lengths[index])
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
