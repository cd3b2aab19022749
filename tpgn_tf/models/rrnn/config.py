"""The settings of R-RNN and R-RNN-g."""

import dataclasses
from typing import ClassVar

from tpgn_tf.models.config import ModelConfig
from tpgn_tf.settings import setting


@dataclasses.dataclass(frozen=True)
class RRNNConfig(ModelConfig):
    rules_read_words: ClassVar[bool] = True

    units: int = setting(100, "The size of each memory.", 1, 8192, fixed=True)


@dataclasses.dataclass(frozen=True)
class RRNNGConfig(RRNNConfig):
    rules_read_words = False
