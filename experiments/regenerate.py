"""Run the sweeps that fit two cores, and write their tables and plots to docs/results/.

    python experiments/regenerate.py DATA_ROOT CELLS [SWEEP]...

CELLS is a folder for the raw runs. Finished ones are kept, so the command can be repeated.
"""

import argparse
import os
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from fedlm_guard.engines.quiet import NO_TELEMETRY
from fedlm_guard.report import figures, tables
from fedlm_guard.report.comparison import Setting, arrange, mean
from fedlm_guard.report.runs import load_runs
from fedlm_guard.sweep.grid import place, read_grid
from fedlm_guard.sweep.runner import run_cells

HERE = Path(__file__).parent
RESULTS = HERE.parent / "docs" / "results"
SWEEPS = {
    file.stem: file
    for file in sorted([*HERE.glob("guard/*.toml"), *HERE.glob("papers/*-small.toml")])
}


def bars(setting: Setting) -> Figure:
    """ASR above the control for each defence and attack, the best defence on top."""
    excess = {
        defence: [mean(setting.runs(a, defence), lambda run: run.excess) for a in setting.attacks]
        for defence in setting.defences
    }
    order = sorted(excess, key=lambda defence: sum(excess[defence]))
    axes = (figure := Figure(figsize=(7, 3), layout="constrained")).subplots()
    places, width = np.arange(len(order)), 0.8 / len(setting.attacks)
    for number, attack in enumerate(setting.attacks):
        heights = [excess[defence][number] for defence in order]
        axes.bar(places - 0.4 + width * (number + 0.5), heights, width, label=attack)
    axes.set_xticks(places, order, rotation=30, ha="right")
    axes.set_ylabel("ASR above the control, points")
    axes.axhline(0, color="black", linewidth=0.8)
    figure.legend(loc="outside upper center", ncols=len(setting.attacks), frameon=False)
    return figure


def plots(name: str, setting: Setting) -> dict[str, Figure]:
    if name == "peers":
        return {name: bars(setting)}
    return {
        f"{name}-{number}": figures.curves(
            {defence: setting.runs(attack, defence) for defence in setting.defences},
            setting.controls(attack),
            "asr",
        )
        for number, attack in enumerate(setting.attacks, 1)
        if name.startswith("figure")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_root")
    parser.add_argument("cells", type=Path)
    parser.add_argument("sweeps", nargs="*", metavar="sweep", help=", ".join(SWEEPS))
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    if unknown := set(args.sweeps) - set(SWEEPS):
        parser.error(f"no sweep is called {min(unknown)}")
    os.environ.update(NO_TELEMETRY)
    RESULTS.mkdir(exist_ok=True)
    for name in args.sweeps or SWEEPS:
        configs = read_grid(SWEEPS[name], [f"data.root={args.data_root}"])
        cells = place(configs, args.cells.absolute())
        if failed := run_cells(cells, args.workers):
            sys.exit("\n".join(f"{cell.name}: {cause}" for cell, cause in failed.items()))
        settings = arrange(load_runs([cell.folder for cell in cells]))
        table = tables.all_runs(settings)
        # Without the last column, whose folders are not kept.
        kept = tables.Table(name, table.header[:-1], [row[:-1] for row in table.rows])
        (RESULTS / f"{name}.csv").write_text(kept.csv().replace("\r", ""), encoding="utf-8")
        with figures.style():
            for title, figure in plots(name, settings[0]).items():
                (RESULTS / f"{title}.png").write_bytes(figures.encode(figure, "png"))


if __name__ == "__main__":
    main()
