"""The imports that take seconds, for the moment when a process first needs a model."""

import gc
from functools import cache
from importlib import import_module


@cache
def import_libraries() -> None:
    """They make a million lasting objects, which the garbage collector would walk many times."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        import_module("fedlm_guard.experiment")
        import_module("transformers.modeling_layers")
        gc.freeze()
    finally:
        if was_enabled:
            gc.enable()
