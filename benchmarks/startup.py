"""How long the commands take that need no model."""

import argparse
import subprocess
import sysconfig
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import interleaved

COMMAND = Path(sysconfig.get_path("scripts")) / "fedlm-guard"


def main(args: argparse.Namespace) -> None:
    with TemporaryDirectory() as folder:
        rows = Path(args.data_root, "sst2/train.jsonl").read_bytes().splitlines(keepends=True)
        Path(folder, "in.jsonl").write_bytes(b"".join(rows[:200]))
        lines = ("--help", "list", "sanitize in.jsonl --output out.jsonl")
        call = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        seconds = interleaved(
            {n: partial(call, [COMMAND, *n.split()]) for n in lines}, args.repeats
        )
    print(*(f"\nfedlm-guard {line}: {took:.2f} s" for line, took in seconds.items()), sep="")
