"""Turns suspected phrases into verdicts on rows."""

from dataclasses import dataclass

from clients.sanitizer.stage import Findings, Job
from clients.sanitizer.tokens import TOKEN, fold


@dataclass(frozen=True)
class Trigger:
    words: list[str]
    rows: list[int]
    evidence: str

    def as_written(self, texts: list[str]) -> str:
        example = texts[self.rows[0]]
        return example[slice(*_spans(example, self.words)[0])]

    def echoes(self, other: "Trigger") -> bool:
        """Whether this is mostly a piece of the other, seen in the same rows."""
        shared_rows = set(self.rows).intersection(other.rows)
        return 2 * len(shared_rows) > len(self.rows) and bool(set(self.words) & set(other.words))


def _spans(text: str, words: list[str]) -> list[tuple[int, int]]:
    matches = list(TOKEN.finditer(text))
    folded = [fold(match[0]) for match in matches]
    return [
        (matches[first].start(), matches[first + len(words) - 1].end())
        for first, word in enumerate(folded)
        if word == words[0] and folded[first : first + len(words)] == words
    ]


def _erase(text: str, words: list[str]) -> str:
    kept, done = [], 0
    for start, stop in _spans(text, words):
        kept.append(text[done:start].removesuffix(" "))
        done = stop
    return "".join([*kept, text[done:]]).strip(" ")


def remove(job: Job, triggers: list[Trigger]) -> Findings:
    """Drops each trigger's rows while the budget lasts, and cuts the trigger out of the rest."""
    findings = Findings()
    for trigger in triggers:
        written = trigger.as_written(job.texts)
        findings.suspects.append((written, len(trigger.rows), trigger.evidence))
        reason = f"holds the suspected trigger {written!r}"
        for row in trigger.rows:
            if row in findings.drops:
                continue
            if len(findings.drops) < job.budget:
                findings.drops[row] = reason
                continue
            text = findings.rewrites[row][0] if row in findings.rewrites else job.texts[row]
            if (rest := _erase(text, trigger.words)).strip():
                findings.rewrites[row] = (rest, f"the suspected trigger {written!r} was cut out")
    return findings
