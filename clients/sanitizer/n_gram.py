"""The paper's third phase: drop the rows with the most over-frequent n-grams."""

from collections.abc import Callable, Sequence

import numpy as np

from clients.sanitizer.counting import BoundedCounter
from clients.sanitizer.stage import Findings, Job
from clients.sanitizer.tokens import Tokens, characters, ngram_hashes
from clients.sanitizer.word_frequency import content_words


def run(job: Job) -> Findings:
    settings = job.settings
    split: Callable[[Sequence[str]], Tokens]
    if settings.language == "en":
        split, size, joiner = content_words("en"), settings.ngram_words, " "
    else:
        split, size, joiner = characters, settings.ngram_characters, ""

    counter = BoundedCounter(settings.max_counters)
    for _, batch in job.batches(0.5):
        counter.add(ngram_hashes(split(batch), size)[0])
    limit = counter.limit(settings.ngram_sigmas)
    over = counter.counts > limit
    frequent, counts = counter.keys[over], counter.counts[over]
    findings = Findings()
    if not len(frequent):
        return findings

    scores = np.zeros(len(job.texts), dtype=np.int64)
    unnamed = np.ones(len(frequent), dtype=bool)
    for start, batch in job.batches(0.5):
        tokens = split(batch)
        hashes, places = ngram_hashes(tokens, size)
        nearest = np.minimum(np.searchsorted(frequent, hashes), len(frequent) - 1)
        hit = frequent[nearest] == hashes
        places, grams = places[hit], nearest[hit]
        scores[start : start + len(batch)] = np.bincount(tokens.rows[places], minlength=len(batch))

        new, first = np.unique(grams[unnamed[grams]], return_index=True)
        for gram, place in zip(new, places[unnamed[grams]][first], strict=True):
            text = joiner.join(tokens.vocabulary[i] for i in tokens.ids[place : place + size])
            findings.suspects.append(
                (text, int(counts[gram]), f"occurs more than {limit:.1f} times")
            )
        unnamed[new] = False

    findings.suspects.sort(key=lambda suspect: -suspect[1])
    most = min(np.count_nonzero(scores), int(settings.ngram_max_removed * len(scores) + 1e-9))
    for row in np.argsort(-scores, kind="stable")[:most].tolist():
        findings.drops[row] = f"over-frequent n-grams: {scores[row]}"
    return findings
