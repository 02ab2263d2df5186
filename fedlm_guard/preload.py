"""The imports that take seconds, for the moment when a process first needs a model."""

import gc
from functools import cache
from importlib import import_module


@cache
def import_libraries() -> None:
    """Their objects all last, yet the garbage collector would walk them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        import_module("fedlm_guard.experiment")
        import_module("transformers.modeling_layers")
        gc.freeze()
    finally:
        if was_enabled:
            gc.enable()
