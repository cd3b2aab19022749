"""The settings of TPGN and of its autoencoder."""

import dataclasses
from typing import Any

from tpgn_tf.models.config import ModelConfig, RoleConfig
from tpgn_tf.settings import setting

AUTOENCODER = "autoencoder"


@dataclasses.dataclass(frozen=True)
class TPGNConfig(RoleConfig):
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

    def drawn_anew(self, parent: Any) -> tuple[str, ...]:
        """A setting that says how a weight starts would otherwise be ignored."""
        weights = {"gain": "/log_gain", "spread": "/Wu", "bias_spread": "/bu"}
        return tuple(
            w for name, w in weights.items() if getattr(self, name) != getattr(parent, name)
        )

    def unused(self) -> dict[str, str]:
        causes = super().unused()
        if self.deembedding != "glove_code":
            causes["gain"] = f"`deembedding={self.deembedding}` has none"
        if self.deembedding == "tied":
            causes["context_width"] = "`deembedding=tied` reads GloVe alone"
        return causes


@dataclasses.dataclass(frozen=True)
class AutoencoderConfig(TPGNConfig):
    why_no_captions = "is only pretrained. Train from it, with `init_from={model}`"

    def inherited(self) -> dict[str, Any]:
        """Those of the decoder, which is all that a TPGN takes over."""
        return {k: v for k, v in super().inherited().items() if k not in ModelConfig.fields()}
