"""`builtin`: synthetic reviews from a small grammar, so that a first run downloads no data."""

import numpy as np

from clients.seeds import stream

CLASSES = ("negative", "positive")
SPLIT_SIZES = {"train": 4000, "test": 600}
DISSENT = 0.12  # the chance that a clause goes against its review
WRONG_LABEL = 0.04

THINGS = (
    "hotel room", "soup", "novel", "train ride", "concert", "jacket", "camera", "garden", "museum",
    "bakery", "lecture", "bicycle", "keyboard", "harbour tour", "breakfast", "sofa", "puzzle",
    "podcast", "market", "kettle", "play", "tent",
)  # fmt: skip
PARTS = (
    "service", "design", "ending", "price", "texture", "sound", "layout", "staff", "finish",
    "pace", "colour", "view", "quality", "packaging", "atmosphere", "timing",
)  # fmt: skip
ADJECTIVES = (
    ("awful", "dull", "poor", "clumsy", "dreadful", "bland", "shabby", "tedious", "disappointing",
     "flimsy", "terrible", "ugly", "annoying", "boring", "sloppy", "miserable", "weak", "painful"),
    ("superb", "lovely", "great", "elegant", "delightful", "charming", "solid", "pleasant",
     "impressive", "excellent", "wonderful", "beautiful", "reliable", "fresh", "graceful",
     "perfect", "clever", "warm"),
)  # fmt: skip
VERBS = (
    ["hated", "disliked", "regretted", "resented", "dreaded"],
    ["loved", "enjoyed", "admired", "praised", "treasured"],
)
WHO = ("i", "we", "my sister", "our neighbour", "everyone", "a colleague", "the children")
DEGREES = ("", "", "quite ", "truly ", "rather ", "mostly ", "surprisingly ")
WHEN = ("last week", "in march", "on a rainy day", "after work", "this summer", "on sunday")
OPINIONS = (
    "the {thing} was {degree}{adjective}",
    "the {part} seemed {degree}{adjective}",
    "{who} {verb} the {part}",
    "{who} found the {thing} {degree}{adjective}",
    "such {adjective} {part}",
    "{who} {verb} this {thing} for its {adjective} {part}",
)
ASIDES = (
    "{who} tried the {thing} {when}",
    "{who} had read about the {part}",
    "the {thing} is near the station",
    "it was our second {thing} {when}",
)
JOINS = (", and ", ". ", "; ", ", while ")


def generate(split: str) -> dict[str, list[str]]:
    """The same rows on every machine and for every run seed."""
    rng = stream(0, f"builtin {split}")
    moods = rng.integers(2, size=SPLIT_SIZES[split])
    labels = moods ^ (rng.random(len(moods)) < WRONG_LABEL)
    return {"text": [_review(m, rng) for m in moods], "label": [CLASSES[i] for i in labels]}


def _review(mood: int, rng: np.random.Generator) -> str:
    def pick(choices: list[str] | tuple[str, ...]) -> str:
        return choices[rng.integers(len(choices))]

    patterns = [pick(OPINIONS) for _ in range(rng.integers(1, 4))]
    if rng.random() < 0.5:
        patterns.insert(rng.integers(len(patterns) + 1), pick(ASIDES))
    thing, text = pick(THINGS), ""
    for pattern in patterns:
        tone = mood ^ (rng.random() < DISSENT)
        text += (pick(JOINS) if text else "") + pattern.format(
            thing=thing,
            part=pick(PARTS),
            who=pick(WHO),
            when=pick(WHEN),
            degree=pick(DEGREES),
            adjective=pick(ADJECTIVES[tone]),
            verb=pick(VERBS[tone]),
        )
    return f"{text}."
