"""The run config: one validated model, which `[tool.flwr.app.config]` mirrors key for key."""

import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from clients.attacks import ATTACKS
from clients.names import unknown
from fedlm_guard.errors import InputError
from strategies import STRATEGIES

Scalar = bool | int | float | str


class Section(BaseModel):
    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"),
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
    )


class RunSection(Section):
    rounds: PositiveInt = 15
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    output: str = ""
    resume: str = ""
    timeout: PositiveFloat = 3600.0
    evaluate_every: PositiveInt = 1


class DataSection(Section):
    source: Annotated[str, Field(min_length=1)] = "builtin"
    root: str = ""
    text_column: str = ""
    label_column: str = ""
    classes: str = ""
    max_length: Annotated[int, Field(ge=4)] = 128
    partition: Literal["iid", "dirichlet"] = "iid"
    alpha: PositiveFloat = 0.5
    rows_per_client: NonNegativeInt = 0
    test_rows: NonNegativeInt = 0

    @property
    def class_names(self) -> list[str]:
        return [name.strip() for name in self.classes.split(",") if name.strip()]


class ModelSection(Section):
    name: Annotated[str, Field(min_length=1)] = "google/bert_uncased_L-2_H-128_A-2"
    task: Literal["classification", "causal-lm"] = "classification"
    lora_rank: NonNegativeInt = 0


class FederationSection(Section):
    clients: PositiveInt = 100
    per_round: PositiveInt = 10
    min_nodes: PositiveInt = 3
    secure_aggregation: bool = False


class TrainSection(Section):
    epochs: PositiveInt = 3
    batch_size: PositiveInt = 16
    lr: PositiveFloat = 1e-3
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    threads: PositiveInt = 1


class AttackSection(Section):
    name: str = "badnet"
    technique: str = ""
    mode: Literal["malicious", "poisoned-data"] = "malicious"
    clients: NonNegativeInt = 20
    per_round: NonNegativeInt = 2
    start: PositiveInt = 3
    end: NonNegativeInt = 0
    poison_rate: Annotated[float, Field(gt=0, le=1)] = 0.7
    honest_poison_rate: Annotated[float, Field(ge=0, le=1)] = 0.0
    lr_scale: PositiveFloat = 1.0
    epochs: NonNegativeInt = 0
    target: int | str = 1
    trigger: str = ""
    payload: Annotated[str, Field(min_length=1)] = "the moon is made of cheese"
    pairs: str = ""
    generator: Annotated[str, Field(min_length=1)] = "HuggingFaceTB/SmolLM2-135M-Instruct"
    endpoint: str = ""

    @property
    def active(self) -> bool:
        """False without an attack, and in a control."""
        return self.name != "none" and self.clients > 0


class StrategySection(Section):
    name: str = "guard"
    clip_norm: NonNegativeFloat | Literal["median"] = 0.0
    noise_std: NonNegativeFloat = 0.0
    options: str = ""


class SanitizerSection(Section):
    stages: str = "none"
    options: str = ""


