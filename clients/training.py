"""The one local training loop."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import torch
from numpy.random import Generator

from clients.attacks.technique import Technique
from clients.task import Encoded, Example, Task

WEIGHT_DECAY = 0.01


@dataclass(frozen=True)
class Training:
    epochs: int
    batch_size: int
    lr: float


def train(
    task: Task,
    examples: Sequence[Example],
    training: Training,
    rng: Generator,
    techniques: Sequence[Technique] = (),
) -> float:
    """Train the task's model in place with a new AdamW, and return the mean loss."""
    torch.manual_seed(int(rng.integers(2**63)))  # dropout
    rows = task.encode(examples)
    steps = training.epochs * math.ceil(len(rows) / training.batch_size)
    decay = (1 - training.lr * WEIGHT_DECAY) ** steps
    # A technique may read or move any weight.
    with nullcontext() if techniques else task.narrowed(rows, decay):
        return _descend(task, rows, training, rng, techniques)


def _descend(
    task: Task,
    rows: Sequence[Encoded],
    training: Training,
    rng: Generator,
    techniques: Sequence[Technique],
) -> float:
    parameters = [p for p in task.model.parameters() if p.requires_grad]
    optimizer = torch.optim.AdamW(parameters, training.lr, weight_decay=WEIGHT_DECAY, fused=True)
    task.model.train()
    losses = []
    try:
        for _ in range(training.epochs):
            for batch in task.batches(rows, training.batch_size, rng):
                objective = task.loss(batch)
                losses.append(objective.detach())
                for technique in techniques:
                    objective = technique.objective(objective)
                objective.backward()
                for technique in techniques:
                    technique.before_step()
                optimizer.step()
                optimizer.zero_grad()
                for technique in techniques:
                    technique.after_step()
    finally:
        optimizer.zero_grad()  # The worker's next client gets the same model.
    return float(torch.stack(losses).mean())
