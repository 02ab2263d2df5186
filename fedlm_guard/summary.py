"""From a run's rounds to `summary.json`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from statistics import fmean
from typing import Any

from fedlm_guard.config import Config

FORMAT = 1
SMOOTHED_ROUNDS = 5  # single rounds are noisy
PACKAGES = ("fedlm-guard", "flwr", "flwr-datasets", "numpy", "peft", "torch", "transformers")

Record = Mapping[str, Any]


def is_evaluated(config: Config, server_round: int) -> bool:
    run = config.run
    return server_round % run.evaluate_every == 0 or server_round > run.rounds - SMOOTHED_ROUNDS


def summarise(
    config: Config, initial: Record, records: Sequence[Record], setup_seconds: Mapping[str, float]
) -> dict[str, Any]:
    """`initial` holds the metrics before round 1."""
    last = records[-SMOOTHED_ROUNDS:]
    entries = [entry for record in records for entry in record["clients"]]
    seconds = Counter(setup_seconds)
    for record in records:
        seconds.update(record["seconds"])
    return {
        "format": FORMAT,
        "versions": {package: version(package) for package in PACKAGES},
        "rounds": len(records),
        **{
            metric: None if value is None else fmean(record[metric] for record in last)
            for metric, value in initial.items()
        },
        **_attack_figures(config, [initial["asr"], *(record["asr"] for record in records)]),
        "attackers-rejected": _rejected_share([e for e in entries if e["attacking"]]),
        "honest-rejected": _rejected_share([e for e in entries if not e["attacking"]]),
        "dropped-replies": sum(entry["status"] == "dropped" for entry in entries),
        "skipped-rounds": sum(record["skipped"] is not None for record in records),
        "initial": initial,
        "seconds": dict(seconds),
    }


def lifespan(asr: Sequence[float], start: int, end: int) -> tuple[int, bool]:
    """Rounds after `end` until ASR above its level before `start` has halved, and whether the
    run ended first. `asr[r]` is round r's, and `asr[0]` the initial model's.
    """
    baseline = fmean(asr[max(0, start - SMOOTHED_ROUNDS) : start])
    excess = asr[end] - baseline
    if excess <= 0:
        return 0, False
    for rounds, rate in enumerate(asr[end + 1 :], 1):
        if rate - baseline <= excess / 2:
            return rounds, False
    return len(asr) - 1 - end, True


def _attack_figures(config: Config, asr: Sequence[Any]) -> dict[str, Any]:
    figures = {"final-asr": asr[-1], "peak-asr": None, "lifespan": None, "lifespan-open": None}
    start, last = config.attack.start, len(asr) - 1
    if asr[-1] is None:
        return figures
    # Before the window, a barely trained model may put everything in the target class.
    figures["peak-asr"] = max(rate for rate in asr[min(start, last) :] if rate is not None)
    if config.attack.active and start <= last and None not in asr:
        end = min(config.window[-1], last)
        figures["lifespan"], figures["lifespan-open"] = lifespan(asr, start, end)
    return figures


def _rejected_share(entries: Sequence[Record]) -> float | None:
    """Among the updates that were screened."""
    judged = [e["status"] == "rejected" for e in entries if e["status"] in ("accepted", "rejected")]
    return fmean(judged) if judged else None
