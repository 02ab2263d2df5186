"""A real device: its own rows, its own sanitizer, and no attack unless its owner allows one."""

from flwr.app import Context

from clients.names import unknown
from fedlm_guard.config import Config
from fedlm_guard.data.corpus import load_own_rows
from fedlm_guard.errors import InputError
from fedlm_guard.experiment import Experiment, task_class

OWN_SETTINGS = (
    "data.source",
    "data.root",
    "data.text-column",
    "data.label-column",
    "sanitizer.stages",
    "sanitizer.options",
    "train.device",
)
NODE_KEYS = (*OWN_SETTINGS, "attack.allow")


def node_experiment(config: Config, context: Context, classes: tuple[str, ...]) -> Experiment:
    node = context.node_config
    # Other apps on the node may have keys of their own, but not in this project's sections.
    for key in node.keys() - NODE_KEYS:
        if "." in key and key.partition(".")[0] in Config.model_fields:
            raise InputError(unknown("node config key", key, NODE_KEYS))
    if "data.source" not in node:
        raise InputError("The node config names no data.source.")

    hostile = node.get("attack.allow") is True and config.attack.active
    # The run's data.root is a folder of the server, and must not redirect the node's file.
    settings = {"data.root": ""} | {key: node[key] for key in OWN_SETTINGS if key in node}
    config = config.replace(settings if hostile else settings | {"attack.name": "none"})
    corpus = load_own_rows(config.data, task_class(config).labelled, classes)
    return Experiment(config, context.run_id, corpus, [context.node_id] if hostile else [])
