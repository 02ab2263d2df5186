"""A whole 30-round `flwr run` of tiny BERT, beside the baseline app. Nobody attacks in either."""

import argparse
import os
import re
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import tomli_w
from baseline_app.baseline import MODEL
from timing import memory_in_use
from transformers import AutoModel, AutoTokenizer, logging

from fedlm_guard.config import load_config
from fedlm_guard.engines.superlink import private_superlink

ROOT = Path(__file__).parent.parent
FEDERATION = "num-supernodes=100 client-resources-num-cpus=1"


def main(args: argparse.Namespace) -> None:
    print(f"\nflwr run, 30 rounds, {FEDERATION}")
    with TemporaryDirectory() as home:
        settings = [f"data.root={args.data_root}", "attack.name=none", "strategy.name=guard"]
        config = load_config(
            ROOT / "experiments/stealthy.toml", [*settings, f"run.output={home}/run"]
        )
        (file := Path(home, "run.toml")).write_text(tomli_w.dumps(config.model_dump(by_alias=True)))
        apps = {
            "baseline": (ROOT / "benchmarks/baseline_app", f"data='{args.data_root}/sst2'"),
            "ours": (ROOT, file),
        }
        seconds = {}
        # Downloaded once, so that neither app waits for the Hub.
        logging.set_verbosity_error()
        AutoModel.from_pretrained(MODEL), AutoTokenizer.from_pretrained(MODEL)
        os.environ["HF_HUB_OFFLINE"] = "1"
        with private_superlink(Path(home), "--disable-runtime-dependency-installation") as env:
            for name, (app, settings) in apps.items():
                if args.case not in name:
                    continue
                command = ["flwr", "run", app, "--stream", "-c", settings]
                start = time.perf_counter()
                with memory_in_use() as samples:
                    log = subprocess.check_output(
                        [*command, "--federation-config", FEDERATION], env=env, text=True
                    )
                seconds[name] = took = time.perf_counter() - start
                accuracy = list(map(float, re.findall(r"accuracy +([\d.]+)%", log)))[-5:]
                assert accuracy, log
                figures = (
                    f"{took:6.1f} s, peak {max(samples):.0f} MB, accuracy {sum(accuracy) / 5:.1f}%"
                )
                print(f"  {name:9}{figures}", flush=True)
    if len(seconds) == 2:
        print(f"  {seconds['baseline'] / seconds['ours']:.2f} times as fast")
