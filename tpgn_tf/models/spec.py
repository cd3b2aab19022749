"""All there is to know about a model except its weights. Imports no TensorFlow."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from tpgn_tf.data.dataset import Dataset
from tpgn_tf.errors import TpgnError
from tpgn_tf.grammar.rules import Grammar
from tpgn_tf.grammar.tree import Tree
from tpgn_tf.models import registry
from tpgn_tf.text.vocabulary import Vocabulary
from tpgn_tf.vision.backbone_spec import EXTERNAL, BackboneSpec
from tpgn_tf.word_vectors.record import WordVectors
from tpgn_tf.word_vectors.word_classes import WordClasses


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """The architecture's own `ModelConfig`, and what the training data decided."""

    config: Any
    vocabulary: Vocabulary
    backbone: BackboneSpec
    feature_width: int
    word_vectors: WordVectors | None = None
    grammar: Grammar | None = None
    word_classes: WordClasses | None = None

    @property
    def captions_photos(self) -> bool:
        """False for a language model, the LR baseline and the autoencoder."""
        return self.config.use_image and not self.config.why_no_captions

    def require_features_of(self, dataset: Dataset, model: str) -> None:
        """Refuses a data set whose features the model with this name cannot read."""
        sources = [
            (self.backbone, self.feature_width),
            (dataset.backbone, dataset.features.shape[1]),
        ]
        if self.captions_photos and sources[0] != sources[1]:
            trained, given = (f"{width} features from {backbone}" for backbone, width in sources)
            fix = "`features`" if self.backbone.name == EXTERNAL else "`backbone`"
            raise TpgnError(
                f"{model} was trained on {trained}, and {dataset.folder} has {given}. "
                f"Prepare the data with the same {fix}."
            )

    def tree(self, actions: Sequence[int]) -> Tree | None:
        """The tree that a finished caption's actions derive, for a model that makes trees."""
        if not self.grammar:
            return None
        tokens = self.vocabulary.tokens
        return self.grammar.derive(
            tokens[a] if a < len(tokens) else a - len(tokens) for a in actions
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "config": dataclasses.asdict(self.config),
            "words": list(self.vocabulary.words),
            "backbone": dataclasses.asdict(self.backbone),
            "feature_width": self.feature_width,
            "word_vectors": self.word_vectors and dataclasses.asdict(self.word_vectors),
            "rules": self.grammar and [[tag, *children] for tag, children in self.grammar.rules],
            "word_classes": self.word_classes and dataclasses.asdict(self.word_classes),
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "ModelSpec":
        rules, settings = content["rules"], content["config"]
        if content["word_vectors"]:  # The earliest TPGNs have no contexts, and do not say so.
            settings = {"context_width": 0} | settings
        return cls(
            registry.config(settings),
            Vocabulary(content["words"]),
            BackboneSpec(**content["backbone"]),
            content["feature_width"],
            content["word_vectors"] and WordVectors(**content["word_vectors"]),
            rules and Grammar((tag, tuple(children)) for tag, *children in rules),
            WordClasses(**classes) if (classes := content.get("word_classes")) else None,
        )
