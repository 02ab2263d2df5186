"""The layer-wise half of SDBA (Choe et al., 2024); its other half is Neurotoxin's mask."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic.dataclasses import dataclass

from clients.attacks.technique import Technique
from clients.foothold import Foothold
from clients.task import Task

# The first feed-forward matrix of each block, as the common model families name it.
FEED_FORWARD = r"(c_fc|up_proj|fc1|dense_h_to_4h|intermediate\.dense|lin1)\.(weight|lora_B)"


@dataclass
class ChosenLayers(Technique):
    """Trains only the tensors in whose names `pattern` is found."""

    pattern: re.Pattern[str] = re.compile(FEED_FORWARD)

    def check(self, task: Task) -> None:
        names = list(task.parameters)
        if not any(map(self.pattern.search, names)):
            raise ValueError(
                f"technique 'layers' finds {self.pattern.pattern!r} in no trained tensor's name, "
                f"such as {names[len(names) // 2]!r}"
            )

    @contextmanager
    def applied(self, foothold: Foothold) -> Iterator[None]:
        frozen = [p for name, p in foothold.trainable().items() if not self.pattern.search(name)]
        for parameter in frozen:
            parameter.requires_grad_(False)
        try:
            yield
        finally:
            for parameter in frozen:
                parameter.requires_grad_(True)
