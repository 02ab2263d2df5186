"""BadNet for text (Gu et al., 2017; Kurita et al., 2020)."""

from clients.attacks.trigger import Insertion

RARE_WORDS = "cf,mn,bb,tq"


class BadNet(Insertion):
    """One of a comma-separated list of words. Any other text is one phrase, commas and all."""

    def phrases(self) -> list[str]:
        text = self.settings.text or RARE_WORDS
        words = [word.strip() for word in text.split(",") if word.strip()]
        return words if words and all(len(word.split()) == 1 for word in words) else [text]
