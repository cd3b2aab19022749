"""What TPGN's two LSTMs have in common. Gates are fused in the paper's order: f, i, o, g."""

from typing import Any

import keras
from keras import ops


def update(gates: Any, memory: Any) -> tuple[Any, Any]:
    """Gives the output and the new memory, from the four gates before their activations.

    c_t = σ(f) ⊙ c_{t-1} + σ(i) ⊙ tanh(g)        (8, 15)
    output = σ(o) ⊙ tanh(c_t)                    (9, 16)
    """
    forget, write, output, candidate = ops.split(gates, 4, axis=-1)
    memory = ops.sigmoid(forget) * memory + ops.sigmoid(write) * ops.tanh(candidate)
    return ops.sigmoid(output) * ops.tanh(memory), memory


def initial_bias(shape: tuple[int], dtype: str | None = None) -> Any:
    """One for the forget gate, so that a new cell remembers, and zero for the rest."""
    units = shape[0] // 4
    return ops.concatenate([ops.ones([units], dtype), ops.zeros([3 * units], dtype)])


def initial_kernel() -> keras.Initializer:
    """Scales by the inputs alone. Glorot's rule would let 4d² outputs drown a narrow input."""
    return keras.initializers.VarianceScaling(0.5, "fan_in", "uniform")
