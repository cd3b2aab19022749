"""Several captioners that write one caption together."""

import dataclasses
import math
import os
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tpgn_tf import saved_models
from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.models import storage
from tpgn_tf.models.base import Captioner, SentenceModel
from tpgn_tf.models.word_captioner import WordCaptioner
from tpgn_tf.vision.backbone_spec import EXTERNAL, BackboneSpec

Name = str | os.PathLike[str]
Names = Name | Sequence[Name]


@keras.saving.register_keras_serializable("tpgn_tf")
class Ensemble(WordCaptioner):
    """A word's probability is the mean of the members'. It has the settings of the first.

    Its features are those of each distinct backbone, side by side.
    """

    def __init__(self, members: Sequence[WordCaptioner]) -> None:
        widths = {member.spec.backbone: member.spec.feature_width for member in members}
        super().__init__(dataclasses.replace(members[0].spec, feature_width=sum(widths.values())))
        starts = dict(zip(widths, np.cumsum([0, *widths.values()]).tolist(), strict=False))
        self.members, self.readout = list(members), keras.layers.Identity()
        self._starts = [starts[member.spec.backbone] for member in members]

    @property
    def backbones(self) -> list[BackboneSpec]:
        return list(dict.fromkeys(member.spec.backbone for member in self.members))

    def _with_features(self, features: Any) -> list[tuple[WordCaptioner, tf.Tensor]]:
        places = zip(self.members, self._starts, strict=True)
        return [(m, features[:, start : start + m.spec.feature_width]) for m, start in places]

    def _log_mean(self, outputs: Sequence[Any]) -> tf.Tensor:
        pairs = zip(self.members, outputs, strict=True)
        each = [tf.nn.log_softmax(member.readout.call(output)) for member, output in pairs]
        return tf.reduce_logsumexp(each, 0) - math.log(len(each))

    def outputs(self, features: Any, words: Any, seed: Any = None) -> tf.Tensor:
        return self._log_mean([m.outputs(own, words) for m, own in self._with_features(features)])

    def first_memory(self, features: Any, seed: Any = None) -> Any:
        return [member.first_memory(own) for member, own in self._with_features(features)]

    def read_word(self, word: Any, memory: Any) -> tuple[tf.Tensor, Any]:
        steps = [m.read_word(word, own) for m, own in zip(self.members, memory, strict=True)]
        return self._log_mean([output for output, _ in steps]), [own for _, own in steps]

    def named_values(self, output: Any, memory: Any) -> dict[str, tf.Tensor]:
        return {}

    def confidence_in(self, features: Any, fluency: Any) -> tf.Tensor:
        each = [m.confidence_in(own, fluency) for m, own in self._with_features(features)]
        return tf.reduce_mean(each, 0)

    def get_config(self) -> dict[str, Any]:
        return {"members": list(map(keras.saving.serialize_keras_object, self.members))}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Ensemble":
        return cls(list(map(keras.saving.deserialize_keras_object, config["members"])))


def listed(names: Names) -> list[Name]:
    """One name, or several, as a list."""
    found = [names] if isinstance(names, str | os.PathLike) else list(names)
    if not found:
        raise UsageError("`model` is an empty list. Name a run folder or a bundled model.")
    return found


def name_of(names: Names) -> str:
    return "+".join(map(saved_models.name_of, listed(names)))


def load_captioner(names: Names) -> Captioner:
    return storage.as_captioner(load(names), listed(names)[0])


def load(names: Names) -> SentenceModel:
    """The model of one name, or the ensemble of several."""
    names = listed(names)
    if len(names) == 1:
        return storage.load(names[0])
    members: list[Any] = list(map(storage.load_captioner, names))
    first = members[0].spec
    for name, member in zip(names, members, strict=True):
        spec = member.spec
        if not isinstance(member, WordCaptioner):
            raise TpgnError(f"{name}: writes trees, so it cannot join an ensemble. Use it alone.")
        if spec.vocabulary.tokens != first.vocabulary.tokens:
            raise TpgnError(
                f"{name}: has another vocabulary than {names[0]}. Train the members of an "
                "ensemble on data that was prepared with one `vocabulary`."
            )
        computed = EXTERNAL not in (spec.backbone.name, first.backbone.name)
        same = (spec.backbone, spec.feature_width) == (first.backbone, first.feature_width)
        if not (same or (computed and spec.backbone.size == first.backbone.size)):
            raise TpgnError(
                f"{name}: reads other features than {names[0]}. The members of an ensemble need "
                "the same features, or backbones with one `image_size`."
            )
    return Ensemble(members)
