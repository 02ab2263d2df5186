"""Paths from the run config, and this machine's cache."""

import os
from pathlib import Path

from clients.files import replacing
from clients.names import unknown
from fedlm_guard.errors import InputError, writing

CACHE_VARIABLE = "FEDLM_GUARD_CACHE"
FOLDER_VARIABLE = "FEDLM_GUARD_FOLDER"


def working_folder() -> Path:
    """Where the user's relative paths and own modules start."""
    return Path(os.environ.get(FOLDER_VARIABLE) or Path.cwd())


def local_path(text: str) -> Path:
    return working_folder() / Path(text).expanduser()


def missing_path(key: str, text: str) -> InputError:
    path = local_path(text)
    siblings = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
    message = f"{key}: nothing is at {path}."
    if siblings:
        message += f" {unknown('name', path.name, siblings)}"
    if not Path(text).expanduser().is_absolute() and FOLDER_VARIABLE not in os.environ:
        message += (
            " Under `flwr run`, a relative path starts in the folder of the first `flwr run` "
            "since the SuperLink started."
        )
    return InputError(message)


def cache_dir() -> Path:
    return local_path(os.environ.get(CACHE_VARIABLE) or "~/.cache/fedlm-guard")


def write_whole(path: Path, content: bytes) -> None:
    with writing(path), replacing(path) as partial:
        partial.write_bytes(content)
