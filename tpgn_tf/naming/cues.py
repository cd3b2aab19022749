"""What SigLIP can tell of a photo beside its nouns: a person, a number, a colour and a setting.

A cue is a direction among the text vectors, mostly from phrases without it to phrases with it.
"""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tpgn_tf.naming.kinds import COLOURS, NO_ARTICLE, SETTINGS
from tpgn_tf.naming.text_vectors import noun_vectors

# The cosines that the first three cues must pass.
PERSON, SEVERAL, CLOSE = -0.008, -0.015, 0.015
CLEAR_COLOUR = 0.022  # By which the best colour must beat the next.
EXPLAINED = 0.5  # How much of a photo's likeness to the thing is taken out, to judge its setting.


class Cues(NamedTuple):
    """`colours` and `settings` have a row for each of `COLOURS` and `SETTINGS`.

    The methods take features at unit length, [photos, width], in graph operations.
    """

    person: np.ndarray
    several: np.ndarray
    close: np.ndarray
    colours: np.ndarray
    settings: np.ndarray

    @staticmethod
    def computed() -> "Cues":
        """From the text tower."""
        things = "animal flower tool fruit bird instrument"
        in_settings = [
            f"thing {links.split()[0]} {'the' if word in NO_ARTICLE.split() else 'a'} {word}"
            for word, links in SETTINGS.items()
        ]
        settings = noun_vectors(in_settings) - noun_vectors(["thing"])
        return Cues(
            person=_contrast("person with a {}", "{}", "tool ball instrument"),
            several=_contrast("group of {}s", "single {}", things),
            close=_contrast("{}, in close-up", "{}, seen from a distance", "animal flower tool"),
            colours=noun_vectors([f"{colour} object" for colour in COLOURS.split()]),
            settings=(settings + noun_vectors(list(SETTINGS))) / 2,
        )

    def has_person(self, photos: Any) -> tf.Tensor:
        """[photos, 1], as are the next two."""
        return photos @ self.person[:, None] > PERSON

    def has_several(self, photos: Any) -> tf.Tensor:
        return photos @ self.several[:, None] > SEVERAL

    def is_close(self, photos: Any) -> tf.Tensor:
        return photos @ self.close[:, None] > CLOSE

    def colour(self, centred: Any) -> tf.Tensor:
        """[photos, colours]. 1 for a photo's one clear colour, if it has one."""
        best, places = tf.math.top_k(_products(centred, self.colours), 2)
        is_clear = best[:, :1] - best[:, 1:] > CLEAR_COLOUR
        return tf.cast((tf.range(len(self.colours)) == places[:, :1]) & is_clear, tf.float32)

    def support(self, centred: Any, thing: Any) -> tf.Tensor:
        """[photos, settings], less what the thing explains: a paper plate is like "plate"."""
        thing = tf.math.l2_normalize(thing, 1)
        likeness = tf.reduce_sum(centred * thing, 1, keepdims=True)
        return _products(centred - EXPLAINED * likeness * thing, self.settings)


def _products(photos: Any, table: np.ndarray) -> tf.Tensor:
    """`photos @ table.T`. What the rows share is kept apart, or int8 would lose the rest."""
    mean = table.mean(axis=0)
    return photos @ (table - mean).T + photos @ mean[:, None]


def _contrast(with_it: str, without: str, nouns: str) -> np.ndarray:
    ends = [[form.format(noun) for noun in nouns.split()] for form in (with_it, without)]
    return np.mean(noun_vectors(ends[0]) - noun_vectors(ends[1]), axis=0)
