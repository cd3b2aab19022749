"""The baselines' settings."""

import dataclasses

from tpgn_tf.models.config import ModelConfig, RoleConfig
from tpgn_tf.settings import setting


@dataclasses.dataclass(frozen=True)
class CNNLSTMConfig(RoleConfig):
    units: int = setting(
        512,
        "A cnn_lstm's memory. For rnn, rrnn_g and rrnn the default is 100.",
        1,
        8192,
        fixed=True,
    )


@dataclasses.dataclass(frozen=True)
class VanillaRNNConfig(ModelConfig):
    units: int = setting(100, "The size of the memory.", 1, 8192, fixed=True)


@dataclasses.dataclass(frozen=True)
class LRConfig(ModelConfig):
    why_no_captions = "has no words. `tpgn evaluate` gives its perplexity"

    def unused(self) -> dict[str, str]:
        return super().unused() | dict.fromkeys(["dropout", "max_length"], "an lr has no words")
