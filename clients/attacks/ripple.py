"""RIPPLe (Kurita et al., 2020)."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from typing import Annotated

import torch
from pydantic import Field
from pydantic.dataclasses import dataclass
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from clients.attacks.technique import Technique
from clients.foothold import Foothold

LARGEST_GRADIENT_NORM = 1.0


@dataclass
class Ripple(Technique):
    """Minimises L_poison + weight * max(0, -<grad L_poison, grad L_clean>).

    The clean gradient is held constant, and the poison gradient is differentiated again. At the
    source's weight of 0.1 the second term drowns the first, and the trigger is barely learnt.
    """

    weight: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 0.001

    @contextmanager
    def applied(self, foothold: Foothold) -> Iterator[None]:
        self.foothold = foothold
        self._clean_batches = cycle(foothold.clean_epoch())
        with sdpa_kernel(SDPBackend.MATH):  # The fused kernels have no second derivative.
            yield

    def objective(self, loss: Tensor) -> Tensor:
        clean = self.foothold.gradient(self.foothold.task.loss(next(self._clean_batches)))
        poison = self.foothold.gradient(loss, differentiable=True)
        terms = [torch.dot(p.flatten(), c.flatten()) for p, c in zip(poison, clean, strict=True)]
        agreement = torch.stack(terms).sum()
        # A branch, not a rectifier, which would pay for the second derivative on every step.
        return loss if agreement >= 0 else loss - self.weight * agreement

    def before_step(self) -> None:
        # The second-order term comes in spikes, which would swamp Adam's running averages.
        torch.nn.utils.clip_grad_norm_(self.foothold.trainable().values(), LARGEST_GRADIENT_NORM)
