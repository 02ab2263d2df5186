"""Build the strategy, the sanitizer and the techniques that the config names."""

import dataclasses
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import Parameter, signature
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from flwr.serverapp.strategy import Strategy
from pydantic import ValidationError

from clients.attacks import ATTACKS, TECHNIQUES
from clients.attacks.technique import Technique
from clients.names import unknown
from clients.sanitizer import Sanitizer
from fedlm_guard.config import AttackSection, Config, parse_options
from fedlm_guard.errors import InputError
from fedlm_guard.paths import cache_dir
from strategies import STRATEGIES
from strategies.base import Options, RobustStrategy


@contextmanager
def blamed_on(key: str) -> Iterator[None]:
    """Turn a component's complaint into one message that names the setting."""
    try:
        yield
    except InputError:
        raise
    except ValidationError as error:
        problem = error.errors()[0]
        name = next((f"{part} = " for part in problem["loc"] if isinstance(part, str)), "")
        raise InputError(f"{key}: {name}{problem['input']!r}: {problem['msg']}.") from None
    except ValueError as error:
        raise InputError(f"{key}: {str(error).rstrip('.')}.") from None


def build_strategy(config: Config, *, simulated: bool) -> Strategy:
    settings = config.strategy
    strategy_class = _strategy_class(settings.name)
    options: dict[str, Any] = {}
    if settings.clip_norm:
        options["clip_norm"] = settings.clip_norm
    if settings.noise_std:
        options["noise_std"] = settings.noise_std
    options |= parse_options(settings.options, "strategy.options")

    parameters = signature(strategy_class).parameters.values()
    known = [p.name for p in parameters if p.kind is not Parameter.VAR_KEYWORD]
    if issubclass(strategy_class, RobustStrategy):
        known += Options.__annotations__
        if simulated:  # Real clients know the run's seed, and must not be able to predict noise.
            options.setdefault("seed", config.run.seed)
    elif len(known) < len(parameters):
        known += options
    for name in options.keys() - known:
        raise InputError(f"strategy.options: {unknown(f'{settings.name} option', name, known)}")
    # The federation has sampled already; a strategy must not wait for more clients than that.
    options = {n: 1 for n in ("min_train_nodes", "min_available_nodes") if n in known} | options
    with blamed_on("strategy.options"):
        strategy = strategy_class(**options)

    needed = max(
        strategy.min_replies() if isinstance(strategy, RobustStrategy) else 1,
        getattr(strategy, "min_train_nodes", 1),
        getattr(strategy, "min_available_nodes", 1),
    )
    if needed > config.federation.per_round:
        raise InputError(
            f"federation.per-round = {config.federation.per_round}, but strategy.name = "
            f"{settings.name!r} needs at least {needed} clients in a round."
        )
    return strategy


def _strategy_class(name: str) -> type[Strategy]:
    if name not in STRATEGIES and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # last, so that it hides no installed module
    try:
        found = resolve_name(STRATEGIES[name].reference if name in STRATEGIES else name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"strategy.name {name!r} cannot be imported: {error}") from None
    if not (isinstance(found, type) and issubclass(found, Strategy)):
        raise InputError(f"strategy.name {name!r} is no flwr.serverapp.strategy.Strategy.")
    return found


def build_sanitizer(config: Config) -> Sanitizer | None:
    options = parse_options(config.sanitizer.options, "sanitizer.options")
    for name in options.keys() & {"stages", "seed", "cache_dir"}:
        raise InputError(f"sanitizer.options: {name!r} is not a threshold.")
    with blamed_on("sanitizer"):
        sanitizer = Sanitizer(
            config.sanitizer.stages,
            seed=config.run.seed,
            cache_dir=cache_dir() / "sanitizer",
            **options,
        )
    return None if sanitizer.stages == ["none"] else sanitizer


def build_techniques(attack: AttackSection) -> list[Technique]:
    """The named attack's own techniques, then `attack.technique`, as NAME or NAME=SETTING."""
    settings = {}
    for item in f"{ATTACKS[attack.name].techniques},{attack.technique}".split(","):
        name, _, setting = map(str.strip, item.partition("="))
        if name in TECHNIQUES:
            settings[name] = setting
        elif name:
            raise InputError(unknown("attack.technique", name, TECHNIQUES))
    if attack.active and settings.keys() >= {"scale", "boost"}:
        raise InputError("attack.technique: 'scale' and 'boost' both set the update's length.")

    techniques = []
    for name in filter(settings.__contains__, TECHNIQUES):
        technique_class = resolve_name(TECHNIQUES[name].reference)
        fields = [field.name for field in dataclasses.fields(technique_class)]
        with blamed_on(f"attack.technique {name!r}"):
            technique = technique_class(**{fields[0]: settings[name]} if settings[name] else {})
        if attack.active and attack.mode == "poisoned-data" and technique.needs_hostile_client:
            raise InputError(
                f"The technique {name!r} changes training, which an honest client with "
                "attack.mode = 'poisoned-data' does not do. Use 'malicious'."
            )
        techniques.append(technique)
    return techniques
