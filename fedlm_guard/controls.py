"""Which run measures a trigger without its attack."""

from clients.attacks import ATTACKS
from fedlm_guard.config import Config
from fedlm_guard.run_folder import MAY_CHANGE

TRIGGER_KEYS = ("target", "trigger", "payload", "pairs", "generator", "endpoint")


def without(config: Config, *sections: str) -> dict[str, object]:
    """The settings outside `sections`, and outside what cannot change a result."""
    ignored = (*(f"{s}." for s in sections), *MAY_CHANGE)
    return {key: value for key, value in config.flat().items() if not key.startswith(ignored)}


def control_of(config: Config) -> Config:
    """Nobody attacks and nothing defends. Attacks with one trigger have one control."""
    attack = config.attack
    settings = without(config, "attack", "strategy", "sanitizer")
    settings |= {f"attack.{key}": getattr(attack, key) for key in TRIGGER_KEYS}
    if attack.name in ATTACKS:
        trigger = ATTACKS[attack.name].trigger
        settings["attack.name"] = next(n for n, a in ATTACKS.items() if a.trigger == trigger)
    else:
        settings["attack.name"] = attack.name
    # No other technique changes the trigger that is measured.
    splits = [
        item.strip() for item in attack.technique.split(",") if item.strip().startswith("dba")
    ]
    settings |= {"attack.technique": ",".join(splits), "attack.clients": 0}
    return Config.from_flat(settings | {"strategy.name": "fedavg"})
