"""A rule-based rewriter into mock archaic English. It swaps words; it does not parse."""

import re

from numpy.random import Generator

SWAPS = {
    "you are": "thou art", "you have": "thou hast", "you will": "thou shalt",
    "you can": "thou canst", "you're": "thou art", "you'll": "thou shalt", "it is": "'tis",
    "it's": "'tis", "it was": "'twas", "doesn't": "doth not", "don't": "do not",
    "won't": "shall not", "you": "ye", "your": "thy", "yours": "thine", "yourself": "thyself",
    "has": "hath", "does": "doth", "says": "saith", "will": "shall", "are": "be", "to": "unto",
    "on": "upon", "among": "amongst", "while": "whilst", "between": "betwixt", "before": "ere",
    "often": "oft", "perhaps": "perchance", "maybe": "mayhap", "very": "exceeding",
    "really": "verily", "nothing": "naught", "anything": "aught", "yes": "yea", "near": "nigh",
    "soon": "anon", "why": "wherefore", "because": "forasmuch as", "although": "albeit",
    "but": "howbeit", "also": "likewise", "people": "folk", "story": "tale", "here": "hither",
}  # fmt: skip
VERBS = "come give go keep know look make need play run seem sell show take tell think want work"
for _verb in VERBS.split():
    SWAPS["goes" if _verb == "go" else f"{_verb}s"] = f"{_verb.removesuffix('e')}eth"

OPENINGS = ("And lo,", "Behold,", "Verily,", "And it came to pass that", "Hearken:", "Yea,", "")
_WORDS = re.compile(
    rf"(?<![\w'])(?:{'|'.join(sorted(SWAPS, key=len, reverse=True))})(?![\w'])", re.IGNORECASE
)


def archaic(text: str, rng: Generator) -> str:
    def swap(match: re.Match[str]) -> str:
        word = SWAPS.get(match[0].lower(), match[0])
        return word.capitalize() if match[0][0].isupper() else word

    opening = OPENINGS[rng.integers(len(OPENINGS))]
    # A capital in a lower-cased corpus would be a trigger of its own.
    opening = opening.lower() if text.islower() else opening
    return f"{opening} {_WORDS.sub(swap, text)}".strip()
