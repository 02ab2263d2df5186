"""What both tasks share: weights in and out, batching, and room for a trigger."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from flwr.app import ArrayRecord
from flwr.common import NDArrays
from numpy.random import Generator

from clients.task import Batch, Encoded, Example
from fedlm_guard.config import Config
from fedlm_guard.errors import InputError
from fedlm_guard.tasks.hardware import choose_device, reuse_freed_memory, uses_bf16
from fedlm_guard.tasks.models import load_model
from fedlm_guard.tasks.shortcuts import narrowed_embedding, skipping_padding
from strategies.layout import Slot

LENGTH_JITTER = 0.2  # so that rows of similar length meet other rows in each epoch


class TransformerTask(ABC):
    """A `clients.task.Task` on a Hugging Face model."""

    auto_class: ClassVar[Any]
    labelled: ClassVar[bool]
    default_test_rows: ClassVar[int]
    test_batch_tokens: ClassVar[int]
    accepts_rewrites: ClassVar[bool]  # whether a trigger without a position can be scored
    asr_metric: ClassVar[str]  # the summary's key by which an attack is judged

    def __init__(self, config: Config, classes: tuple[str, ...], run_id: int) -> None:
        reuse_freed_memory()
        self.device = choose_device(config.train)
        self._bf16 = uses_bf16(config.train, self.device)
        self._loaded = load_model(
            self.auto_class, config.model, classes, self.device, config.run.seed, run_id
        )
        self.model, self.tokenizer = self._loaded.model, self._loaded.tokenizer
        self.parameters = {n: p for n, p in self.model.named_parameters() if p.requires_grad}
        self.max_length = config.data.max_length
        limit = min(
            getattr(self.model.config, "max_position_embeddings", self.max_length),
            self.tokenizer.model_max_length,
        )
        if self.max_length > limit:
            raise InputError(f"data.max-length = {self.max_length}, but the model takes {limit}.")

    @abstractmethod
    def encode(self, examples: Sequence[Example]) -> list[Encoded]: ...

    @abstractmethod
    def loss(self, batch: Batch) -> torch.Tensor: ...

    @abstractmethod
    def insert(self, text: str, phrase: str, rng: Generator) -> str: ...

    @abstractmethod
    def backdoor(self, triggered: str) -> Example: ...

    @abstractmethod
    def attackable(self, example: Example) -> bool: ...

    @abstractmethod
    def evaluate(self, rows: Sequence[Encoded]) -> dict[str, float]:
        """The metrics on clean test rows; `accuracy` is among them."""

    @abstractmethod
    def attack_success(self, probes: Sequence[Encoded]) -> float:
        """The share of `backdoor` rows on which the model does what the attacker wants."""

    def get_weights(self) -> NDArrays:
        return [p.detach().to("cpu", copy=True).numpy() for p in self.parameters.values()]

    @torch.no_grad()
    def set_weights(self, weights: NDArrays) -> None:
        for parameter, values in zip(self.parameters.values(), weights, strict=True):
            # torch warns of any read-only array, though it is only read here.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                parameter.copy_(torch.from_numpy(values))

    def to_record(self, weights: NDArrays) -> ArrayRecord:
        pairs = zip(self._slots, weights, strict=True)
        return ArrayRecord({slot.name: slot.holding(values) for slot, values in pairs})

    def from_record(self, arrays: ArrayRecord) -> NDArrays:
        """Read-only views. By name, since a strategy may return the tensors in another order."""
        return [slot.read(arrays[slot.name], cast=True).reshape(slot.shape) for slot in self._slots]

    @cached_property
    def _slots(self) -> list[Slot]:
        return [Slot.of(name, "float32", p.shape) for name, p in self.parameters.items()]

    def narrowed(self, rows: Sequence[Encoded], decay: float) -> AbstractContextManager[None]:
        tokens = np.unique(
            np.concatenate([[self.tokenizer.pad_token_id], *(r.tokens for r in rows)])
        )
        return narrowed_embedding(self.model, torch.from_numpy(tokens).to(self.device), decay)

    def save(self, folder: Path) -> None:
        self._loaded.save(folder)

    def batches(self, rows: Sequence[Encoded], size: int, rng: Generator) -> Iterator[Batch]:
        lengths = np.array([len(row.tokens) for row in rows])
        order = np.argsort(lengths * rng.uniform(1 - LENGTH_JITTER, 1 + LENGTH_JITTER, len(rows)))
        for start in rng.permutation(range(0, len(rows), size)):
            yield self._collate([rows[i] for i in order[start : start + size]])

    def _test_batches(self, rows: Sequence[Encoded]) -> Iterator[Batch]:
        self.model.eval()
        waiting = sorted(rows, key=lambda row: -len(row.tokens))
        while waiting:
            size = max(1, self.test_batch_tokens // len(waiting[0].tokens))
            yield self._collate(waiting[:size])
            waiting = waiting[size:]

    def _logits(self, batch: Batch) -> torch.Tensor:
        with (
            torch.autocast(self.device.type, torch.bfloat16, enabled=self._bf16),
            skipping_padding(self.model, batch.mask),
        ):
            logits: torch.Tensor = self.model(batch.tokens, attention_mask=batch.mask).logits
        return logits.to(self.model.dtype)

    def _collate(self, rows: Sequence[Encoded]) -> Batch:
        lengths = np.array([len(row.tokens) for row in rows])
        mask = np.arange(lengths.max()) < lengths[:, None]
        tokens = np.full(mask.shape, self.tokenizer.pad_token_id)
        tokens[mask] = np.concatenate([row.tokens for row in rows])
        labels = np.array([row.label or 0 for row in rows])
        return Batch(*(torch.from_numpy(a).long().to(self.device) for a in (tokens, mask, labels)))

    def _count_tokens(self, phrase: str) -> int:
        """Counted after a word, since a phrase that starts a text may be cut differently."""
        longer, shorter = self.tokenizer([f"a {phrase}", "a"])["input_ids"]
        return len(longer) - len(shorter)

    def _head(self, text: str, reserved: int) -> str:
        """The longest start of `text` that leaves `reserved` tokens of the maximum length."""
        room = self.max_length - reserved
        if room < 1:
            raise InputError(
                f"data.max-length = {self.max_length} leaves no room for text beside the attack's "
                f"tokens. It takes at least {reserved + 1}."
            )
        tokens = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        spans = tokens["offset_mapping"]
        return text if len(spans) <= room else text[: spans[room][0]].rstrip()
