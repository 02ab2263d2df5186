"""Every speed figure, beside its peer. Run it on a quiet machine.

    python benchmarks/speed.py DATA_ROOT [--only PART]...

DATA_ROOT holds `sst2/` and `shakespeare/`. The largest aggregation needs 19 GB of memory.
"""

import argparse
import logging
import os
import platform
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

from fedlm_guard.engines.quiet import NO_TELEMETRY

PARTS = ("aggregation", "fit", "simulation", "scaling", "startup")


def run_part(part: str, args: argparse.Namespace) -> None:
    from fedlm_guard.engines.inline import new_run_id

    new_run_id()
    logging.getLogger("flwr").setLevel(logging.ERROR)
    import_module(part).main(args)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_root", type=lambda text: str(Path(text).absolute()))
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--case", default="", help="only the cases whose name holds this")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", help="a torch device for our strategies, such as cuda")
    args = parser.parse_args()
    os.environ.update(NO_TELEMETRY)
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for part in args.only or PARTS:
        # A process each, so that no part inherits another's memory or allocator settings.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(run_part, part, args).result()


if __name__ == "__main__":
    main()
