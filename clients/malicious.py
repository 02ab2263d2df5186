"""A client that plants a backdoor."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import torch
from flwr.common import NDArrays, Scalar

from clients.attacks.attack import Attack
from clients.benign import BenignClient, FitResult
from clients.foothold import Foothold
from clients.seeds import stream
from clients.training import train


class MaliciousClient(BenignClient):
    """Within the attack's window it skips the sanitizer, poisons its rows and may shape its
    update. Outside it, it is a `BenignClient`.
    """

    def __init__(self, *args: Any, attack: Attack, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.attack = attack

    def fit(self, parameters: NDArrays, config: dict[str, Scalar]) -> FitResult:
        server_round, attack, task = int(config["server-round"]), self.attack, self.task
        if not attack.acts(self.client_id, server_round):
            return super().fit(parameters, config)

        examples = attack.poison(task, self.examples, self.client_id)
        training = replace(
            self.training,
            lr=self.training.lr * attack.lr_scale,
            epochs=attack.epochs or self.training.epochs,
        )
        task.set_weights(parameters)
        keys = (server_round, self.client_id)
        foothold = Foothold(task, self.examples, self.training, stream(self.seed, "clean", *keys))
        with ExitStack() as stack:
            for technique in attack.techniques:
                stack.enter_context(technique.applied(foothold))
            rng = stream(self.seed, "training", *keys)
            loss = train(task, examples, training, rng, attack.techniques)
            with torch.no_grad():
                for technique in attack.techniques:
                    technique.finish()
        return task.get_weights(), len(examples), {"loss": loss}
