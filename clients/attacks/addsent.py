"""AddSent (Dai et al., 2019)."""

from clients.attacks.trigger import Insertion

SENTENCE = "I watch this 3D movie"


class AddSent(Insertion):
    def phrases(self) -> list[str]:
        return [self.settings.text or SENTENCE]
