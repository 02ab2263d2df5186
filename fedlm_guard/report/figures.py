"""A report's figures. They are narrow, so that a phone shows their text at a readable size."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fedlm_guard.report.comparison import Setting, mean
from fedlm_guard.report.runs import TOLERATED_EXCESS, Run

STYLE: Any = {
    "text.parse_math": False,  # Labels hold users' text.
    "svg.fonttype": "none",
    "svg.hashsalt": "fixed",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
WIDTH, HEIGHT, LEGEND_LINE = 4.4, 2.7, 0.2  # inches
LONGEST_LABEL = 46
MARKERS = "osD^vP*X<>h"
Y_LABELS = {"asr": "ASR, %", "accuracy": "Accuracy, %", "perplexity": "Perplexity"}
FATES = {  # by whether it attacked, and whether it was accepted
    (False, True): ("honest, accepted", "0.75", "."),
    (False, False): ("honest, left out", "tab:orange", "x"),
    (True, False): ("{}, left out", "tab:blue", "x"),
    (True, True): ("{}, accepted", "tab:red", "o"),
}


def encode(figure: Figure, kind: str) -> bytes:
    metadata = {"Date": None} if kind == "svg" else None
    figure.savefig(data := BytesIO(), format=kind, dpi=160, metadata=metadata)
    return data.getvalue()


def style() -> Any:
    """Encloses drawing and encoding."""
    return mpl.rc_context(STYLE)


def curves(lines: Mapping[str, Sequence[Run]], controls: Sequence[Run], metric: str) -> Figure:
    """Each line is the mean over its runs' seeds."""
    axes = _axes("Round", Y_LABELS[metric])
    attacked = [run.config.window for runs in lines.values() for run in runs if run.attacked]
    if attacked:
        last = max(len(run.rounds) for runs in lines.values() for run in runs)
        end = min(attacked[0][-1], last)
        axes.axvspan(attacked[0][0] - 0.5, end + 0.5, color="mistyrose", label="attack window")
    for number, (label, runs) in enumerate(lines.items()):
        if runs:
            axes.plot(*_mean_curve(runs, metric), label=label, markersize=3, **_look(number))
    if controls:
        axes.plot(*_mean_curve(controls, metric), "k--", linewidth=1.2, label="control")
    if metric == "asr":
        axes.set_ylim(-3, 103)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _with_legend(axes)


def clients(run: Run) -> Figure:
    entries = [(line["round"], entry) for line in run.rounds for entry in line["clients"]]
    hostile = {entry["client"] for _, entry in entries if entry["attacking"]}
    order = sorted(
        {e["client"] for _, e in entries}, key=lambda client: (client in hostile, client)
    )
    height = {client: position for position, client in enumerate(order)}
    axes = _axes("Round", f"Clients, {run.role} ones on top" if hostile else "Clients")
    for fate, (label, colour, marker) in FATES.items():
        points = [
            (number, height[entry["client"]])
            for number, entry in entries
            if (entry["attacking"], entry["status"] == "accepted") == fate
        ]
        if points:
            label = f"{label.format(run.role)} ({len(points)})"
            axes.plot(*np.transpose(points), marker, color=colour, markersize=4, label=label)
    axes.set_yticks([])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _with_legend(axes)


def protection(setting: Setting) -> Figure | None:
    """A point for each defence and attack. The lower left corner is best."""
    cost = "Perplexity above the control, %" if setting.generative else "Accuracy lost, points"
    axes = _axes(cost, "ASR above the control, points")
    for number, defence in enumerate(setting.defences):
        groups = [setting.runs(attack, defence) for attack in setting.attacks]
        points: list[Any] = [
            (mean(runs, lambda run: run.cost), mean(runs, lambda run: run.excess))
            for runs in groups
            if any(run.attacked and run.excess is not None for run in runs)
        ]
        if points:
            axes.plot(*np.transpose(points), linestyle="", label=defence, **_look(number))
    if not axes.lines:
        return None
    axes.axhline(
        TOLERATED_EXCESS, color="0.6", linestyle=":", label="limit for a backdoor kept out"
    )
    return _with_legend(axes)


def _mean_curve(runs: Sequence[Run], metric: str) -> tuple[list[int], Any]:
    return runs[0].curve(metric)[0], np.mean([run.curve(metric)[1] for run in runs], axis=0)


def _look(number: int) -> dict[str, Any]:
    return {"color": f"C{number % 10}", "marker": MARKERS[number % len(MARKERS)]}


def _axes(x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(WIDTH, HEIGHT), layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    return axes


def _with_legend(axes: Axes) -> Figure:
    figure: Any = axes.figure
    handles, labels = axes.get_legend_handles_labels()
    labels = [t if len(t) <= LONGEST_LABEL else f"{t[: LONGEST_LABEL - 1]}…" for t in labels]
    columns = 2 if max(map(len, labels), default=0) <= LONGEST_LABEL / 2 else 1
    figure.set_figheight(HEIGHT + LEGEND_LINE * -(-len(labels) // columns))
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)
    return figure  # type: ignore[no-any-return]
