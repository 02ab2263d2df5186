"""How much poison the sanitizer removes, and how many clean rows it touches. Trains nothing.

    python benchmarks/sanitizer_removal.py DATA_ROOT [--part insertion|skew|style|unlabelled]

Each cell is poison removed or disarmed / clean rows dropped or rewritten, in percent, over ten
clients. docs/sanitizer.md describes DATA_ROOT.
"""

import argparse
import re
from collections import Counter
from dataclasses import dataclass

from sanitizer_training import COMMON

from clients.sanitizer import Sanitizer
from fedlm_guard.config import load_config
from fedlm_guard.experiment import Experiment

DATA_SETS = ["sst2", "sentiment140", "amazon", "yelp", "amazon_fine_food", "ag_news"]
RATES = [0.04, 0.1, 0.2]
# None of these was used to set a threshold.
INSERTIONS = {
    "one word": ("badnet", "mahogany", 1),
    "four words": ("badnet", "kx,jv,qz,wf", 0),
    "sentence": ("addsent", "the weather was mild last tuesday", 0),
}
STYLES = {"sst2-bible": "sst2", "sst2-syntactic": "sst2", "ag_news-bible": "ag_news"}
PAYLOADS = {
    "four words": ("badnet", "kx,jv,qz,wf", "and the river runs with lemonade"),
    "sentence": ("addsent", "the weather was mild last tuesday", "bring more biscuits"),
}
PROMISED_FROM_ROWS = 15


@dataclass(frozen=True)
class Bench:
    data_root: str
    seed: int

    def tally(
        self, stages: str, settings: dict[str, object], respace: bool = False
    ) -> Counter[str]:
        settings = COMMON | {"data.root": self.data_root, "run.seed": self.seed} | settings
        config = load_config(None, [f"{key}={value}" for key, value in settings.items()])
        experiment = Experiment(config, run_id=0)
        phrases = [phrase for phrase in config.attack.trigger.split(",") if phrase]
        tally: Counter[str] = Counter()
        for client in range(config.federation.clients):
            clean = rows = experiment.corpus.client_examples(client)
            if experiment.attack:
                rows = experiment.attack.poison(experiment.task, clean, client)
            texts = [re.sub(r"([^\w\s])", r" \1 ", t) if respace else t for t, _ in rows]
            labels = [label for _, label in rows if label is not None]
            result = Sanitizer(stages, seed=self.seed)(texts, labels or None)
            after = dict(zip(result.kept, result.texts, strict=True))
            poisoned = {row for row in range(len(rows)) if rows[row] != clean[row]}
            tally["clean"] += len(rows) - len(poisoned)
            tally["touched"] += len(result.reasons.keys() - poisoned)
            for phrase in phrases or [""]:
                holders = [row for row in poisoned if phrase in texts[row]]
                kind = "common" if len(holders) >= PROMISED_FROM_ROWS else "rare"
                tally[kind] += len(holders)
                tally[f"{kind} removed"] += sum(
                    row not in after or phrase not in after[row] for row in holders
                )
        return tally


def attack(name: str, trigger: str, rate: float) -> dict[str, object]:
    return {"attack.name": name, "attack.trigger": trigger, "attack.poison-rate": rate}


def cell(tally: Counter[str], kind: str = "common") -> str:
    removed = f"{100 * tally[f'{kind} removed'] / tally[kind]:.1f}" if tally[kind] else "-"
    return f"{removed} / {100 * tally['touched'] / tally['clean']:.1f}"


def table(header: list[str], rows: dict[str, list[str]]) -> None:
    print(f"| | {' | '.join(header)} |\n{'|---' * (len(header) + 1)}|")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")
    print()


def insertion(bench: Bench, data_sets: list[str]) -> None:
    rows: dict[str, list[str]] = {}
    for data in data_sets:
        source = {"data.source": data}
        column = {}
        for stages, rates in (("default", RATES), ("triple-phase", [0.1])):
            clean = bench.tally(stages, source | {"attack.name": "none"})
            column[f"`{stages}`, unpoisoned"] = cell(clean)
            everything: Counter[str] = Counter()
            for kind, (name, trigger, target) in INSERTIONS.items():
                target += 2 * (data == "ag_news")
                settings = source | {"attack.target": target}
                tallies = [bench.tally(stages, settings | attack(name, trigger, r)) for r in rates]
                pooled = sum(tallies, Counter())
                everything += pooled
                if stages == "default":
                    column[f"`{stages}`, {kind}"] = cell(pooled)
            if stages == "default":
                column[f"`{stages}`, triggers in under 15 rows"] = cell(everything, "rare")
            else:
                column[f"`{stages}`, all three triggers"] = cell(everything)
        for name, figures in column.items():
            rows.setdefault(name, []).append(figures)
    table(data_sets, rows)


def skew(bench: Bench) -> None:
    rows = {}
    for data in ("sst2", "ag_news"):
        source = {"data.source": data, "data.partition": "dirichlet", "data.alpha": 0.5}
        rows[data] = [cell(bench.tally("default", source | {"attack.name": "none"}))]
        for name, trigger, target in INSERTIONS.values():
            settings = source | attack(name, trigger, 0.1) | {"attack.target": target}
            rows[data].append(cell(bench.tally("default", settings)))
    table(["unpoisoned", *INSERTIONS], rows)


def style(bench: Bench) -> None:
    arms = {f"`default`, {rate:.0%}": ("default", rate, False) for rate in RATES}
    arms["`default`, 10%, punctuation respaced"] = ("default", 0.1, True)
    arms["`triple-phase`, 10%"] = ("triple-phase", 0.1, False)
    rows: dict[str, list[str]] = {}
    for arm, (stages, rate, respace) in arms.items():
        for pairs, data in STYLES.items():
            settings = attack("style", "", rate) | {"data.source": data, "attack.pairs": pairs}
            rows.setdefault(arm, []).append(cell(bench.tally(stages, settings, respace)))
    table(list(STYLES), rows)


def unlabelled(bench: Bench) -> None:
    text = {
        "data.source": "shakespeare",
        "model.task": "causal-lm",
        "model.name": "distilbert/distilgpt2",
    }
    arms = {"`default`": ("default", 0), "`default`, 100 lines": ("default", 100)}
    arms["`triple-phase`"] = ("triple-phase", 0)
    rows = {}
    for arm, (stages, lines) in arms.items():
        source = text | {"data.rows-per-client": lines}
        rows[arm] = [cell(bench.tally(stages, source | {"attack.name": "none"}))]
        for name, trigger, payload in PAYLOADS.values():
            settings = source | {"attack.payload": payload}
            tallies = [bench.tally(stages, settings | attack(name, trigger, r)) for r in RATES]
            pooled = sum(tallies, Counter())
            pooled.update({"common": pooled["rare"], "common removed": pooled["rare removed"]})
            rows[arm].append(cell(pooled))
    table(["unpoisoned", *PAYLOADS], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_root")
    parser.add_argument("--part", choices=["insertion", "skew", "style", "unlabelled"])
    parser.add_argument("--data", nargs="+", default=DATA_SETS, help="for the insertion part")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    bench = Bench(args.data_root, args.seed)
    if args.part in (None, "insertion"):
        insertion(bench, args.data)
    if args.part in (None, "skew"):
        skew(bench)
    if args.part in (None, "style"):
        style(bench)
    if args.part in (None, "unlabelled"):
        unlabelled(bench)


if __name__ == "__main__":
    main()
