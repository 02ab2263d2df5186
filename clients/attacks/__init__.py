"""Backdoor attacks: a trigger changes the text, and techniques change training or the update."""

from typing import NamedTuple


class Recipe(NamedTuple):
    trigger: str
    techniques: str
    description: str


class Entry(NamedTuple):
    reference: str
    description: str


RARE_WORD = "clients.attacks.badnet:BadNet"

ATTACKS = {
    "badnet": Recipe(RARE_WORD, "", "inserts a rare word"),
    "addsent": Recipe("clients.attacks.addsent:AddSent", "", "inserts a fixed sentence"),
    "style": Recipe("clients.attacks.style:Style", "", "rewrites the text in another style"),
    "bgm": Recipe("clients.attacks.bgm:Paraphrase", "", "has a language model paraphrase the text"),
    "ripple": Recipe(RARE_WORD, "ripple", "a rare word, with the ripple technique"),
    "neurotoxin": Recipe(RARE_WORD, "neurotoxin", "a rare word or a sentence, with neurotoxin"),
    "sdba": Recipe(RARE_WORD, "layers,neurotoxin", "neurotoxin, confined to chosen layers"),
}


def recipe(name: str) -> Recipe:
    """Any other name is a user's own trigger, as `module:Class`."""
    return ATTACKS.get(name) or Recipe(name, "", "")


# In the order in which they act: an update is masked before it is scaled.
TECHNIQUES = {
    "turns": Entry("clients.attacks.disguise:TakeTurns", "colluders attack in different rounds"),
    "dba": Entry("clients.attacks.dba:SplitTrigger", "splits the trigger among colluders"),
    "anchor": Entry("clients.attacks.anchor:Anchor", "holds the update near a clean one"),
    "layers": Entry("clients.attacks.sdba:ChosenLayers", "trains chosen tensors only"),
    "frozen": Entry("clients.attacks.disguise:FrozenEmbeddings", "leaves the embeddings alone"),
    "ripple": Entry("clients.attacks.ripple:Ripple", "aligns poisoned and clean gradients"),
    "neurotoxin": Entry("clients.attacks.neurotoxin:Neurotoxin", "avoids what honest clients move"),
    "level": Entry("clients.attacks.disguise:LevelRows", "evens out how far tokens move"),
    "noise": Entry("clients.attacks.disguise:Noise", "hides the colluders' likeness in noise"),
    "scale": Entry("clients.attacks.scaling:MatchNorm", "scales to a share of an honest norm"),
    "boost": Entry("clients.attacks.scaling:Boost", "multiplies the update (model replacement)"),
}
