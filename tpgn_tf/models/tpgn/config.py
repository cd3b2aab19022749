"""The settings of TPGN and of its autoencoder."""

import dataclasses
from typing import Any

from tpgn_tf.models.config import ModelConfig
from tpgn_tf.settings import setting

AUTOENCODER = "autoencoder"


@dataclasses.dataclass(frozen=True)
class TPGNConfig(ModelConfig):
    d: int = setting(25, "TPGN: the side of Ŝ. Both u and f have d² values.", 2, 64, fixed=True)
    cell: str = setting(
        "TPGNCell", "TPGN: a registered subclass of TPGNCell, or of one of its three parts."
    )
    deembedding: str = setting(
        "glove_code",
        "TPGN: the reading of Eq. 20.",
        choices=("glove_code", "tied", "learned"),
        fixed=True,
    )
    context_width: int = setting(
        150, "TPGN: how many values from a word's neighbours join its GloVe vector.", fixed=True
    )
    gain: float = setting(0.7, "TPGN: the de-embedding's gain at the start.", 0.001)
    spread: float = setting(0.1, "TPGN: the standard deviation of Wu at the start.")
    bias_spread: float = setting(0.4, "TPGN: the same for the bias of Eq. 18.")

    def can_start_from(self, parent: ModelConfig) -> bool:
        return isinstance(parent, TPGNConfig)


@dataclasses.dataclass(frozen=True)
class AutoencoderConfig(TPGNConfig):
    why_no_captions = "is only pretrained. Train from it, with `init_from={model}`"

    def inherited(self) -> dict[str, Any]:
        """Those of the decoder, which is all that a TPGN takes over."""
        return {k: v for k, v in super().inherited().items() if k not in ModelConfig.fields()}
