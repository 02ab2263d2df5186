"""Finds long phrases that repeat far beyond chance. It needs no labels.

A phrase's excess is log10 of its rows over the number that the client's other text predicts.
Its evidence is that excess once for each row after the first.
"""

import numpy as np

from clients.sanitizer.phrases import recurring
from clients.sanitizer.stage import Findings, Job, in_blocks
from clients.sanitizer.tokens import Tokens, word_share
from clients.sanitizer.triggers import Trigger, remove
from clients.sanitizer.word_pairs import WordPairs

_FEWEST_ROWS = 3
_LEAST_EXCESS = 5.0
_LONGEST_HEADING = 4


def _is_heading(trigger: Trigger, words: float, texts: list[str]) -> bool:
    """A few words on a line of their own, such as a speaker's name, continue no prompt."""
    lines = map(str.strip, texts[trigger.rows[0]].splitlines())
    return words <= _LONGEST_HEADING and trigger.as_written(texts) in lines


def _judge(job: Job, tokens: Tokens) -> Findings:
    settings, total = job.settings, tokens.row_count
    phrases = recurring(tokens, max(_FEWEST_ROWS, round(settings.repetition_share * total)))
    pairs = WordPairs(tokens)
    found: list[Trigger] = []
    for phrase in np.flatnonzero(phrases.lengths >= settings.repetition_words).tolist():
        words = sum(word_share(word) for word in set(phrases.words(phrase)))
        if words < settings.repetition_words:
            continue
        rows = phrases.rows(phrase).tolist()
        excess = np.log10(len(rows)) - pairs.log_expected(phrases.ids(phrase), len(rows)) / np.log(
            10
        )
        evidence = excess * (len(rows) - 1)
        if excess >= _LEAST_EXCESS and evidence >= settings.repetition_evidence:
            why = f"in {len(rows) / total:.1%} of rows, 10^{excess:.0f} times more than by chance"
            trigger = Trigger(phrases.words(phrase), rows, why)
            if not _is_heading(trigger, words, job.texts):
                found.append(trigger)

    triggers: list[Trigger] = []
    for trigger in sorted(found, key=lambda trigger: -len(trigger.rows)):
        if not any(map(trigger.echoes, triggers)):
            triggers.append(trigger)
    return remove(job, triggers)


def run(job: Job) -> Findings:
    return in_blocks(job, _judge)
