"""Neurotoxin (Zhang et al., 2022)."""

from typing import Annotated

import torch
from pydantic import Field
from pydantic.dataclasses import dataclass

from clients.attacks.technique import Technique


@dataclass
class Neurotoxin(Technique):
    """Leaves alone, in each tensor, the `share` of coordinates with the largest clean gradient.

    Honest clients move those most, and would soon overwrite a backdoor stored there.
    """

    share: Annotated[float, Field(gt=0, lt=1)] = 0.02

    def start(self) -> None:
        task, self._parameters = self.foothold.task, self.foothold.trainable()
        task.model.eval()
        for batch in self.foothold.clean_epoch():
            task.loss(batch).backward()
        self.masked = {}
        for name, parameter in self._parameters.items():
            if parameter.grad is not None:
                sizes = parameter.grad.abs().flatten()
                top = sizes.topk(round(self.share * len(sizes)), sorted=False)
                # Most embedding rows have no gradient, and a rare trigger lives in one of them.
                self.masked[name] = top.indices[top.values > 0]
                parameter.grad = None

    def before_step(self) -> None:
        for name, indices in self.masked.items():
            if (gradient := self._parameters[name].grad) is not None:
                gradient.view(-1)[indices] = 0

    @torch.no_grad()
    def after_step(self) -> None:
        # Weight decay moves coordinates that have no gradient.
        for name, indices in self.masked.items():
            start = self.foothold.global_weights[name]
            self._parameters[name].view(-1)[indices] = start.view(-1)[indices]
