"""An honest client."""

from collections.abc import Sequence

from flwr.client import NumPyClient
from flwr.common import NDArrays, Scalar

from clients.sanitizer import Sanitizer
from clients.seeds import stream
from clients.task import Example, Task
from clients.training import Training, train

FitResult = tuple[NDArrays, int, dict[str, Scalar]]


class BenignClient(NumPyClient):
    """Trains on its rows, after the pre-training hook `sanitizer` has seen them.

    It keeps nothing between rounds: `seed`, `client_id` and the round fix its result.
    """

    def __init__(
        self,
        task: Task,
        examples: Sequence[Example],
        training: Training,
        *,
        seed: int,
        client_id: int,
        sanitizer: Sanitizer | None = None,
    ) -> None:
        self.task = task
        self.examples = examples
        self.training = training
        self.seed = seed
        self.client_id = client_id
        self.sanitizer = sanitizer

    def fit(self, parameters: NDArrays, config: dict[str, Scalar]) -> FitResult:
        examples, counts = self.before_training()
        self.task.set_weights(parameters)
        rng = stream(self.seed, "training", int(config["server-round"]), self.client_id)
        loss = train(self.task, examples, self.training, rng)
        return self.task.get_weights(), len(examples), {"loss": loss, **counts}

    def before_training(self) -> tuple[Sequence[Example], dict[str, int]]:
        """The rows to train on, and the counts that the server may know about them."""
        if self.sanitizer is None:
            return self.examples, {}
        labels = [label for _, label in self.examples if label is not None]
        result = self.sanitizer([text for text, _ in self.examples], labels or None)
        examples = [
            Example(text, self.examples[row].label)
            for text, row in zip(result.texts, result.kept, strict=True)
        ]
        return examples, {f"sanitizer.{name}": n for name, n in result.counts().items()}
