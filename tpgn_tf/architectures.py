"""The built-in `keras.Model`s. Importing this registers them for `keras.saving.load_model`."""

from tpgn_tf.models.baselines.cnn_lstm import CNNLSTM
from tpgn_tf.models.baselines.lr import LR
from tpgn_tf.models.baselines.rnn import VanillaRNN
from tpgn_tf.models.ensemble import Ensemble
from tpgn_tf.models.rrnn.model import RRNN
from tpgn_tf.models.tpgn.autoencoder import SentenceAutoencoder
from tpgn_tf.models.tpgn.model import TPGN

__all__ = ["CNNLSTM", "LR", "RRNN", "TPGN", "Ensemble", "SentenceAutoencoder", "VanillaRNN"]
