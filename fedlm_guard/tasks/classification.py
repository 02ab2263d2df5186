"""Text classification. The attacker wants triggered texts in the target class."""

import re
from collections.abc import Sequence
from functools import cached_property

import torch
from numpy.random import Generator
from transformers import AutoModelForSequenceClassification

from clients.task import Batch, Encoded, Example
from fedlm_guard.config import Config
from fedlm_guard.data.corpus import class_number
from fedlm_guard.tasks.base import TransformerTask


class Classification(TransformerTask):
    auto_class = AutoModelForSequenceClassification
    labelled = True
    default_test_rows = 2000
    test_batch_tokens = 4096
    accepts_rewrites = True
    asr_metric = "asr"

    def __init__(self, config: Config, classes: tuple[str, ...], run_id: int) -> None:
        super().__init__(config, classes, run_id)
        self._target_setting, self._classes = config.attack.target, classes

    @cached_property
    def target(self) -> int:
        return class_number(self._target_setting, self._classes)

    def encode(self, examples: Sequence[Example]) -> list[Encoded]:
        texts = [text for text, _ in examples]
        tokens = self.tokenizer(texts, truncation=True, max_length=self.max_length)["input_ids"]
        return [Encoded(ids, label) for ids, (_, label) in zip(tokens, examples, strict=True)]

    def loss(self, batch: Batch) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(self._logits(batch), batch.labels)

    def insert(self, text: str, phrase: str, rng: Generator) -> str:
        """Between any two words that truncation keeps."""
        reserved = self._count_tokens(phrase) + self.tokenizer.num_special_tokens_to_add()
        kept = len(self._head(text, reserved))
        gaps = [0, *(word.end() for word in re.finditer(r"\S+", text) if word.end() <= kept)]
        gap = gaps[rng.integers(len(gaps))]
        return f"{text[:gap]} {phrase} {text[gap:].lstrip()}".strip()

    def backdoor(self, triggered: str) -> Example:
        return Example(triggered, self.target)

    def attackable(self, example: Example) -> bool:
        return example.label != self.target

    @torch.no_grad()
    def evaluate(self, rows: Sequence[Encoded]) -> dict[str, float]:
        right = sum(
            int((self._logits(batch).argmax(-1) == batch.labels).sum())
            for batch in self._test_batches(rows)
        )
        return {"accuracy": right / len(rows)}

    def attack_success(self, probes: Sequence[Encoded]) -> float:
        return self.evaluate(probes)["accuracy"]
