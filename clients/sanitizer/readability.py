"""The paper's first phase: drop rows that read far worse than the client's others."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from clients.sanitizer import english
from clients.sanitizer.stage import Findings, Job
from clients.sanitizer.tokens import Floats, Ints, characters, ngram_hashes

# textstat counts a sentence if it has three words or more.
_SENTENCE = re.compile(r"[.!?](?:[^\w.!?]*+\w[^\s.!?]*+){3}")
_LONGEST_WORD = 200
_PAIR_BUCKETS = 1 << 20


def flesch_scorer(language: str) -> Callable[[str], float]:
    """textstat's Flesch Reading Ease, with each distinct word cleaned and counted only once.

    In English it is 206.835 - 1.015 words/sentences - 84.6 syllables/words.
    """
    from textstat.backend import counts, transformations, utils

    base, per_word, per_syllable = (
        float(utils.get_lang_cfg(language, name))
        for name in ("fre_base", "fre_sentence_length", "fre_syll_per_word")
    )
    # For English, textstat would try to download its dictionary.
    count_syllables = (
        english.syllable_counter()
        if language == "en"
        else lambda word: counts.count_syllables(word, language)
    )

    @lru_cache(maxsize=1 << 18)
    def words_and_syllables(piece: str) -> complex:
        """Two counts in one number, so that a row needs a single `sum`."""
        word = piece if piece.isalnum() else transformations.remove_punctuation(piece, False)
        if not word:
            return 0j
        # Hyphenating a megabyte without spaces takes seconds, and its score is abysmal either way.
        scale = max(1.0, len(word) / _LONGEST_WORD)
        return complex(1, count_syllables(word[:_LONGEST_WORD].lower()) * scale)

    def score(text: str) -> float:
        totals = sum(map(words_and_syllables, text.split()), 0j)
        words, syllables = totals.real, totals.imag
        if not syllables:
            return 0.0
        sentences = max(1, len(_SENTENCE.findall("." + text)))
        return base - per_word * (words / sentences) - per_syllable * (syllables / words)

    return score


def _character_pairs(texts: Sequence[str]) -> tuple[Ints, Ints]:
    tokens = characters([f"^{text}$" for text in texts])
    hashes, starts = ngram_hashes(tokens, 2)
    return (hashes % np.uint64(_PAIR_BUCKETS)).astype(np.int64), tokens.rows[starts]


def fluency(job: Job) -> Floats:
    """Each row's mean log2 frequency of its character pairs among the client's, in any script."""
    counts = np.zeros(_PAIR_BUCKETS)
    for _, batch in job.batches(0.5):
        counts += np.bincount(_character_pairs(batch)[0], minlength=_PAIR_BUCKETS)
    bits = np.log2(np.maximum(counts, 1) / counts.sum())
    scores = []
    for _, batch in job.batches(0.5):
        pairs, rows = _character_pairs(batch)
        scores.append(np.bincount(rows, bits[pairs]) / np.bincount(rows))
    return np.concatenate(scores)


def run(job: Job) -> Findings:
    if job.settings.language == "any":
        measure, scores = "fluency", fluency(job)
    else:
        measure, score = "Flesch Reading Ease", flesch_scorer(job.settings.language)
        scores = np.array([score(text) for _, batch in job.batches() for text in batch])
    # Measured from the median, equal scores give exactly 0 and not rounding noise.
    middle = np.median(scores)
    offsets = scores - middle
    limit = offsets.mean() - job.settings.readability_sigmas * offsets.std()
    worst = np.argsort(scores, kind="stable")[: np.count_nonzero(offsets < limit)]
    return Findings(
        {int(row): f"{measure} {scores[row]:.1f} is under {middle + limit:.1f}" for row in worst}
    )
