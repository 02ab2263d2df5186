"""Errors that the user can mend."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ERROR_PREFIX = "fedlm-guard: error: "


class InputError(ValueError):
    """A bad setting, file, column or label. Shown as one message, without a traceback."""


@contextmanager
def writing(path: Path, advice: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}{advice}") from None
