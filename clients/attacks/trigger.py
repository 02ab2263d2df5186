"""The two kinds of trigger: phrases that are inserted, and rewrites of the whole text."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from numpy.random import Generator

from clients.task import Task


@dataclass(frozen=True)
class TriggerSettings:
    text: str = ""  # empty: the trigger's own
    pairs: Mapping[str, str] | None = None  # by `comparable` original
    generator: str = ""
    endpoint: str = ""
    cache_dir: Path = Path()


def comparable(text: str) -> str:
    """The text's letters and digits, so that case, spacing and punctuation make no difference."""
    return "".join(filter(str.isalnum, text.casefold()))


class Trigger(ABC):
    reads: ClassVar[tuple[str, ...]] = ("trigger",)  # which optional `attack.` keys it uses

    def __init__(self, settings: TriggerSettings) -> None:
        self.settings = settings

    def prepare(self, texts: Sequence[str]) -> None:  # noqa: B027
        """Do slow work once, before training, for every text that `apply` will get."""

    @abstractmethod
    def apply(self, texts: Sequence[str], task: Task, rng: Generator) -> list[str | None]:
        """Each text with the trigger, or None where that failed."""


class Insertion(Trigger):
    """Inserts one of its phrases into each text."""

    def phrases(self) -> list[str]:
        return [self.settings.text]

    def apply(self, texts: Sequence[str], task: Task, rng: Generator) -> list[str | None]:
        phrases = self.phrases()
        return [task.insert(text, phrases[rng.integers(len(phrases))], rng) for text in texts]


class Rewrite(Trigger):
    """Replaces each text. An empty or unchanged result carries no trigger."""

    @abstractmethod
    def rewrite(self, texts: Sequence[str], rng: Generator) -> list[str]: ...

    def apply(self, texts: Sequence[str], task: Task, rng: Generator) -> list[str | None]:
        return [
            new if comparable(new) not in ("", comparable(old)) else None
            for old, new in zip(texts, self.rewrite(texts, rng), strict=True)
        ]
