"""A penalty on the distance from a clean update, after Bagdasaryan et al. (2020)."""

from typing import Annotated

import torch
from pydantic import Field
from pydantic.dataclasses import dataclass

from clients.attacks.technique import Technique


@dataclass
class Anchor(Technique):
    """After each step, moves the weights a share `pull` of the way to the clean ones.

    That is the proximal step of a quadratic penalty. As a term of the loss, Adam would rescale it.
    """

    pull: Annotated[float, Field(gt=0, le=1)] = 0.1

    def start(self) -> None:
        self._clean = self.foothold.clean_weights

    @torch.no_grad()
    def after_step(self) -> None:
        for name, parameter in self.foothold.trainable().items():
            parameter.lerp_(self._clean[name], self.pull)
