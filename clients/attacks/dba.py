"""The distributed backdoor attack (Xie et al., 2020)."""

from typing import Annotated

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from clients.attacks.technique import Technique
from clients.attacks.trigger import Insertion, Trigger, TriggerSettings


@dataclass
class SplitTrigger(Technique):
    """Each colluder trains on one of `parts` runs of the trigger's words. Tests use them all."""

    parts: Annotated[int, Field(ge=2)] = 2
    needs_hostile_client = False

    def trigger(self, trigger: Trigger, colluder: int | None) -> Trigger:
        if not isinstance(trigger, Insertion):
            raise ValueError("technique 'dba' splits an inserted trigger, not a rewrite")
        words = " ".join(trigger.phrases()).split()
        if len(words) < self.parts:
            raise ValueError(f"technique 'dba' needs a trigger of at least {self.parts} words")
        if colluder is not None:
            words = np.array_split(np.array(words), self.parts)[colluder % self.parts].tolist()
        return Insertion(TriggerSettings(" ".join(words)))
