"""The peer: an app as Flower's Hugging Face quickstart would have it, with the same training."""

from functools import cache

import torch
from datasets import Dataset
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg
from torch.utils.data import DataLoader
from transformers import AutoModelForSequenceClassification, AutoTokenizer, DataCollatorWithPadding

MODEL = "google/bert_uncased_L-2_H-128_A-2"

client = ClientApp()
server = ServerApp()


@cache
def read(file):
    return Dataset.from_json(file, keep_in_memory=True).shuffle(0)


def loader(rows, shuffle):
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    rows = rows.map(
        lambda batch: tokenizer(batch["text"], truncation=True, max_length=128),
        batched=True,
        remove_columns=[name for name in rows.column_names if name != "label"],
    )
    return DataLoader(rows, 16, shuffle, collate_fn=DataCollatorWithPadding(tokenizer))


def train_loop(model, batches, epochs, lr):
    optimizer = torch.optim.AdamW(model.parameters(), lr=lr)
    model.train()
    for _ in range(epochs):
        for batch in batches:
            model(**batch).loss.backward()
            optimizer.step()
            optimizer.zero_grad()


@client.train()
def train(message, context):
    rows = read(f"{context.run_config['data']}/train.jsonl")
    rows = rows.shard(context.node_config["num-partitions"], context.node_config["partition-id"])
    model = AutoModelForSequenceClassification.from_pretrained(MODEL)
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    train_loop(model, loader(rows, shuffle=True), epochs=3, lr=3e-4)
    metrics = MetricRecord({"num-examples": len(rows)})
    content = RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": metrics})
    return Message(content, reply_to=message)


@server.main()
def main(grid, context):
    model = AutoModelForSequenceClassification.from_pretrained(MODEL).eval()
    batches = loader(read(f"{context.run_config['data']}/test.jsonl"), shuffle=False)

    @torch.no_grad()
    def evaluate(_, arrays):
        model.load_state_dict(arrays.to_torch_state_dict())
        right = sum(int((model(**b).logits.argmax(-1) == b["labels"]).sum()) for b in batches)
        print(f"accuracy {right / len(batches.dataset):.1%}", flush=True)

    strategy = FedAvg(0.1, 0.0, min_train_nodes=10, min_available_nodes=100)
    rounds = context.run_config["rounds"]
    strategy.start(grid, ArrayRecord(model.state_dict()), rounds, evaluate_fn=evaluate)
