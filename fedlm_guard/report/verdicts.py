"""The sentences that open a report: did the backdoor get in, and what did the defence cost?"""

from collections import defaultdict
from collections.abc import Sequence

from fedlm_guard.report.comparison import Setting, mean
from fedlm_guard.report.runs import TOLERATED_EXCESS, Run

ADD_CONTROL = "For a firm answer, report it together with a control (attack.clients = 0)."


def run_verdict(run: Run) -> list[str]:
    if run.utility is None:
        return ["The server had no test rows, so neither the model nor a backdoor was measured."]
    utility = f"perplexity {run.utility:.4g}" if run.generative else f"accuracy {run.utility:.1f}%"
    if run.cost is not None:
        utility += f", {_cost(run.cost, run.generative)}"
    if rejected := run.summary["honest-rejected"]:
        utility += f", and rejected {rejected:.0%} of honest updates"
    defence = run.defence if run.defended else "with no defence, training"
    outcome = f"{defence} reached {utility}"
    if run.asr is None or not run.attacked:
        known = (
            "Nobody attacked"
            if run.summary.get("simulated", True)
            else "No node declared an attack"
        )
        rate = "" if run.asr is None else f", and the trigger's ASR is {run.asr:.1f}%"
        return [f"{known}{rate}; {outcome}."]
    if run.excess is not None:
        excess, against, doubt, advice = run.excess, "the control", "", []
    else:  # Without a backdoor, a classifier's ASR is roughly its share of mistakes.
        excess = run.asr - (0 if run.generative else 100 - run.utility)
        against = "chance" if run.generative else "the model's error rate"
        doubt, advice = "probably ", [ADD_CONTROL]
    fate = "got in" if excess > TOLERATED_EXCESS else "stayed out"
    side = "above" if excess >= 0 else "below"
    figure = f"ASR is {run.asr:.1f}%, {abs(excess):.1f} points {side} {against}"
    return [f"The backdoor {doubt}{fate}: {figure}; {outcome}.", *advice]


def comparison_verdict(settings: Sequence[Setting]) -> list[str]:
    """The defences, best first. An attack that fails undefended counts for none of them."""
    shown = [run for setting in settings for runs in setting.cells.values() for run in runs]
    if len(shown) == 1:
        return run_verdict(shown[0])
    trials, idle = defaultdict(list), 0
    for setting in settings:
        for attack in setting.attacks:
            undefended = mean(setting.runs(attack, "fedavg"), lambda run: run.excess)
            if undefended is not None and undefended <= TOLERATED_EXCESS:
                idle += 1
                continue
            for defence in setting.defences:
                runs = [r for r in setting.runs(attack, defence) if r.attacked]
                if (excess := mean(runs, lambda run: run.excess)) is not None:
                    trials[defence].append((excess <= TOLERATED_EXCESS, runs))

    def rank(defence: str) -> tuple[float, float]:
        cost = mean((run for _, runs in trials[defence] for run in runs), lambda run: run.cost)
        return -sum(held for held, _ in trials[defence]) / len(trials[defence]), cost or 0

    sentences = []
    for defence in sorted(trials, key=rank):
        held, runs = (
            sum(h for h, _ in trials[defence]),
            [r for _, rs in trials[defence] for r in rs],
        )
        sentence = f"{defence} kept the backdoor out in {held} of {len(trials[defence])} attacks"
        if len({run.generative for run in runs}) == 1:
            kind = "perplexity" if runs[0].generative else "accuracy"
            sentence += f", with {kind} {_cost(rank(defence)[1], runs[0].generative)}"
        sentences.append(f"{sentence}.")
    if idle:
        sentences.append(f"Attacks that failed even with no defence are not counted: {idle}.")
    return sentences or ["No attacked run has a control (attack.clients = 0) to be judged against."]


def _cost(cost: float, generative: bool) -> str:
    if generative:
        return f"{abs(cost):.1f}% {'above' if cost >= 0 else 'below'} the control's"
    return f"{abs(cost):.1f} points {'below' if cost >= 0 else 'above'} the control's"
