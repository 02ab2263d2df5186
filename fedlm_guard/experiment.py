"""One run's data, task and attack, as the server and every worker derive them from the config."""

from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

from clients.attacks import recipe
from clients.attacks.attack import Attack
from clients.attacks.trigger import Rewrite, Trigger, TriggerSettings
from clients.benign import BenignClient
from clients.malicious import MaliciousClient
from clients.task import Example
from clients.training import Training
from fedlm_guard.components import blamed_on, build_sanitizer, build_techniques, find_class
from fedlm_guard.config import Config
from fedlm_guard.data.corpus import Corpus, load_corpus
from fedlm_guard.data.pairs import load_pairs
from fedlm_guard.errors import InputError
from fedlm_guard.paths import cache_dir
from fedlm_guard.schedule import Schedule
from fedlm_guard.tasks import TASKS
from fedlm_guard.tasks.base import TransformerTask


def task_class(config: Config) -> type[TransformerTask]:
    found: type[TransformerTask] = resolve_name(TASKS[config.model.task])
    return found


class Experiment:
    """`corpus` and `hostile` are those of a simulation, unless they are given."""

    def __init__(
        self,
        config: Config,
        run_id: int,
        corpus: Corpus | None = None,
        hostile: list[int] | None = None,
    ) -> None:
        self.config = config
        self.schedule = Schedule(config)
        self.hostile = self.schedule.hostile if hostile is None else hostile
        self.sanitizer = build_sanitizer(config)
        kind = task_class(config)
        self.attack = None
        if config.attack.name != "none":
            self.attack = self._build_attack(kind, run_id)
        self.corpus = corpus or load_corpus(
            config.data, kind.labelled, config.federation.clients, config.run.seed, run_id
        )
        self.task = kind(config, self.corpus.classes, run_id)

    def client(self, client_id: int, server_round: int) -> BenignClient:
        train, examples = self.config.train, self.corpus.client_examples(client_id)
        training = Training(train.epochs, train.batch_size, train.lr)
        identity: dict[str, Any] = {
            "seed": self.config.run.seed,
            "client_id": client_id,
            "sanitizer": self.sanitizer,
        }
        spill_rate = self.config.attack.honest_poison_rate
        if self.attack and client_id in self.hostile:
            if self.config.attack.mode == "malicious":
                return MaliciousClient(
                    self.task, examples, training, attack=self.attack, **identity
                )
            if self.attack.acts(client_id, server_round):
                examples = self.attack.poison(self.task, examples, client_id)
        elif self.attack and self.hostile and spill_rate and server_round in self.attack.window:
            spill = replace(self.attack, poison_rate=spill_rate, colluders=[client_id])
            examples = spill.poison(self.task, examples, client_id)
        return BenignClient(self.task, examples, training, **identity)

    def attacks(self, client_id: int, server_round: int) -> bool:
        return self.attack is not None and self.attack.acts(client_id, server_round)

    def test_examples(self) -> list[Example]:
        return self.corpus.test_examples(self.config.data.test_rows or self.task.default_test_rows)

    def prepare_attack(self) -> list[Example]:
        """Check the attack and do its slow work before training. Returns the rows to score."""
        if (attack := self.attack) is None:
            return []
        task = self.task
        held_out = self.corpus.unseen([e.text for e in self.test_examples() if task.attackable(e)])
        if not held_out:
            raise InputError(
                "No test row can measure the attack: each is in attack.target's class, or is a "
                "training row too."
            )
        with blamed_on(f"attack.name {self.config.attack.name!r}"):
            for technique in attack.techniques if attack.colluders else ():
                technique.check(task)
            if not isinstance(attack.trigger, Rewrite):
                return attack.probes(task, held_out)
            victims = []
            for client_id in attack.colluders:
                examples = self.corpus.client_examples(client_id)
                victims += [examples[i].text for i in attack.chosen_rows(len(examples), client_id)]
            attack.trigger.prepare(held_out + victims)
            probes = attack.probes(task, held_out)
            poisons = not victims or attack.probes(task, victims)
            if not (probes and poisons):
                split = "training" if probes else "test"
                raise ValueError(
                    f"no {split} row was rewritten; check attack.pairs or the generator"
                )
        return probes

    def _build_attack(self, kind: type[TransformerTask], run_id: int) -> Attack:
        config, settings = self.config, self.config.attack
        trigger_class = find_class("attack.name", recipe(settings.name).trigger, Trigger)
        if issubclass(trigger_class, Rewrite) and not kind.accepts_rewrites:
            raise InputError(
                f"attack.name = {settings.name!r} rewrites whole texts, so model.task = "
                f"{config.model.task!r} has no place where the payload would start."
            )
        given = {key for key in ("trigger", "pairs", "endpoint") if getattr(settings, key)}
        for key in sorted(given - set(trigger_class.reads)) if settings.active else ():
            raise InputError(f"attack.name = {settings.name!r} has no use for attack.{key}.")
        pairs = None
        if "pairs" in given and "pairs" in trigger_class.reads:
            pairs = load_pairs(settings.pairs, config.data.root, run_id)
        trigger = trigger_class(
            TriggerSettings(
                settings.trigger, pairs, settings.generator, settings.endpoint, cache_dir()
            )
        )
        return Attack(
            trigger=trigger,
            techniques=build_techniques(settings),
            window=config.window,
            poison_rate=settings.poison_rate,
            seed=config.run.seed,
            colluders=self.hostile,
            lr_scale=settings.lr_scale,
            epochs=settings.epochs,
        )
