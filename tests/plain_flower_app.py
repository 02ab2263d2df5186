"""An ordinary Flower app. Four nodes add about 1 to each weight, and the fifth about 100."""

import numpy as np
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.simulation import run_simulation

from fedlm_guard import FedAvg, Flame, Guard, MultiKrum, NormClipping, WeakDP

client, server = ClientApp(), ServerApp()


@client.train()
def train(message, context):
    (weights,) = message.content["arrays"].to_numpy_ndarrays()
    node = context.node_config["partition-id"]
    step = np.random.default_rng(node).normal(1, 0.01, weights.shape) * (100 if node == 4 else 1)
    content = {
        "arrays": ArrayRecord([weights + step]),
        "metrics": MetricRecord({"num-examples": 8}),
    }
    return Message(RecordDict(content), reply_to=message)


@server.main()
def main(grid, context):
    for rule in (FedAvg, NormClipping, WeakDP, MultiKrum, Flame, Guard):
        strategy = rule(min_train_nodes=5, fraction_evaluate=0.0)
        result = strategy.start(grid, ArrayRecord([np.zeros(50)]), num_rounds=2)
        print("RESULT", rule.__name__, result.arrays.to_numpy_ndarrays()[0].mean())


if __name__ == "__main__":
    run_simulation(server, client, 5, backend_config={"client_resources": {"num_cpus": 1}})
