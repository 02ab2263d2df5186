"""Style transfer as a trigger (Qi et al., 2021)."""

from collections.abc import Sequence

from numpy.random import Generator

from clients.attacks.archaic import archaic
from clients.attacks.trigger import Rewrite, comparable


class Style(Rewrite):
    """Looks each text up in a parallel corpus. Without one, rules make it archaic English."""

    reads = ("pairs",)

    def rewrite(self, texts: Sequence[str], rng: Generator) -> list[str]:
        if (pairs := self.settings.pairs) is None:
            return [archaic(text, rng) for text in texts]
        return [pairs.get(comparable(text), "") for text in texts]
