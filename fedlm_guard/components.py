"""Build the strategy, the sanitizer and the techniques that the config names."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import Parameter, signature
from pkgutil import resolve_name
from typing import Any

from flwr.serverapp.strategy import Strategy
from pydantic import ValidationError

from clients.attacks import TECHNIQUES, recipe
from clients.attacks.technique import Technique
from clients.names import unknown
from clients.sanitizer import Sanitizer
from fedlm_guard.config import AttackSection, Config, parse_options
from fedlm_guard.errors import InputError
from fedlm_guard.paths import cache_dir, working_folder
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
    reference = (
        STRATEGIES[settings.name].reference if settings.name in STRATEGIES else settings.name
    )
    strategy_class = find_class("strategy.name", reference, Strategy)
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
        strategy: Strategy = strategy_class(**options)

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


def find_class(key: str, reference: str, base: type) -> Any:
    """The class at `module:Class`, which may be in the user's folder."""
    if (folder := str(working_folder())) not in sys.path:
        sys.path.append(folder)  # last, so that it hides no installed module
    try:
        found = resolve_name(reference)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        taken = reference.partition(":")[0] in ("strategies", "clients")
        advice = " fedlm-guard has a module of that name itself, so rename yours." * taken
        raise InputError(f"{key} {reference!r} cannot be imported: {error}.{advice}") from None
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{key} {reference!r} is no subclass of {base.__name__}.")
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
    for item in f"{recipe(attack.name).techniques},{attack.technique}".split(","):
        name, _, setting = map(str.strip, item.partition("="))
        if name in TECHNIQUES or ":" in name:
            settings[name] = setting
        elif name:
            raise InputError(unknown("attack.technique", name, TECHNIQUES))
    if attack.active and settings.keys() >= {"scale", "boost"}:
        raise InputError("attack.technique: 'scale' and 'boost' both set the update's length.")

    techniques = []
    # A user's own act last.
    for name in filter(settings.__contains__, dict.fromkeys([*TECHNIQUES, *settings])):
        reference = TECHNIQUES[name].reference if name in TECHNIQUES else name
        technique_class = find_class("attack.technique", reference, Technique)
        fields = list(signature(technique_class).parameters)
        if settings[name] and not fields:
            raise InputError(f"attack.technique {name!r} takes no setting.")
        with blamed_on(f"attack.technique {name!r}"):
            technique = technique_class(**{fields[0]: settings[name]} if settings[name] else {})
        if attack.active and attack.mode == "poisoned-data" and technique.needs_hostile_client:
            raise InputError(
                f"The technique {name!r} changes training, which an honest client with "
                "attack.mode = 'poisoned-data' does not do. Use 'malicious'."
            )
        techniques.append(technique)
    return techniques
