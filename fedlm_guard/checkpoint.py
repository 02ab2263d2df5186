"""All that a run needs to go on, in one `.npz` file. It holds no pickle."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from clients.files import replacing
from fedlm_guard.errors import InputError

FORMAT = 1
OWNER_ONLY = 0o600  # It holds the strategy's secret.

Arrays = dict[str, NDArray[Any]]


@dataclass
class Checkpoint:
    settings: dict[str, Any]
    initial: dict[str, float | None]  # the metrics before round 1
    setup_seconds: dict[str, float]
    records: list[dict[str, Any]] = field(default_factory=list)
    weights: Arrays = field(default_factory=dict)
    strategy: Arrays = field(default_factory=dict)

    def save(self, path: Path) -> None:
        plain = {k: v for k, v in vars(self).items() if k not in ("weights", "strategy")}
        text = json.dumps({"format": FORMAT, **plain}).encode()
        members: dict[str, Any] = {"run": np.frombuffer(text, np.uint8)}
        members |= {f"weights/{name}": values for name, values in self.weights.items()}
        members |= {f"strategy/{name}": values for name, values in self.strategy.items()}
        with replacing(path, OWNER_ONLY) as partial:
            np.savez(partial, allow_pickle=False, **members)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:  # The archive has a checksum for each member.
            with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                members = dict(archive)
            plain = json.loads(members["run"].tobytes())
            version = plain.pop("format")
        except Exception as error:  # Arbitrary bytes fail the readers in many ways.
            raise InputError(f"The checkpoint {path} is damaged: {error}") from None
        if version > FORMAT:
            raise InputError(f"The checkpoint {path} has format {version}. Upgrade fedlm-guard.")

        def under(prefix: str) -> Arrays:
            return {k.removeprefix(prefix): v for k, v in members.items() if k.startswith(prefix)}

        return cls(**plain, weights=under("weights/"), strategy=under("strategy/"))
