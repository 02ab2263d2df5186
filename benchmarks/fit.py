"""One client's round, from the global ArrayRecord to its own, beside a plain training loop.

Both have their model loaded already, use one thread, and pad each batch to its longest row.
"""

import argparse
from pathlib import Path
from statistics import fmean, stdev

import torch
from baseline_app.baseline import train_loop
from flwr.app import ArrayRecord
from timing import interleaved
from torch.utils.data import DataLoader
from transformers import DataCollatorForLanguageModeling, DataCollatorWithPadding

from fedlm_guard.config import load_config
from fedlm_guard.evaluation import Evaluation
from fedlm_guard.experiment import Experiment

ROOT = Path(__file__).parent.parent
CASES = {
    "bert-base": ("pyproject-flwr.toml", ["data.rows-per-client=64", "train.epochs=2"]),
    "distilgpt2": ("experiments/shakespeare.toml", []),
    "tiny BERT": ("experiments/stealthy.toml", []),
}


def run_case(name: str, args: argparse.Namespace) -> None:
    file, changes = CASES[name]
    common = [f"data.root={args.data_root}", "attack.name=none", "data.test-rows=100"]
    config = load_config(ROOT / file, [*common, *changes])
    experiment = Experiment(config, 0)
    task, examples = experiment.task, experiment.corpus.client_examples(0)
    start = task.to_record(task.get_weights())
    plain = task.auto_class.from_config(task.model.config).to(task.device)
    results = {"plain": [], "ours": []}  # from each pass, with another order of the rows

    def ours() -> None:
        this_round = {"server-round": 1 + len(results["ours"])}
        weights, _, _ = experiment.client(0, 1).fit(task.from_record(start), this_round)
        results["ours"].append(task.to_record(weights))

    def peer() -> None:
        plain.load_state_dict(start.to_torch_state_dict(), strict=False)
        rows = [{"input_ids": row.tokens, "label": row.label} for row in task.encode(examples)]
        collate = DataCollatorWithPadding(task.tokenizer)
        if not task.labelled:
            rows = [{"input_ids": row["input_ids"]} for row in rows]
            collate = DataCollatorForLanguageModeling(task.tokenizer, mlm=False)
        batches = DataLoader(
            rows, config.train.batch_size, True, collate_fn=lambda r: collate(r).to(task.device)
        )
        train_loop(plain, batches, config.train.epochs, config.train.lr)
        results["plain"].append(ArrayRecord(dict(plain.named_parameters())))

    seconds = interleaved({"plain": peer, "ours": ours}, args.repeats)
    print(
        f"\nfit, {name}, on {task.device}: {seconds['plain'] / seconds['ours']:.2f} times as fast"
    )
    evaluation = Evaluation(experiment)
    for key, records in results.items():
        passes = [evaluation.score(arrays) for arrays in records]
        scores = {k: [s[k] for s in passes] for k in passes[0] if k != "asr"}
        figures = (f"{k} {fmean(v):.3f} ± {stdev(v):.3f}" for k, v in scores.items())
        print(f"  {key:6}{seconds[key]:7.2f} s", *figures, sep="  ", flush=True)


def main(args: argparse.Namespace) -> None:
    torch.set_num_threads(1)
    for name in CASES:
        if args.case in name:
            run_case(name, args)
