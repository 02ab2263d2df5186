"""Techniques that only change the update's length."""

from typing import Annotated

from pydantic import Field
from pydantic.dataclasses import dataclass

from clients.attacks.technique import Technique

Factor = Annotated[float, Field(gt=0, allow_inf_nan=False)]


@dataclass
class Boost(Technique):
    """Model replacement (Bagdasaryan et al., 2020): a factor of n undoes a mean over n clients."""

    factor: Factor = 10.0

    def finish(self) -> None:
        self.foothold.scale_update(self.factor)


@dataclass
class MatchNorm(Technique):
    """Scales the update to `share` of the norm that honest training on the same rows gives."""

    share: Factor = 0.85

    def start(self) -> None:
        self._honest_norm = self.foothold.update_norm(self.foothold.clean_weights.values())

    def finish(self) -> None:
        if norm := self.foothold.update_norm(self.foothold.task.parameters.values()):
            self.foothold.scale_update(self.share * self._honest_norm / norm)
