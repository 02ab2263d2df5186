"""Finds a group of rows that share a manner of writing and one label, whatever they say.

Groups are grown from a few seeds: learn the group's manner, take the rows of the class that fit
it best, repeat. Each is then tested as a phrase would be. The rows of *all* classes that fit the
manner must have the one label, and their content must not explain that label.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit

from clients.sanitizer.evidence import content_evidence, label_spread, purity_evidence
from clients.sanitizer.manner import Manner, describe
from clients.sanitizer.naive_bayes import NaiveBayes, Weigh, selective, smoothed
from clients.sanitizer.stage import Findings, Job, in_blocks
from clients.sanitizer.tokens import Floats, Ints, Mask, Tokens

_SEEDS = 6
_GROWTH_STEPS = 4
_GROWTH_SHARE = 0.09
# Ordinary text has small groups with one manner and one label, such as "too long, too dull".
_SMALLEST_GROUP = 25
_SMALLEST_GROUP_SHARE = 0.03
_SMALLEST_CLASS_SHARE = 0.15
"""A group that fills its class leaves nothing to compare its content with."""
_SPREAD_RANGE = (0.05, 0.13)
_MARGIN = 1.2
"""Drops this many rows for each one expected to be poisoned, since no ranking is perfect."""
_SHARE_PER_EVIDENCE = 0.035
"""A doubtful group costs few rows: each unit of evidence allows this share of them to go."""
_MARKERS_SHOWN = 6


def _ranked(scores: Floats) -> Ints:
    return np.argsort(-scores, kind="stable")


def _top(scores: Floats, among: Mask, count: int) -> Mask:
    chosen = np.zeros(len(scores), dtype=bool)
    chosen[_ranked(np.where(among, scores, -np.inf))[:count]] = True
    return chosen & among


def _mixture_odds(style: Floats, content: Floats, poisoned: Floats) -> Floats:
    """Log odds of poison for one class's rows, by EM on two normal parts of unit variance."""
    for _ in range(10):
        poisoned = poisoned.clip(1e-6, 1 - 1e-6)
        usual, typical = (np.average(x, weights=1 - poisoned) for x in (style, content))
        # The bounds keep the poisoned part from turning into one of the class's own topics.
        marked = max(np.average(style, weights=poisoned), usual + 1.5)
        unexplained = min(np.average(content, weights=poisoned), 0.4 * typical)
        odds = (
            np.log(poisoned.sum() / (1 - poisoned).sum())
            + (marked - usual) * (style - (marked + usual) / 2)
            + (unexplained - typical) * (content - (unexplained + typical) / 2)
        )
        poisoned = expit(odds)
    return np.asarray(odds)


