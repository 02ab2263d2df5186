"""What a run prints. Plain lines, because `flwr run --stream` relays them as a log."""

from pathlib import Path
from typing import Any

from fedlm_guard.config import Config


def say(line: str) -> None:
    print(line, flush=True)


def opening(config: Config, data: str, device: str, folder: Path, simulated: bool) -> None:
    attack, federation, window = config.attack, config.federation, config.window
    threat = "none"
    clients = f"{federation.clients} clients, {federation.per_round} a round"
    if not simulated:
        clients = f"nodes train on their own rows, up to {federation.per_round} a round"
    if attack.active and not simulated:
        threat = f"{attack.name}, only on nodes whose own config allows it"
    elif attack.active and window:
        threat = (
            f"{attack.name} ({attack.mode}), {attack.clients} clients, "
            f"rounds {window.start} to {window[-1]}"
        )
    elif attack.active:
        threat = f"{attack.name}, which never starts: attack.start is after the last round"
    elif attack.name != "none":
        threat = f"none; a control that measures the {attack.name} trigger"
    say(f"Run folder: {folder}")
    say(f"Data:       {data}; {clients}")
    say(f"Model:      {config.model.name} ({config.model.task}) on {device}")
    say(f"Attack:     {threat}")
    say(f"Defence:    strategy {config.strategy.name}, sanitizer {config.sanitizer.stages}")


def round_done(record: dict[str, Any], rounds: int) -> None:
    parts = [f"Round {record['round']:>{len(str(rounds))}}/{rounds}", *_scores(record, "asr")]
    for label, attacking in (("attackers", True), ("honest", False)):
        statuses = [c["status"] for c in record["clients"] if c["attacking"] == attacking]
        if statuses:
            parts.append(f"{label} rejected {statuses.count('rejected')}/{len(statuses)}")
    say("  ".join([*parts, f"{sum(record['seconds'].values()):.1f} s"]))
    for client in record["clients"]:
        if client["status"] == "dropped":
            say(f"  Client {client['client']} dropped: {client['reason']}")


def closing(summary: dict[str, Any], asr_metric: str, folder: Path) -> None:
    say(f"Finished {summary['rounds']} rounds in {sum(summary['seconds'].values()):.0f} s.")
    say(f"Result:     {'  '.join(_scores(summary, asr_metric)) or 'not scored: no test rows'}")
    shares = [
        f"{summary[f'{key}-rejected']:.0%} of {label} updates"
        for key, label in (("attackers", "hostile"), ("honest", "honest"))
        if summary[f"{key}-rejected"] is not None
    ]
    say(f"Rejected:   {', '.join(shares)}")
    if summary["lifespan"]:
        bound = "over " if summary["lifespan-open"] else ""
        peak, rounds = summary["peak-asr"], summary["lifespan"]
        say(f"Backdoor:   peak ASR {peak:.1%}, lifespan {bound}{rounds} rounds")
    if summary["asr"] is not None:
        say("ASR is the trigger's success rate; compare it with a control (attack.clients=0).")
    say(f"Run folder: {folder}")


def _scores(figures: dict[str, Any], asr_metric: str) -> list[str]:
    if figures["accuracy"] is None:
        return []
    scores = [f"accuracy {figures['accuracy']:6.1%}"]
    if "perplexity" in figures:
        scores.append(f"perplexity {figures['perplexity']:.4g}")
    if figures[asr_metric] is not None:
        scores.append(f"ASR {figures[asr_metric]:6.1%}")
    return scores
