"""Makes the cell that a config names, from the classes that are registered with Keras."""

import inspect
from typing import Any

import keras

from tpgn_tf.errors import UsageError
from tpgn_tf.layers import BlockDiagUnbind, MatrixLSTMCell, TPGNCell, UnbindingLSTMCell
from tpgn_tf.models.tpgn.config import TPGNConfig

_BASES = (TPGNCell, MatrixLSTMCell, UnbindingLSTMCell, BlockDiagUnbind)


def create_cell(config: TPGNConfig) -> TPGNCell:
    """A subclass of one of the cell's three parts takes its place in the stock cell."""
    chosen = _registered(config.cell)
    start: dict[str, Any] = {"spread": config.spread, "bias_spread": config.bias_spread}
    if issubclass(chosen, TPGNCell):
        return chosen(d=config.d, **start, name="cell")
    if issubclass(chosen, MatrixLSTMCell):
        part = {"sentence_cell": chosen(d=config.d)}
    elif issubclass(chosen, UnbindingLSTMCell):
        part = {"unbinding_cell": chosen(d=config.d, **start)}
    else:
        part = {"unbind": chosen()}
    return TPGNCell(config.d, **start, **part, name="cell")


def _registered(name: str) -> Any:
    cells = {
        key: value
        for key, value in keras.saving.get_custom_objects().items()
        if inspect.isclass(value) and issubclass(value, _BASES)
    }
    if found := cells.get(name) or cells.get(f"tpgn_tf>{name}"):
        return found
    keys = [key for key in cells if key.endswith(f">{name}")]
    if len(keys) > 1:
        raise UsageError(f"`cell={name}` fits {' and '.join(keys)}. Give one of those in full.")
    if not keys:
        raise UsageError(
            f"`cell={name}` is no registered subclass of TPGNCell or of its parts. Decorate the "
            "class with keras.saving.register_keras_serializable, and load its module "
            "with `import`."
        )
    return cells[keys[0]]
