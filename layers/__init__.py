"""The papers' equations as Keras layers, which work in any Keras model.

Equation numbers are those of Huang et al., "A Neural-Symbolic Approach to Design of CAPTCHA"
(TPGN), unless a layer cites Song and Chen, "The Syntactic Mechanism Behind Image Captioning".
Importing this package registers the layers for `keras.models.load_model`.
"""

from .block_diag_unbind import BlockDiagUnbind
from .feature_projection import FeatureProjection
from .glove_deembedding import GloveDeembedding
from .grammar_memory import GrammarMemory
from .matrix_lstm_cell import MatrixLSTMCell
from .sigmoid_rnn_cell import SigmoidRNNCell
from .tpgn_cell import TPGNCell
from .tpgn_rnn import TPGNRNN
from .unbinding_lstm_cell import UnbindingLSTMCell

__all__ = [
    "TPGNRNN",
    "BlockDiagUnbind",
    "FeatureProjection",
    "GloveDeembedding",
    "GrammarMemory",
    "MatrixLSTMCell",
    "SigmoidRNNCell",
    "TPGNCell",
    "UnbindingLSTMCell",
]
