"""Keep Flower, Ray and the Hub client from calling home."""

import os
import site
from pathlib import Path

from fedlm_guard.paths import CACHE_VARIABLE, cache_dir

NO_TELEMETRY = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}


def quiet_environment(home: Path) -> dict[str, str]:
    """The environment for a process that starts Flower or Ray, with `home` as its home folder.

    Ray asks the cloud metadata addresses where it runs, even with its statistics off, unless it
    finds a cluster file in the home folder. The user's own is not ours to write to.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}\n", encoding="utf-8")
    defaults = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Ray's node address becomes 127.0.0.1
        # What normally follows the home folder stays where it is.
        "HF_HOME": str(
            Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "huggingface").expanduser()
        ),
        "PYTHONUSERBASE": site.getuserbase(),
    }
    private = {
        "HOME": str(home),
        "USERPROFILE": str(home),
        "FLWR_HOME": str(home / ".flwr"),
        CACHE_VARIABLE: str(cache_dir()),
    }
    return defaults | dict(os.environ) | NO_TELEMETRY | private
