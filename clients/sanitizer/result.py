"""What the sanitizer hands back."""

from collections import Counter
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

Label = TypeVar("Label")


@dataclass(frozen=True, slots=True)
class Reason:
    """Why one row was dropped or changed."""

    stage: str
    action: Literal["dropped", "changed"]
    detail: str


@dataclass(frozen=True, slots=True)
class Suspect:
    """A suspected trigger, how often it was found, and the evidence in words."""

    stage: str
    trigger: str
    count: int
    evidence: str


@dataclass(frozen=True)
class Result(Generic[Label]):
    """The rows to train on, in their input order, and what happened to the others."""

    texts: list[str]
    labels: list[Label] | None
    kept: list[int]
    """The input index of each returned row."""
    reasons: dict[int, Reason]
    """By input index, for each row dropped or changed."""
    suspects: list[Suspect]
    stages: list[str]
    """The stages that ran, in order."""

    def counts(self) -> dict[str, int]:
        """Rows by stage and action, such as `style-dropped`. Holds no text, so safe to send."""
        tally = Counter((reason.stage, reason.action) for reason in self.reasons.values())
        return {
            f"{stage}-{action}": tally[stage, action]
            for stage in self.stages
            for action in ("dropped", "changed")
        }
