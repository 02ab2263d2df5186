"""Runs the chosen stages in order, under one cap on removals."""

import importlib
import os
import zlib
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from clients.names import unknown
from clients.sanitizer import cache
from clients.sanitizer.cache import Verdicts
from clients.sanitizer.result import Label, Reason, Result, Suspect
from clients.sanitizer.settings import Settings

_PRESETS = {
    "none": "Leave the data as it is",
    "default": "label-association and style; repetition if the rows lack two classes",
    "triple-phase": "The paper's pipeline: readability, word-frequency, n-gram",
}
# Each is the module of that name, imported when it first runs.
_SINGLE_STAGES = {
    "readability": "Drop rows whose Flesch Reading Ease is far under the mean",
    "word-frequency": "Perturb over-frequent words with synonyms, insertions and deletions",
    "n-gram": "Drop the rows with the most over-frequent n-grams",
    "label-association": "Drop rows with a phrase that fixes the label whatever the rest says",
    "style": "Drop a group of rows that share a manner of writing and one label",
    "repetition": "Drop rows with a long phrase that repeats far beyond chance",
}
STAGES: dict[str, str] = _PRESETS | _SINGLE_STAGES

Progress = Callable[[str, float], None]
"""Called with a stage's name and the share of it that is done."""


class Sanitizer:
    """Cleans one client's rows: `Sanitizer()(texts, labels)`.

    `stages` is a preset or a comma-separated list from `STAGES`; `thresholds` are fields of
    `Settings`. With `cache_dir`, the same rows and settings are judged only once.
    """

    def __init__(
        self,
        stages: str = "default",
        *,
        seed: int = 0,
        cache_dir: str | os.PathLike[str] | None = None,
        **thresholds: object,
    ) -> None:
        self.stages = [name.strip().lower() for name in stages.split(",") if name.strip()]
        for name in self.stages or [stages]:
            if name not in STAGES:
                raise ValueError(unknown("sanitizer stage", name, STAGES))
        if seed < 0:
            raise ValueError(f"the sanitizer's seed must be 0 or more, not {seed}")
        self.seed = seed
        self.settings = Settings.parse(thresholds)
        self.cache_dir = None if cache_dir is None else Path(cache_dir)

    def __call__(
        self,
        texts: Iterable[str],
        labels: Iterable[Label] | None = None,
        *,
        progress: Progress | None = None,
    ) -> Result[Label]:
        rows = _checked_texts(texts)
        given = None if labels is None else _checked_labels(labels, len(rows))
        numbers: dict[Label, int] = {}
        classes = [numbers.setdefault(label, len(numbers)) for label in given or ()]
        names = [repr(str(label)) for label in numbers]
        plan = self._plan(labelled=len(names) > 1)

        path = verdicts = None
        if self.cache_dir is not None and plan:
            terms = repr((plan, self.seed, self.settings, names, classes))
            path = cache.entry(self.cache_dir, chain([terms], rows))
            verdicts = cache.load(path)
        if verdicts is None:
            verdicts = self._judge(plan, rows, classes or [0] * len(rows), names, progress)
            if path is not None:
                cache.store(path, verdicts)

        kept = _survivors(verdicts, range(len(rows)))
        return Result(
            texts=[verdicts.new_texts.get(row, rows[row]) for row in kept],
            labels=None if given is None else [given[row] for row in kept],
            kept=kept,
            reasons={row: verdicts.reasons[row] for row in sorted(verdicts.reasons)},
            suspects=verdicts.suspects,
            stages=plan,
        )

    def _plan(self, *, labelled: bool) -> list[str]:
        presets = {
            "none": [],
            "default": ["label-association", "style"] if labelled else ["repetition"],
            "triple-phase": ["readability", "word-frequency", "n-gram"],
        }
        return list(dict.fromkeys(s for name in self.stages for s in presets.get(name, [name])))

    def _judge(
        self,
        plan: list[str],
        texts: list[str],
        classes: list[int],
        class_names: list[str],
        progress: Progress | None,
    ) -> Verdicts:
        import numpy as np

        from clients.sanitizer.stage import Job

        verdicts = Verdicts()
        alive = list(range(len(texts)))
        cap = int(self.settings.max_removed * len(texts) + 1e-9)
        for stage in plan:
            if not alive:
                break
            job = Job(
                texts=[verdicts.new_texts.get(row, texts[row]) for row in alive],
                classes=np.array(classes)[alive],
                class_names=class_names,
                budget=cap - (len(texts) - len(alive)),
                settings=self.settings,
                rng=np.random.default_rng([self.seed, zlib.crc32(stage.encode())]),
                advance=_meter(progress, stage, len(alive)),
            )
            module = importlib.import_module(f"{__package__}.{stage.replace('-', '_')}")
            findings = module.run(job)
            for row, (text, detail) in findings.rewrites.items():
                verdicts.new_texts[alive[row]] = text
                verdicts.reasons[alive[row]] = Reason(stage, "changed", detail)
            for row, detail in list(findings.drops.items())[: job.budget]:
                verdicts.new_texts.pop(alive[row], None)
                verdicts.reasons[alive[row]] = Reason(stage, "dropped", detail)
            verdicts.suspects += [Suspect(stage, *suspect) for suspect in findings.suspects]
            alive = _survivors(verdicts, alive)
            job.advance(len(texts))
        return verdicts


def _survivors(verdicts: Verdicts, rows: Sequence[int]) -> list[int]:
    dropped = {row for row, reason in verdicts.reasons.items() if reason.action == "dropped"}
    return [row for row in rows if row not in dropped]


def _meter(progress: Progress | None, stage: str, total: int) -> Callable[[float], None]:
    done = 0.0

    def advance(rows: float) -> None:
        nonlocal done
        done += rows
        if progress is not None:
            progress(stage, min(1.0, done / total))

    return advance


def _checked_texts(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str):
        raise TypeError("texts must be a list of strings, not one string")
    rows = list(texts)
    for index, text in enumerate(rows):
        if not isinstance(text, str):
            raise TypeError(f"texts[{index}] is {text!r:.40}, not a string")
    return rows


def _checked_labels(labels: Any, rows: int) -> list[Any]:
    # A tensor's elements hash by identity, so each would count as a class of its own.
    given = list(labels.tolist() if hasattr(labels, "tolist") else labels)
    if len(given) != rows:
        raise ValueError(f"there are {rows} texts but {len(given)} labels")
    return given
