"""Norm clipping (Sun et al., 2019)."""

from typing import Unpack

from strategies.base import Options, RobustStrategy


class NormClipping(RobustStrategy):
    """w' = w + mean_i(u_i * min(1, C / |u_i|)).

    C is `clip_norm`. A good fixed bound depends on the model and the learning rate, so the
    default is the round's median norm.
    """

    def __init__(self, **options: Unpack[Options]) -> None:
        options.setdefault("clip_norm", "median")
        super().__init__(**options)
