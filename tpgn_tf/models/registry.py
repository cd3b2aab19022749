"""The architectures, by name. A built-in one's model is imported only when it is wanted."""

import dataclasses
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from tpgn_tf.errors import UsageError
from tpgn_tf.models.baselines.config import CNNLSTMConfig, LRConfig, VanillaRNNConfig
from tpgn_tf.models.config import ModelConfig
from tpgn_tf.models.rrnn.config import RRNNConfig, RRNNGConfig
from tpgn_tf.models.tpgn.config import AUTOENCODER, AutoencoderConfig, TPGNConfig

Model = TypeVar("Model", bound=type)

_ARCHITECTURES: dict[str, tuple[type[ModelConfig], Any]] = {
    "tpgn": (TPGNConfig, "tpgn.model:TPGN"),
    "cnn_lstm": (CNNLSTMConfig, "baselines.cnn_lstm:CNNLSTM"),
    "rnn": (VanillaRNNConfig, "baselines.rnn:VanillaRNN"),
    "lr": (LRConfig, "baselines.lr:LR"),
    "rrnn_g": (RRNNGConfig, "rrnn.model:RRNN"),
    "rrnn": (RRNNConfig, "rrnn.model:RRNN"),
    AUTOENCODER: (AutoencoderConfig, "tpgn.autoencoder:SentenceAutoencoder"),
}


def register_architecture(
    name: str, config: type[ModelConfig] = ModelConfig
) -> Callable[[Model], Model]:
    """A class decorator, after which a model trains and opens as `architecture=name`.

    Args:
      config: Its settings, as a frozen dataclass that extends `ModelConfig`.
    """

    def register(model: Model) -> Model:
        import keras

        if name in _ARCHITECTURES and isinstance(_ARCHITECTURES[name][1], str):
            raise UsageError(f"The architecture {name} is built in. Give yours another name.")
        _ARCHITECTURES[name] = config, model
        return keras.saving.register_keras_serializable("tpgn_tf_architectures", name)(model)

    return register


def names() -> list[str]:
    return list(_ARCHITECTURES)


def fields() -> dict[str, dataclasses.Field]:
    """Every architecture's settings. Where two share a name, the first one's is given."""
    found: dict[str, dataclasses.Field] = {}
    for config, _ in _ARCHITECTURES.values():
        found |= {name: field for name, field in config.fields().items() if name not in found}
    return found


def config(settings: Mapping[str, Any]) -> ModelConfig:
    """The config of the architecture that the settings name, from those that it has."""
    return _entry(settings.get("architecture", ModelConfig.architecture))[0].pick(settings)


def model_class(name: str) -> Any:
    model = _entry(name)[1]
    return pkgutil.resolve_name(f"{__package__}.{model}") if isinstance(model, str) else model


def _entry(name: str) -> tuple[type[ModelConfig], Any]:
    if name not in _ARCHITECTURES:
        raise UsageError(
            f"`architecture={name}` is none of {', '.join(_ARCHITECTURES)}. If a module of yours "
            "registers it, load that with `import`."
        )
    return _ARCHITECTURES[name]
