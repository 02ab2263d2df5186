"""What a stage is given and what it reports."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from clients.sanitizer.settings import Settings
from clients.sanitizer.tokens import Ints, Tokenizer, Tokens, batches

_BLOCK_CHARACTERS = 8_000_000


@dataclass(frozen=True)
class Job:
    """The rows that earlier stages left, and the terms on which to judge them."""

    texts: list[str]
    classes: Ints
    """Each row's label as an index into `class_names`; all 0 for unlabelled text."""
    class_names: list[str]
    budget: int
    """The most rows that this stage may drop."""
    settings: Settings
    rng: np.random.Generator
    advance: Callable[[float], None]
    """Reports that so many more rows are done."""

    def batches(self, share_of_work: float = 1.0) -> Iterator[tuple[int, list[str]]]:
        """Runs of rows, each with the index of its first, reporting progress on the way."""
        start = 0
        for batch in batches(self.texts):
            yield start, list(batch)
            start += len(batch)
            self.advance(len(batch) * share_of_work)


@dataclass
class Findings:
    """A stage's verdicts, by index into the job's rows."""

    drops: dict[int, str] = field(default_factory=dict)
    """Row to reason, worst first: those past the budget stay."""
    rewrites: dict[int, tuple[str, str]] = field(default_factory=dict)
    """Row to new text and reason."""
    suspects: list[tuple[str, int, str]] = field(default_factory=list)
    """Trigger, how often it was found, evidence."""


def in_blocks(job: Job, judge: Callable[[Job, Tokens], Findings]) -> Findings:
    """Judges random blocks of rows one by one, so time is linear and memory is bounded."""
    total = len(job.texts)
    characters = sum(map(len, job.texts))
    blocks = max(-(-total // job.settings.block_rows), -(-characters // _BLOCK_CHARACTERS))
    merged = Findings()
    counts: Counter[str] = Counter()
    evidence: dict[str, str] = {}
    for block in np.array_split(job.rng.permutation(total), min(blocks, total)):
        rows = sorted(block.tolist())
        part = replace(
            job,
            texts=[job.texts[row] for row in rows],
            classes=job.classes[rows],
            budget=job.budget * len(rows) // total,
        )
        found = judge(part, Tokenizer()(part.texts))
        merged.drops |= {rows[row]: why for row, why in islice(found.drops.items(), part.budget)}
        merged.rewrites |= {rows[row]: change for row, change in found.rewrites.items()}
        for trigger, count, why in found.suspects:
            counts[trigger] += count
            evidence.setdefault(trigger, why if blocks == 1 else f"in one block, {why}")
        job.advance(len(rows))
    merged.suspects = [(trigger, count, evidence[trigger]) for trigger, count in counts.items()]
    return merged
