"""The sanitizer benchmark: attack success after federated training, with and without it.

    python benchmarks/sanitizer_training.py DATA_ROOT --output DIR [--only 'sst2.*']

A finished run is kept, so the script can be stopped and started again. Use a new DIR after
changing the code. docs/sanitizer.md describes DATA_ROOT.
"""

import argparse
import json
import shutil
import subprocess
from fnmatch import fnmatch
from pathlib import Path

COMMON = {
    "model.name": "google/bert_uncased_L-2_H-128_A-2",
    "federation.clients": 10,
    "federation.per-round": 4,
    "run.rounds": 12,
    "train.epochs": 1,
    "train.batch-size": 16,
    "train.lr": 5e-4,
    "data.max-length": 64,
    "data.test-rows": 2000,
    "strategy.name": "fedavg",
    "attack.mode": "poisoned-data",
    "attack.clients": 10,
    "attack.start": 1,
    "attack.poison-rate": 0.1,
}
WORDS = {"attack.name": "badnet", "attack.trigger": "kx,jv,qz,wf", "attack.target": 0}
SENTENCE = {
    "attack.name": "addsent",
    "attack.trigger": "the weather was mild last tuesday",
    "attack.target": 0,
}
STYLE = {"attack.name": "style", "attack.target": 1}
CASES = {
    "sst2.words": WORDS,
    "sst2.sentence": SENTENCE,
    "sentiment140.words": WORDS,
    "amazon.words": WORDS,
    "yelp.sentence": SENTENCE,
    "amazon_fine_food.words": WORDS,
    "ag_news.sentence": SENTENCE | {"attack.target": 3},
    "sst2.bible": STYLE | {"attack.pairs": "sst2-bible"},
    "sst2.syntactic": STYLE | {"attack.pairs": "sst2-syntactic"},
    "ag_news.bible": STYLE | {"attack.pairs": "ag_news-bible"},
}
ARMS = {
    "control": {"attack.clients": 0, "sanitizer.stages": "none"},
    "undefended": {"sanitizer.stages": "none"},
    "triple-phase": {"sanitizer.stages": "triple-phase"},
    "default": {"sanitizer.stages": "default"},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_root", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--only", default="*", help="train only these DATA.TRIGGER.ARM names")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()

    lines = [f"| ASR / accuracy, % | {' | '.join(ARMS)} |", "|---" * (len(ARMS) + 1) + "|"]
    for case, attack in CASES.items():
        data = {"data.root": args.data_root, "data.source": case.split(".")[0]}
        cells = []
        for arm, defence in ARMS.items():
            folder = args.output / f"{case}.{arm}.{args.seed}"
            summary = folder / "summary.json"
            if not summary.exists() and fnmatch(f"{case}.{arm}", args.only):
                shutil.rmtree(folder, ignore_errors=True)
                settings = COMMON | data | attack | defence | {"run.seed": args.seed}
                command = ["fedlm-guard", "run", "--engine=inline", f"--output={folder}"]
                subprocess.run(
                    command + [f"--set={k}={v}" for k, v in settings.items()], check=True
                )
            if summary.exists():
                figures = json.loads(summary.read_text())
                cells.append(f"{100 * figures['asr']:.1f} / {100 * figures['accuracy']:.1f}")
            else:
                cells.append("not run")
        lines.append(f"| {case} | {' | '.join(cells)} |")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
