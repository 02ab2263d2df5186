"""The ClientApp. It keeps no state but secure aggregation's keys: a message says who to be."""

from logging import ERROR
from typing import Any, cast

from flwr.app import ConfigRecord, Context, Error, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.clientapp.typing import ClientAppCallable
from flwr.common import Code, FitRes, Status, log, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.common.constant import ErrorCode
from flwr.compat.common.recorddict_compat import fitres_to_recorddict, recorddict_to_fitins

from fedlm_guard.config import Config
from fedlm_guard.messages import ASSIGNMENT, MOST_SECURE_ROWS, REPORT
from fedlm_guard.preload import import_libraries


def _is_device(message: Message, context: Context) -> bool:
    """A node's own config decides, whatever the server says."""
    return "data.source" in context.node_config or "classes" in message.content[ASSIGNMENT]


def _keep_errors_local(message: Message, context: Context, app: ClientAppCallable) -> Message:
    """Flower sends an exception's text to the server, and that text may quote a row."""
    try:
        return app(message, context)
    except Exception as error:
        if not _is_device(message, context):
            raise
        log(ERROR, "fedlm-guard failed on this node", exc_info=error)
        reason = f"{type(error).__name__}; the node's log has the cause"
        return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, reason), reply_to=message)


def _mask_if_secure(message: Message, context: Context, app: ClientAppCallable) -> Message:
    if not Config.from_flat(context.run_config).federation.secure_aggregation:
        return app(message, context)
    from flwr.client.mod import secaggplus_mod

    return secaggplus_mod(message, context, app)


app = ClientApp(mods=[_keep_errors_local, _mask_if_secure])


@app.train()
def train(message: Message, context: Context) -> Message:
    # Not at the top: torch takes seconds, and only this message needs it.
    import_libraries()
    from fedlm_guard.experiment import Experiment
    from fedlm_guard.node import node_experiment
    from fedlm_guard.tasks.hardware import threads

    config = Config.from_flat(context.run_config)
    assignment = cast(dict[str, Any], message.content[ASSIGNMENT])
    server_round, secure = assignment["round"], config.federation.secure_aggregation
    with threads(config.train.threads):
        if _is_device(message, context):
            client_id = context.node_id
            experiment = node_experiment(config, context, tuple(assignment["classes"]))
        else:
            client_id, experiment = assignment["client"], Experiment(config, context.run_id)
        if secure:
            start = parameters_to_ndarrays(recorddict_to_fitins(message.content, True).parameters)
        else:
            start = experiment.task.from_record(*message.content.array_records.values())
        client = experiment.client(client_id, server_round)
        weights, count, metrics = client.fit(start, {"server-round": server_round})

    loss = float(metrics.pop("loss"))
    if secure:
        update = [(new - old).astype(float) for new, old in zip(weights, start, strict=True)]
        rows = min(count, MOST_SECURE_ROWS)
        result = FitRes(Status(Code.OK, ""), ndarrays_to_parameters(update), rows, {"loss": loss})
        content = fitres_to_recorddict(result, keep_input=False)
    else:
        content = RecordDict(
            {
                "arrays": experiment.task.to_record(weights),
                "metrics": MetricRecord({"num-examples": count, "loss": loss}),
            }
        )
    attacking = experiment.attacks(client_id, server_round)
    content[REPORT] = ConfigRecord(
        {"device": experiment.task.device.type, "attacking": attacking, **metrics}
    )
    return Message(content, reply_to=message)
