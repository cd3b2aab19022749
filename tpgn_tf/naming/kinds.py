"""What can safely be said, in English, about each kind of thing. Imports no TensorFlow.

A list of words is a string, with spaces between them.
"""

import re
from typing import NamedTuple


class Kind(NamedTuple):
    """A kind of thing that a caption can be about.

    Attributes:
      stand_ins: Known nouns, of which the first that a model has is written in the thing's place.
      mass_stand_ins: The same, for a noun that takes no article.
      verbs: What it may be doing.
      links: The words that may lead to it: "a man *with* a ladder".
      settings: What it may be in, on or near. Each is in `SETTINGS`.
    """

    stand_ins: str
    mass_stand_ins: str
    verbs: str
    links: str
    settings: str


_OUTDOORS = "grass field snow sand beach water rock forest tree road street"
_INDOORS = "table desk counter shelf floor wall bed couch rug carpet room kitchen bathroom"
_LEAVES = "flower leaf plant branch tree grass"

KINDS = {
    "animal": Kind(
        "bear dog cat",
        "cattle",
        "",
        "with holding riding to",
        f"{_OUTDOORS} branch dirt cage bed couch floor rug carpet hand",
    ),
    "bird": Kind(
        "bird", "", "perched", "with holding", f"{_OUTDOORS} {_LEAVES} sky fence cage hand"
    ),
    "swimmer": Kind("bird dog", "", "swimming", "with holding", "water ocean pool sand beach"),
    "creature": Kind(
        "bird cat", "", "sitting", "with holding", f"{_LEAVES} rock sand dirt water hand"
    ),
    "food": Kind(
        "sandwich cake apple",
        "food rice",
        "sitting",
        "with holding eating",
        "plate bowl pan tray basket box table counter hand tree garden",
    ),
    "drink": Kind(
        "drink", "wine coffee", "sitting", "with holding drinking", "glass cup table counter hand"
    ),
    "flower": Kind("flower", "grass", "", "with holding", "vase pot garden field grass water"),
    "plant": Kind("plant tree", "grass", "", "with holding", "pot garden field forest grass water"),
    "tree": Kind("tree", "grass", "", "to", "field forest park garden snow beach room"),
    "vehicle": Kind(
        "truck car",
        "",
        "",
        "with riding driving on in to",
        "road street field grass snow dirt beach building",
    ),
    "boat": Kind("boat", "", "floating", "on in to", "water ocean river lake beach"),
    "aircraft": Kind("airplane plane", "", "", "to", "sky runway field water"),
    "clothing": Kind("hat shirt", "clothing", "", "wearing in with", "table bed floor"),
    "instrument": Kind(
        "guitar toy", "", "sitting", "playing with holding", "stage table floor room"
    ),
    "furniture": Kind(
        "chair table", "furniture", "sitting", "with to", "room kitchen bathroom floor rug window"
    ),
    "building": Kind(
        "building tower", "", "", "to", "street field forest park garden mountain lake river tree"
    ),
    "room": Kind("room kitchen", "", "", "in", "chair"),
    "place": Kind("field park", "water snow", "", "in to", "mountain building"),
    "object": Kind(
        "vase clock ball",
        "luggage food",
        "sitting",
        "with holding using to",
        f"{_INDOORS} hand grass field snow sand beach street road sidewalk",
    ),
}
SCENES = ("room", "place")

LARGE = (
    *SCENES,
    "building",
    "tree",
    "vehicle",
    "boat",
    "aircraft",
)  # "a view of", not "a close up of"

# The words that may lead to each setting.
_SETTINGS_BY_LINKS = {
    "on": "table desk counter shelf floor wall bed couch rug carpet blanket plate tray rock branch "
    "leaf flower plant fence stage road street sidewalk beach runway",
    "in": "room kitchen bathroom bowl pan box basket vase pot glass cup field forest park garden "
    "water ocean pool sky cage snow hand",
    "in on": "grass sand dirt",
    "in near": "tree",
    "near": "building window river lake mountain",
    "with": "chair",
}
SETTINGS = {word: links for links, words in _SETTINGS_BY_LINKS.items() for word in words.split()}
# Settings in which no person is put.
SURFACES = "table desk counter shelf wall plate tray branch leaf flower plant fence hand"
# Settings that SigLIP takes for one another, so that the model must see them too.
ALIKE = "table desk counter shelf floor bed couch rug carpet bathroom"
NO_ARTICLE = "grass water sand snow dirt sky people men women boys girls children kids"  # No "a".
CONTAINERS = "plate bowl tray basket box pan glass cup vase"  # "a bowl of rice"
PEOPLE = "man woman person boy girl child baby lady people men women boys girls children kids"
# What a person may be doing, where the model's plain caption says so too.
AGES = "young little"
ACTIONS = "standing sitting walking holding riding driving eating drinking using"
NUMBERS = "two three bunch group"
COLOURS = "white black red blue green yellow orange brown pink purple"
LINKS = "of on in near to with holding playing wearing riding driving eating drinking using"

_VOWEL_SOUND = re.compile(r"(?!uni|uk|ur[ai]|ute|us[abe]|eu|ew|one\b)[aeiou]|hour|suv|mp3|x-|8")


def article(noun: str) -> str:
    return "an" if _VOWEL_SOUND.match(noun) else "a"