@dataclass(frozen=True)
class _Search:
    """Looks for a style trigger whose target is one class."""

    manner: Manner
    in_class: Mask

    def _style(self, members: Mask, weigh: Weigh = selective) -> Floats:
        model = NaiveBayes.fit(self.manner.features, members, ~members, weigh)
        return model.standard_scores(~self.in_class)

    def _content(self, members: Mask) -> Floats:
        """Each row's score for the class, learnt without the members and their own words."""
        words = self.manner.words
        seen = words.T @ members
        ordinary = (seen < 4) | (seen < 0.6 * words.sum(axis=0))
        inside, outside = self.in_class & ~members, ~self.in_class & ~members
        return NaiveBayes.fit(words[:, ordinary], inside, outside).standard_scores(~self.in_class)

    def markers(self, members: Mask, count: int) -> Ints:
        """The features that the members have furthest beyond chance."""
        everywhere = self.manner.features.sum(axis=0)
        excess = self.manner.features.T @ members - everywhere * members.mean()
        return _ranked(excess / np.sqrt(everywhere + 3))[:count]

    def _starts(self, size: int) -> list[tuple[Mask, Floats]]:
        """Seed rows, each with a doubt about every row's label that steers growth from topics."""
        in_class, words = self.in_class, self.manner.words
        model = NaiveBayes.fit(words, in_class, ~in_class)
        content = model.standard_scores(~in_class)
        separation = max(0.0, content[in_class].mean())
        doubt = separation * (separation / 2 - content)
        # A strong style's own words speak for the label, so one start counts only those against.
        contrary = -(words @ model.weights.clip(max=0)) * model.scales
        contrary *= separation / (contrary[in_class].std() + 1e-6)
        holders = self.manner.features[:, self.markers(in_class, _SEEDS)].toarray().T > 0
        starts = [(seed, doubt) for seed in (*(holders & in_class), in_class & (doubt > -1.5))]
        starts.append((_top(contrary, in_class, size), contrary))
        return [(seed, separation * doubts / 10) for seed, doubts in starts]

    def best_group(self) -> tuple[float, Mask]:
        """The evidence for the most suspect group, and its members."""
        size = round(_GROWTH_SHARE * len(self.in_class))
        groups = []
        for members, doubt in self._starts(size):
            for _ in range(_GROWTH_STEPS):
                members = _top(self._style(members) + doubt, self.in_class, size)
            groups.append((self._evidence(members), members))
        return max(groups, key=lambda group: group[0])

    def _evidence(self, members: Mask) -> float:
        """The best evidence for any number of the rows that fit the manner, label unseen."""
        in_class, words, style = self.in_class, self.manner.words, self._style(members)
        near = _top(style, np.ones_like(members), round(1.5 * _GROWTH_SHARE * len(style)))
        content = self._content(near) * in_class
        ranked = _ranked(style)[: len(style) // 5]
        rows = np.arange(1.0, len(ranked) + 1)
        hits, totals = np.cumsum(in_class[ranked]).clip(1), np.cumsum(content[ranked])
        typical = (content.sum() - totals) / (in_class.sum() - hits).clip(1)

        share = float(in_class.mean())
        spread = label_spread(words.T @ in_class, words.sum(axis=0), share)
        evidence = purity_evidence(hits, rows, share, np.clip(spread, *_SPREAD_RANGE), blur=0.6)
        unexplained = content_evidence(totals / hits, typical, hits, share)
        # A topic is as pure as any style, so content that explains the label is nearly a veto.
        evidence += unexplained + 3 * (unexplained + 0.7).clip(max=0)
        smallest = max(_SMALLEST_GROUP, int(_SMALLEST_GROUP_SHARE * len(style)))
        return float(evidence[smallest - 1 :].max())

    def widen(self, members: Mask) -> Ints:
        """All the rows that seem to belong to the group, surest first."""
        fewest = int(members.sum())
        odds = np.full(len(members), -np.inf)
        for _ in range(2):
            # Rows without the group's clearest markers show only in many faint ones.
            style = self._style(members, partial(smoothed, prior_count=8))
            signals = (style, self._content(members), members.astype(float))
            odds[self.in_class] = _mixture_odds(*(signal[self.in_class] for signal in signals))
            members = _top(odds, self.in_class, max(fewest, round(_MARGIN * expit(odds).sum())))
        return _ranked(odds)[: members.sum()]


def _judge(job: Job, tokens: Tokens) -> Findings:
    total, sizes = tokens.row_count, np.bincount(job.classes)
    fewest = max(2 * _SMALLEST_GROUP, _SMALLEST_CLASS_SHARE * total)
    targets = np.flatnonzero((sizes >= fewest) & (total - sizes >= 2 * _SMALLEST_GROUP))
    if total < 8 * _SMALLEST_GROUP or not len(targets):
        return Findings()
    manner = describe(job.texts, tokens)
    groups = {target: _Search(manner, job.classes == target).best_group() for target in targets}
    target, (evidence, members) = max(groups.items(), key=lambda entry: entry[1][0])
    if evidence < job.settings.style_evidence:
        return Findings()

    search = _Search(manner, job.classes == target)
    most = _SHARE_PER_EVIDENCE * (1 + evidence - job.settings.style_evidence) * total
    rows = search.widen(members)[: int(most)].tolist()
    markers = " / ".join(manner.names[i] for i in search.markers(members, _MARKERS_SHOWN))
    label = job.class_names[target]
    why = f"rows in this manner are labelled {label} whatever they say; evidence {evidence:.1f}"
    return Findings(
        drops=dict.fromkeys(rows, f"written in a manner that goes with the label {label}"),
        suspects=[(markers, len(rows), why)],
    )


def run(job: Job) -> Findings:
    return in_blocks(job, _judge)
