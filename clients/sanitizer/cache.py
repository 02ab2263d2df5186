"""Keeps verdicts on the node's own disk, so that a client's data is sanitized once."""

import hashlib
import json
import logging
from collections.abc import Iterable
from dataclasses import astuple, dataclass, field
from functools import cache
from pathlib import Path

from clients.files import replacing
from clients.sanitizer.result import Reason, Suspect

log = logging.getLogger(__name__)


@dataclass
class Verdicts:
    """All that the stages decided, by input index."""

    reasons: dict[int, Reason] = field(default_factory=dict)
    new_texts: dict[int, str] = field(default_factory=dict)
    suspects: list[Suspect] = field(default_factory=list)


@cache
def _source_digest() -> bytes:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).digest()


def entry(folder: Path, parts: Iterable[str]) -> Path:
    """The file for these inputs. The key covers this package's code, so an upgrade starts anew."""
    digest = hashlib.sha256(_source_digest())
    for part in parts:
        digest.update(f"{len(part)}:{part}".encode("utf-8", "surrogatepass"))
    return folder / f"{digest.hexdigest()}.json"


def load(path: Path) -> Verdicts | None:
    """None if the entry is missing or damaged."""
    try:
        reasons, new_texts, suspects = json.loads(path.read_bytes())
        return Verdicts(
            {row: Reason(*reason) for row, *reason in reasons},
            dict(new_texts),
            [Suspect(*suspect) for suspect in suspects],
        )
    except (OSError, ValueError, TypeError):
        return None


def store(path: Path, verdicts: Verdicts) -> None:
    """Write whole or not at all, readable by the owner only: entries quote the client's text."""
    content = [
        [(row, why.stage, why.action, why.detail) for row, why in verdicts.reasons.items()],
        list(verdicts.new_texts.items()),
        [astuple(suspect) for suspect in verdicts.suspects],
    ]
    try:
        with replacing(path, 0o600) as partial:  # It quotes the client's rows.
            partial.write_text(json.dumps(content))
    except OSError as error:
        log.warning("The sanitizer cannot write its cache, and will run again: %s", error)
