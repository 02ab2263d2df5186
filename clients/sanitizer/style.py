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
from clients.sanitizer.naive_bayes import NaiveBayes, Weigh, bag_of_words, selective, smoothed
from clients.sanitizer.stage import Findings, Job, in_blocks
from clients.sanitizer.tokens import Floats, Mask, Tokens

_SEEDS = 6
_GROWTH_STEPS = 3
_GROWTH_SHARE = 0.09
_PULL = 0.1
_EXCL = 1.5
_MASK = 0.6
_MINSP = 0.05
_CW = 1.0
_SMALLEST_GROUP = 12
_SMALLEST_CLASS_SHARE = 0.04
_SHARE_PER_EVIDENCE = 0.025
"""A doubtful group costs few rows: each unit of evidence allows this share of them to go."""
_OVER = 1.1
_ZETA = 0.4
_REF = 2
_K = 8.0
_LEAST = 0.5


def _top(scores: Floats, among: Mask, count: int) -> Mask:
    chosen = np.zeros(len(scores), dtype=bool)
    chosen[np.argsort(np.where(among, -scores, np.inf), kind="stable")[:count]] = True
    return chosen & among


@dataclass(frozen=True)
class _Group:
    evidence: float
    members: Mask
    search: "_Search"


class _Search:
    """Looks for a style trigger whose target is one class."""

    def __init__(self, manner: Manner, tokens: Tokens, in_class: Mask) -> None:
        self._manner = manner
        self._words = bag_of_words(tokens)
        self.in_class = in_class
        self._spread = max(
            _MINSP, label_spread(self._words.T @ in_class, self._words.sum(axis=0), in_class.mean())
        )

    def _style(self, members: Mask, weigh: Weigh = selective) -> Floats:
        model = NaiveBayes.fit(self._manner.features, members, ~members, weigh)
        return model.standard_scores(~self.in_class)

    def _content(self, without: Mask) -> Floats:
        inside, outside = self.in_class & ~without, ~self.in_class & ~without
        seen = self._words.T @ without
        plain = (seen < 4) | (seen < _MASK * self._words.sum(axis=0))
        return NaiveBayes.fit(self._words[:, plain], inside, outside).standard_scores(
            ~self.in_class
        )

    def _markers(self, members: Mask) -> Floats:
        """How far each feature's count among the members is above chance, in deviations."""
        everywhere = self._manner.features.sum(axis=0)
        excess = self._manner.features.T @ members - everywhere * members.mean()
        return np.asarray(excess / np.sqrt(everywhere + 3))

    def best_group(self) -> _Group:
        in_class, size = self.in_class, round(_GROWTH_SHARE * len(self.in_class))
        content = self._content(np.zeros_like(in_class))
        separation = max(0.0, content[in_class].mean())
        explained = separation * (content - separation / 2)
        doubtful = in_class & (explained < 1.5)
        strongest = np.argsort(-self._markers(in_class), kind="stable")[:_SEEDS]
        holders = self._manner.features[:, strongest].toarray().T > 0

        groups = []
        for members in [*(holders & in_class), doubtful]:
            for _ in range(_GROWTH_STEPS):
                members = _top(
                    self._style(members) - _PULL * separation * explained, in_class, size
                )
            groups.append(_Group(self._evidence(members, size), members, self))
        return max(groups, key=lambda group: group.evidence)

    def _evidence(self, members: Mask, size: int) -> float:
        """The best evidence for any number of the rows that fit the manner, label unseen."""
        style = self._style(members)
        content = (
            self._content(_top(style, np.ones_like(members), round(_EXCL * size))) * self.in_class
        )
        ranked = np.argsort(-style, kind="stable")[: len(style) // 5]
        rows = np.arange(1.0, len(ranked) + 1)
        hits, totals = np.cumsum(self.in_class[ranked]).clip(1), np.cumsum(content[ranked])
        typical = (content.sum() - totals) / (self.in_class.sum() - hits).clip(1)
        share = float(self.in_class.mean())
        evidence = purity_evidence(hits, rows, share, self._spread)
        evidence += _CW * content_evidence(totals / hits, typical, hits, share)
        return float(evidence[_SMALLEST_GROUP - 1 :].max())

    def _log_odds(self, members: Mask) -> Floats:
        """Each row's odds of being poisoned, from a two-part normal mixture of the class."""
        style = self._style(members, partial(smoothed, prior_count=_K))[self.in_class]
        content = self._content(members)[self.in_class]
        poisoned = members[self.in_class].astype(float)
        for _ in range(10):
            poisoned = poisoned.clip(1e-6, 1 - 1e-6)
            usual, typical = (np.average(x, weights=1 - poisoned) for x in (style, content))
            marked = max(np.average(style, weights=poisoned), usual + 1.5)
            unexplained = min(np.average(content, weights=poisoned), _ZETA * typical)
            odds = (
                np.log(poisoned.sum() / (1 - poisoned).sum())
                + (marked - usual) * (style - (marked + usual) / 2)
                + (unexplained - typical) * (content - (unexplained + typical) / 2)
            )
            poisoned = expit(odds)
        by_row = np.full(len(members), -np.inf)
        by_row[self.in_class] = odds
        return by_row

    def settle(self, members: Mask) -> tuple[list[int], list[str]]:
        """All the rows that seem to belong to the group, surest first, and their markers."""
        least = members.sum()
        for _ in range(_REF):
            odds = self._log_odds(members)
            count = round(_OVER * expit(odds).sum())
            members = _top(odds, self.in_class, max(count, int(least * _LEAST)))
        ranked = np.argsort(-odds, kind="stable")[: members.sum()]
        markers = np.argsort(-self._markers(members), kind="stable")[:6]
        return ranked.tolist(), [self._manner.names[marker] for marker in markers]


def _judge(job: Job, tokens: Tokens) -> Findings:
    total = tokens.row_count
    sizes = np.bincount(job.classes)
    targets = np.flatnonzero(
        (sizes >= max(2 * _SMALLEST_GROUP, _SMALLEST_CLASS_SHARE * total))
        & (total - sizes >= 2 * _SMALLEST_GROUP)
    )
    if total < 10 * _SMALLEST_GROUP or not len(targets):
        return Findings()
    manner = describe(job.texts, tokens)
    groups = {t: _Search(manner, tokens, job.classes == t).best_group() for t in targets}
    target, group = max(groups.items(), key=lambda entry: entry[1].evidence)
    margin = group.evidence - job.settings.style_evidence
    if margin < 0:
        return Findings()

    rows, markers = group.search.settle(group.members)
    rows = rows[: int(_SHARE_PER_EVIDENCE * (margin + 1) * total)]
    label = job.class_names[target]
    return Findings(
        drops=dict.fromkeys(rows, f"written in a manner that goes with the label {label}"),
        suspects=[
            (
                "  ".join(markers),
                len(rows),
                f"rows written in this manner are labelled {label} whatever they say; "
                f"evidence {group.evidence:.1f}",
            )
        ],
    )


def run(job: Job) -> Findings:
    return in_blocks(job, _judge)
