"""The paper's second phase: perturb the words that are far more frequent than the others."""

import random
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from clients.sanitizer import english
from clients.sanitizer.stage import Findings, Job
from clients.sanitizer.tokens import TOKEN, Tokenizer, fold, is_word, tokenize


def content_words(language: str) -> Tokenizer:
    """A tokenizer that keeps words only, and in English leaves out stop words."""
    stop_words = english.stop_words() if language == "en" else frozenset()
    return Tokenizer(
        lambda piece: [t for t in tokenize(piece) if is_word(t) and t not in stop_words]
    )


class _Perturber:
    def __init__(self, job: Job, frequent: set[str], ordinary: Sequence[str]) -> None:
        self._settings = job.settings
        self._frequent = frequent
        self._ordinary = ordinary
        self._random = random.Random(int(job.rng.integers(1 << 62))).random
        self._spans = lru_cache(maxsize=1 << 18)(self._find_spans)
        self._synonyms: Callable[[str], Sequence[str]] = (
            english.synonyms if job.settings.language == "en" else lambda word: ()
        )

    def _find_spans(self, piece: str) -> tuple[tuple[int, int, str], ...]:
        spans = ((m.start(), m.end(), fold(m[0])) for m in TOKEN.finditer(piece))
        return tuple(span for span in spans if span[2] in self._frequent)

    def _pick(self, words: Sequence[str]) -> str:
        return words[int(self._random() * len(words))]

    def _replacement(self, written: str, word: str) -> str:
        if self._random() < self._settings.synonym_share and (synonyms := self._synonyms(word)):
            return self._pick(synonyms)
        if self._random() < 0.5 and self._ordinary:
            return f"{written} {self._pick(self._ordinary)}"
        return ""

    def __call__(self, text: str) -> tuple[str, int]:
        """The perturbed text and the number of words touched."""
        pieces = text.split(" ")
        touched = 0
        for place, spans in enumerate(map(self._spans, pieces)):
            if not spans:
                continue
            piece, edited, done = pieces[place], "", 0
            for start, stop, word in spans:
                if self._random() < self._settings.perturb_probability:
                    edited += piece[done:start] + self._replacement(piece[start:stop], word)
                    done = stop
                    touched += 1
            pieces[place] = edited + piece[done:]
        return " ".join(pieces), touched


def run(job: Job) -> Findings:
    tokenizer = content_words(job.settings.language)
    counts = np.zeros(0, dtype=np.int64)
    words: Sequence[str] = []
    for _, batch in job.batches(0.3):
        tokens = tokenizer(batch)
        words, earlier = tokens.vocabulary, counts
        counts = np.bincount(tokens.ids, minlength=len(words))
        counts[: len(earlier)] += earlier
    findings = Findings()
    if not words:
        return findings

    limit = counts.mean() + job.settings.word_sigmas * counts.std()
    ranked = np.argsort(-counts, kind="stable").tolist()
    frequent = np.count_nonzero(counts > limit)
    findings.suspects = [
        (words[word], int(counts[word]), f"occurs more than {limit:.1f} times")
        for word in ranked[:frequent]
    ]
    perturb = _Perturber(
        job, {words[word] for word in ranked[:frequent]}, [words[w] for w in ranked[frequent:]]
    )
    reason = lru_cache(maxsize=None)("frequent words perturbed: {}".format)
    for start, batch in job.batches(0.7):
        for row, text in enumerate(batch, start):
            new_text, touched = perturb(text)
            if touched and new_text.strip():
                findings.rewrites[row] = (new_text, reason(touched))
    return findings
