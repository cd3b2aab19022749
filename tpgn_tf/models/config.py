"""The settings that every architecture has. Imports no TensorFlow."""

import dataclasses
from typing import Any, ClassVar

from tpgn_tf.settings import Settings, setting

MAX_BEAM_SIZE = 64
MAX_LENGTH = 100
MAX_DEPTH = 16  # Of a generated tree: levels, from ROOT to a part of speech.


@dataclasses.dataclass(frozen=True)
class ModelConfig(Settings):
    """An architecture adds its own settings in a subclass, each made with `setting`."""

    # For an architecture that never captions photos: why, and what to do with "{model}" instead.
    why_no_captions: ClassVar[str] = ""

    architecture: str = setting("tpgn", "One of these, or one that a module has registered:")
    use_image: bool = setting(True, "Off, it trains a language model that sees no photo.")
    image_dropout: float = setting(0.5, "Dropout on the photo's features.", 0, 0.99)
    dropout: float = setting(0.3, "Dropout before the output layer.", 0, 0.99)
    beam_size: int = setting(3, "The model's own beam, which validation uses.", 1, MAX_BEAM_SIZE)
    length_penalty: float = setting(0.0, "Its length penalty; see `tpgn caption --help`.", -5, 5)
    max_length: int = setting(30, "Its limit on the words of a caption.", 1, MAX_LENGTH)

    def inherited(self) -> dict[str, Any]:
        """The settings that a model which starts from this one takes, unless it is given others."""
        return dataclasses.asdict(self)

    def can_start_from(self, parent: "ModelConfig") -> bool:
        return parent.architecture == self.architecture

    def drawn_anew(self, parent: Any) -> tuple[str, ...]:
        """The ends of the names of those weights that are not to be taken from such a parent."""
        return ()

    def unused(self) -> dict[str, str]:
        """The settings that can have no effect beside the others, each with the cause."""
        causes = {}
        if self.why_no_captions or not self.use_image:
            for name in ("image_dropout", "beam_size", "length_penalty"):
                causes[name] = "this model captions no photos"
        return causes


@dataclasses.dataclass(frozen=True)
class RoleConfig(ModelConfig):
    """For an architecture that can learn roles. A run that starts from it keeps them up."""

    interchange: float = setting(
        0.0, "The weight of the loss that makes u a grammatical role, usually 0.3; 0 is none."
    )
    word_classes: str = setting(
        "auto",
        "What those roles stand for. auto takes the tagger's classes for English.",
        choices=("auto", "tagger", "clusters"),
    )

    def unused(self) -> dict[str, str]:
        return super().unused() | (
            {} if self.interchange else {"word_classes": "`interchange` is 0"}
        )