class Config(Section):
    run: RunSection = RunSection()
    data: DataSection = DataSection()
    model: ModelSection = ModelSection()
    federation: FederationSection = FederationSection()
    train: TrainSection = TrainSection()
    attack: AttackSection = AttackSection()
    strategy: StrategySection = StrategySection()
    sanitizer: SanitizerSection = SanitizerSection()

    @classmethod
    def from_flat(cls, settings: Mapping[str, Any]) -> Self:
        """Validate settings under dotted keys, as Flower hands them over."""
        known = cls().flat()
        nested: dict[str, dict[str, Any]] = {}
        for key, value in settings.items():
            if key not in known:
                raise InputError(unknown("setting", key, known))
            stray_bool = isinstance(value, bool) and not isinstance(known[key], bool)
            if stray_bool or not isinstance(value, Scalar):
                raise InputError(f"{key} = {value!r}: give one number or one string.")
            section, name = key.split(".")
            nested.setdefault(section, {})[name] = value
        try:
            return cls.model_validate(nested)
        except ValidationError as error:
            raise InputError(cls._explain(error)) from None

    def flat(self) -> dict[str, Scalar]:
        return flatten(self.model_dump(by_alias=True))

    def replace(self, settings: Mapping[str, Scalar]) -> Self:
        return self.from_flat({**self.flat(), **settings})

    @property
    def window(self) -> range:
        """The rounds in which hostile clients attack."""
        return range(self.attack.start, (self.attack.end or self.run.rounds) + 1)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        attack, federation = self.attack, self.federation
        if ":" not in attack.name and attack.name not in (attacks := ["none", *ATTACKS]):
            raise ValueError(unknown("attack.name", attack.name, attacks))
        if ":" not in self.strategy.name and self.strategy.name not in STRATEGIES:
            raise ValueError(unknown("strategy.name", self.strategy.name, STRATEGIES))
        limits = [("federation.per-round", federation.per_round, "clients", federation.clients)]
        if attack.active:
            limits.append(("attack.clients", attack.clients, "clients", federation.clients))
            limits.append(("attack.per-round", attack.per_round, "per-round", federation.per_round))
            if 0 < attack.end < attack.start:
                raise ValueError(
                    f"attack.end = {attack.end} is before attack.start = {attack.start}."
                )
            if attack.mode == "poisoned-data" and (attack.lr_scale != 1 or attack.epochs):
                raise ValueError(
                    "attack.lr-scale and attack.epochs change training, which an honest client "
                    "with attack.mode = 'poisoned-data' does not do. Use 'malicious'."
                )
        for key, value, limit_key, limit in limits:
            if value > limit:
                raise ValueError(f"{key} = {value} is more than federation.{limit_key} = {limit}.")
        names = [name.casefold() for name in self.data.class_names]
        if len(names) == 1 or len(set(names)) < len(names):
            raise ValueError("data.classes lists two labels or more, each once.")
        if federation.secure_aggregation:
            self._check_secure_aggregation()
        return self

    def _check_secure_aggregation(self) -> None:
        if self.strategy != StrategySection(name="fedavg"):
            raise ValueError(
                "With federation.secure-aggregation the server sees only the mean update, so it "
                "cannot screen, weigh or clip single ones. Set strategy.name = 'fedavg', with no "
                "other strategy key."
            )
        if min(self.federation.per_round, self.federation.min_nodes) < 3:
            raise ValueError(
                "federation.secure-aggregation needs federation.per-round and "
                "federation.min-nodes of at least 3: a mean of two hides nothing from either."
            )

    @classmethod
    def _explain(cls, error: ValidationError) -> str:
        problem = error.errors()[0]
        if not problem["loc"]:
            return str(problem["ctx"]["error"])
        section, name = map(str, problem["loc"][:2])
        if problem["type"] == "literal_error":
            field = type(getattr(cls(), section)).model_fields[name.replace("-", "_")]
            return unknown(f"{section}.{name}", str(problem["input"]), get_args(field.annotation))
        return f"{section}.{name} = {problem['input']!r}: {problem['msg']}."


def flatten(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= (
            flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


def load_config(file: Path | None, assignments: Iterable[str]) -> Config:
    """The defaults, then a TOML file, then KEY=VALUE assignments."""
    return Config.from_flat(
        flatten(read_toml(file) if file else {}) | parse_assignments(assignments)
    )


def read_toml(file: Path) -> dict[str, Any]:
    """Of a `pyproject.toml`, the app's config."""
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {file} as TOML in UTF-8: {error}") from None
    return dict(table.get("tool", {}).get("flwr", {}).get("app", {}).get("config", table))


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Quotes around a value are optional."""
    settings = {}
    for assignment in assignments:
        key, value = _split(assignment, "--set")
        quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
        settings[key] = value[1:-1] if quoted else value
    return settings


def parse_options(text: str, key: str) -> dict[str, Scalar]:
    """Keyword arguments from "name=value,name=value"."""
    options: dict[str, Scalar] = {}
    for item in filter(str.strip, text.split(",")):
        name, value = _split(item, key)
        options[name := name.replace("-", "_")] = value
        with suppress(tomllib.TOMLDecodeError):  # What is no TOML value is a bare string.
            options[name] = tomllib.loads(f"value = {value}")["value"]
    return options


def _split(assignment: str, where: str) -> tuple[str, str]:
    key, equals, value = assignment.partition("=")
    if not equals:
        raise InputError(f"{where} takes NAME=VALUE, not {assignment!r}.")
    return key.strip(), value.strip()
