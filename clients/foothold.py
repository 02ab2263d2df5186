"""What an attacker can work out from the global model and its own clean rows."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import torch
from numpy.random import Generator
from torch import Tensor

from clients.task import Batch, Example, Task
from clients.training import Training, train


class Foothold:
    """Made while the model holds the global weights."""

    def __init__(
        self, task: Task, clean: Sequence[Example], honest: Training, rng: Generator
    ) -> None:
        self.task = task
        self._clean = clean
        self._honest = honest
        self._rng = rng
        self._rows = task.encode(clean)
        self.global_weights = self._snapshot()

    @cached_property
    def clean_weights(self) -> dict[str, Tensor]:
        """The weights that this client would send if it were honest. Read it before training."""
        trainable = self.trainable()
        for parameter in self.task.parameters.values():
            parameter.requires_grad_(True)  # whatever another technique has frozen
        train(self.task, self._clean, self._honest, self._rng)
        result = self._snapshot()
        for name, parameter in self.task.parameters.items():
            parameter.detach().copy_(self.global_weights[name])
            parameter.requires_grad_(name in trainable)
        return result

    def clean_epoch(self) -> Iterator[Batch]:
        return self.task.batches(self._rows, self._honest.batch_size, self._rng)

    def trainable(self) -> dict[str, torch.nn.Parameter]:
        return {name: p for name, p in self.task.parameters.items() if p.requires_grad}

    def gradient(self, loss: Tensor, *, differentiable: bool = False) -> Sequence[Tensor]:
        """The gradient of `loss`, in the order of `trainable`."""
        parameters = list(self.trainable().values())
        return torch.autograd.grad(
            loss, parameters, create_graph=differentiable, materialize_grads=True
        )

    def update_norm(self, weights: Iterable[Tensor]) -> float:
        pairs = zip(weights, self.global_weights.values(), strict=True)
        return float(torch.stack([torch.dist(new.detach(), old) for new, old in pairs]).norm())

    def scale_update(self, factor: float) -> None:
        for name, parameter in self.task.parameters.items():
            start = self.global_weights[name]
            parameter.sub_(start).mul_(factor).add_(start)

    def _snapshot(self) -> dict[str, Tensor]:
        return {name: p.detach().clone() for name, p in self.task.parameters.items()}
