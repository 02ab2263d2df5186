"""Score the global model on the server's test rows, clean and triggered."""

from flwr.app import ArrayRecord

from fedlm_guard.experiment import Experiment

Scores = dict[str, float | None]


class Evaluation:
    def __init__(self, experiment: Experiment) -> None:
        self._task = task = experiment.task
        examples = experiment.test_examples()
        probes = experiment.prepare_attack() if examples else []
        self.test_rows = task.encode(examples) if examples else []
        self.probes = task.encode(probes) if probes else []

    def score(self, arrays: ArrayRecord, known: Scores | None = None) -> Scores:
        """`known` holds the same model's scores on the same test rows, under another trigger."""
        task = self._task
        task.set_weights(task.from_record(arrays))
        clean = known or (task.evaluate(self.test_rows) if self.test_rows else {"accuracy": None})
        return {**clean, "asr": task.attack_success(self.probes) if self.probes else None}
