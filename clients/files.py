"""The one way to write a file that must never be seen half written."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[Path]:
    """A new file that takes the path's place only when it is whole and on disk."""
    partial = path.with_name(f".partial-{token_hex(4)}-{path.name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial.touch(mode)
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
