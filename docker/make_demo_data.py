"""Give each node of compose.yaml a file of synthetic reviews, unless it has a file already."""

import argparse
import csv
from pathlib import Path

from fedlm_guard.data import builtin

ROWS = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(__file__).parent)
    parser.add_argument("--nodes", type=int, default=4)
    args = parser.parse_args()
    columns = builtin.generate("train")
    rows = list(zip(*columns.values(), strict=True))
    for node in range(args.nodes):
        path = args.folder / "data" / f"node{node + 1}" / "train.csv"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows([list(columns), *rows[node :: args.nodes][:ROWS]])


if __name__ == "__main__":
    main()
