"""The ClientApp. It keeps no state: each message says which client to be."""

from typing import cast

from flwr.app import ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from fedlm_guard.config import Config
from fedlm_guard.virtual_grid import ASSIGNMENT, REPORT

app = ClientApp()


@app.train()
def train(message: Message, context: Context) -> Message:
    # Not at the top: Flower imports this module before it starts Ray, and torch takes seconds.
    from fedlm_guard.experiment import Experiment
    from fedlm_guard.tasks.hardware import threads

    config = Config.from_flat(context.run_config)
    assignment = cast(dict[str, int], message.content[ASSIGNMENT])
    (arrays,) = message.content.array_records.values()
    with threads(config.train.threads):
        experiment = Experiment(config, context.run_id)
        client = experiment.client(assignment["client"], assignment["round"])
        weights, count, metrics = client.fit(
            experiment.task.from_record(arrays), {"server-round": assignment["round"]}
        )
    content = RecordDict(
        {
            "arrays": experiment.task.to_record(weights),
            "metrics": MetricRecord({"num-examples": count, "loss": float(metrics.pop("loss"))}),
            REPORT: ConfigRecord({"device": experiment.task.device.type, **metrics}),
        }
    )
    return Message(content, reply_to=message)
