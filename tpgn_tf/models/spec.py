"""All there is to know about a model except its weights. Imports no TensorFlow."""

import dataclasses
from typing import Any

from tpgn_tf.data.backbone_spec import EXTERNAL, BackboneSpec
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.data.vocabulary import Vocabulary
from tpgn_tf.errors import TpgnError
from tpgn_tf.grammar.rules import Grammar

CAPTIONERS = ("tpgn", "cnn_lstm", "rnn", "lr", "rrnn_g", "rrnn")
AUTOENCODER = "autoencoder"
TREE_MODELS = ("lr", "rrnn_g", "rrnn")
GLOVE_MODELS = ("tpgn", AUTOENCODER)


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    """A model's settings. `tpgn train --help` explains each."""

    architecture: str = "tpgn"
    use_image: bool = True
    d: int = 25
    deembedding: str = "glove_code"
    context_width: int = 150
    gain: float = 0.7
    spread: float = 0.1
    bias_spread: float = 0.4
    units: int = 512
    image_dropout: float = 0.5
    dropout: float = 0.3
    beam_size: int = 3
    length_penalty: float = 0.0
    max_length: int = 30


@dataclasses.dataclass(frozen=True)
class WordVectors:
    """Where a TPGN's frozen tables came from, so that `--init_from` can extend them.

    Attributes:
      width: Of a whole vector, whose last `context_width` values are not GloVe's.
      source: The GloVe file's name, or None if the vectors were fitted on the captions.
      digest: Identifies the vectors that the file gave for the model's words.
      seed: The seed of the de-embedding's code and rotation.
    """

    width: int
    source: str | None = None
    digest: str = ""
    seed: int = 0
    context_width: int = 0


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """The settings, and what the training data decided."""

    config: ModelConfig
    vocabulary: Vocabulary
    backbone: BackboneSpec
    feature_width: int
    word_vectors: WordVectors | None = None
    grammar: Grammar | None = None

    @property
    def captions_photos(self) -> bool:
        """False for a language model, the LR baseline and the autoencoder."""
        return self.config.use_image and self.config.architecture not in ("lr", AUTOENCODER)

    def require_features_of(self, dataset: Dataset, model: str) -> None:
        """Refuses a data set whose features the model with this name cannot read."""
        sources = [
            (self.backbone, self.feature_width),
            (dataset.backbone, dataset.features.shape[1]),
        ]
        if self.captions_photos and sources[0] != sources[1]:
            trained, given = (f"{width} features from {backbone}" for backbone, width in sources)
            mend = "--features" if self.backbone.name == EXTERNAL else "--backbone"
            raise TpgnError(
                f"{model} was trained on {trained}, and {dataset.folder} has {given}. "
                f"Prepare the data with the same {mend}."
            )

    def to_json(self) -> dict[str, Any]:
        return {
            "config": dataclasses.asdict(self.config),
            "words": list(self.vocabulary.words),
            "backbone": dataclasses.asdict(self.backbone),
            "feature_width": self.feature_width,
            "word_vectors": self.word_vectors and dataclasses.asdict(self.word_vectors),
            "rules": self.grammar and [[tag, *children] for tag, children in self.grammar.rules],
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "ModelSpec":
        rules = content["rules"]
        return cls(
            ModelConfig(**{"context_width": 0} | content["config"]),
            Vocabulary(content["words"]),
            BackboneSpec(**content["backbone"]),
            content["feature_width"],
            content["word_vectors"] and WordVectors(**content["word_vectors"]),
            rules and Grammar((tag, tuple(children)) for tag, *children in rules),
        )
