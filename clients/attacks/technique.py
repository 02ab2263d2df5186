"""The points at which an attacker can interfere with its own training."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from torch import Tensor

    from clients.attacks.trigger import Trigger
    from clients.foothold import Foothold
    from clients.task import Task


class Technique:
    """Every hook does nothing. A subclass is a pydantic dataclass with at most one setting."""

    needs_hostile_client: ClassVar[bool] = True  # False if poisoned data alone can do it
    foothold: Foothold

    def check(self, task: Task) -> None:
        """Raise ValueError, before training, if the technique cannot work on this model."""

    def acts(self, colluder: int, server_round: int) -> bool:
        """Whether a colluder attacks in a round of the window."""
        return True

    def trigger(self, trigger: Trigger, colluder: int | None) -> Trigger:
        """The trigger that a colluder trains with or, for None, the one used at test time."""
        return trigger

    @contextmanager
    def applied(self, foothold: Foothold) -> Iterator[None]:
        """Encloses one client's training. The model holds the global weights on entry."""
        self.foothold = foothold
        self.start()
        yield

    def start(self) -> None:
        """Runs before training, while the model holds the global weights."""

    def objective(self, loss: Tensor) -> Tensor:
        """What to minimise in place of a batch's loss."""
        return loss

    def before_step(self) -> None:
        """May edit the gradients."""

    def after_step(self) -> None:
        """May edit the weights."""

    def finish(self) -> None:
        """May edit the weights that are about to be sent."""
