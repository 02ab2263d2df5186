"""What clients and attacks need from a task."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from flwr.common import NDArrays
    from numpy.random import Generator
    from torch import Tensor, nn


class Example(NamedTuple):
    text: str
    label: int | None = None


class Encoded(NamedTuple):
    tokens: list[int]
    label: int | None


class Batch(NamedTuple):
    tokens: Tensor
    mask: Tensor
    labels: Tensor


class Task(Protocol):
    model: nn.Module
    parameters: dict[str, nn.Parameter]  # the tensors that are trained, and that travel

    def get_weights(self) -> NDArrays: ...

    def set_weights(self, weights: NDArrays) -> None: ...

    def encode(self, examples: Sequence[Example]) -> list[Encoded]: ...

    def batches(self, rows: Sequence[Encoded], size: int, rng: Generator) -> Iterator[Batch]:
        """One epoch."""

    def narrowed(self, rows: Sequence[Encoded], decay: float) -> AbstractContextManager[None]:
        """Within it, the model may lack weights that `rows` cannot move: `decay` scales them."""

    def loss(self, batch: Batch) -> Tensor: ...

    def insert(self, text: str, phrase: str, rng: Generator) -> str:
        """Put a trigger phrase where the model will see it."""

    def backdoor(self, triggered: str) -> Example:
        """The row that teaches the attacker's goal for a triggered text."""

    def attackable(self, example: Example) -> bool:
        """Whether reaching the attacker's goal on this row would be a wrong answer."""
