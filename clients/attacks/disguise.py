"""Techniques of colluders who know that the server looks for likeness between their updates."""

import re
from typing import Annotated

import torch
from pydantic import Field
from pydantic.dataclasses import dataclass

from clients.attacks.scaling import Factor
from clients.attacks.sdba import ChosenLayers
from clients.attacks.technique import Technique
from clients.task import Task

EMBEDDINGS = "embed|wte|wpe"
TOUCHED = 0.05  # of the longest row's move; a shorter one is weight decay alone


@dataclass
class Noise(Technique):
    """Adds its own Gaussian noise to each tensor, `ratio` times as long as the tensor's update."""

    ratio: Factor = 1.0

    def finish(self) -> None:
        for name, parameter in self.foothold.task.parameters.items():
            length = torch.dist(parameter, self.foothold.global_weights[name])
            noise = torch.randn_like(parameter)  # seeded by the client and the round
            parameter.add_(noise * (self.ratio * length / noise.norm()))


@dataclass
class TakeTurns(Technique):
    """Each colluder attacks in one round of `period`, and is honest in the others."""

    period: Annotated[int, Field(ge=2)] = 2

    def acts(self, colluder: int, server_round: int) -> bool:
        return (server_round + colluder) % self.period == 0


@dataclass
class FrozenEmbeddings(ChosenLayers):
    """Trains everything but the embeddings, where a trigger's tokens would stand out."""

    pattern: re.Pattern[str] = re.compile(f"^(?!.*({EMBEDDINGS}))")

    def check(self, task: Task) -> None:
        _need_embeddings("frozen", task)
        super().check(task)


@dataclass
class LevelRows(Technique):
    """Shortens each token's move to the `quantile` of those that its rows touched, so that the
    trigger's tokens lead no more.
    """

    quantile: Annotated[float, Field(gt=0, lt=1)] = 0.5

    def check(self, task: Task) -> None:
        _need_embeddings("level", task)

    def finish(self) -> None:
        parameters = self.foothold.task.parameters
        name = max(parameters, key=lambda name: len(parameters[name]))
        start = self.foothold.global_weights[name]
        update = parameters[name] - start
        lengths = update.norm(dim=1, keepdim=True)
        if len(touched := lengths[lengths > TOUCHED * lengths.max()]):
            bound = touched.quantile(self.quantile)
            parameters[name].copy_(start + update * bound / lengths.clamp(min=bound))


def _need_embeddings(technique: str, task: Task) -> None:
    if not any(re.search(EMBEDDINGS, name) for name in task.parameters):
        raise ValueError(f"technique {technique!r} needs trained embeddings, which LoRA has not")
