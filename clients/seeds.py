"""Random streams that depend on nothing but the run's seed and what they are for."""

from zlib import crc32

import numpy as np


def stream(seed: int, purpose: str, *keys: int) -> np.random.Generator:
    """An independent generator for each purpose and keys, such as a round and a client."""
    return np.random.default_rng([seed, crc32(purpose.encode()), *keys])
