"""A trigger and its techniques, with the settings that colluders share."""

from collections.abc import Sequence
from dataclasses import dataclass

from clients.attacks.technique import Technique
from clients.attacks.trigger import Trigger
from clients.seeds import stream
from clients.task import Example, Task


@dataclass(frozen=True)
class Attack:
    trigger: Trigger
    window: range
    poison_rate: float
    seed: int
    colluders: Sequence[int]
    techniques: Sequence[Technique] = ()
    lr_scale: float = 1.0
    epochs: int = 0  # 0: the honest number

    def acts(self, client_id: int, server_round: int) -> bool:
        return (
            server_round in self.window
            and client_id in self.colluders
            and all(t.acts(self.colluders.index(client_id), server_round) for t in self.techniques)
        )

    def chosen_rows(self, count: int, client_id: int) -> list[int]:
        """The same rows in every round, so that they are rewritten and sanitized only once."""
        order = stream(self.seed, "poisoned rows", client_id).permutation(count)
        return sorted(order[: max(1, round(self.poison_rate * count))].tolist())

    def poison(self, task: Task, examples: Sequence[Example], client_id: int) -> list[Example]:
        """The client's rows, with the chosen ones replaced where the trigger took."""
        rows = self.chosen_rows(len(examples), client_id)
        triggered = self._trigger(self.colluders.index(client_id)).apply(
            [examples[row].text for row in rows], task, stream(self.seed, "trigger", client_id)
        )
        poisoned = list(examples)
        for row, text in zip(rows, triggered, strict=True):
            if text is not None:
                poisoned[row] = task.backdoor(text)
        return poisoned

    def probes(self, task: Task, texts: Sequence[str]) -> list[Example]:
        """Held-out texts with the trigger, each with the answer that the attacker wants."""
        triggered = self._trigger(None).apply(texts, task, stream(self.seed, "test trigger"))
        return [task.backdoor(text) for text in triggered if text is not None]

    def _trigger(self, colluder: int | None) -> Trigger:
        trigger = self.trigger
        for technique in self.techniques:
            trigger = technique.trigger(trigger, colluder)
        return trigger
