"""The vision tower of SigLIP (Zhai et al., "Sigmoid Loss for Language Image Pre-Training")."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tpgn_tf.vision.weights import FrozenLayer

_DEPTH, _HEADS, _PATCH, _WIDTH = 12, 12, 16, 768
_NORM_EPSILON = 1e-6
_PREFIX = "vision_model."


class SigLIP(FrozenLayer):
    """Maps pixels in [-1, 1], [batch, 224, 224, 3], to the pooled output, [batch, 768].

    A pre-norm ViT-B/16, pooled by a learned probe that attends to every patch. The patches of the
    whole batch are kept as one matrix, so that each projection is one matrix product. Kernels stay
    as PyTorch stores them, [outputs, inputs].

    Products are done in the precision of the pixels. The sum that runs through the layers, and its
    norms, are always in float32.

    Args:
      bfloat16: Hold the kernels in that precision, which spares converting them at each call.
    """

    def __init__(self, tensors: Any, bfloat16: bool = False) -> None:
        super().__init__()
        self.held = {}
        for name, value in _arrays(tensors):
            lowered = bfloat16 and value.ndim > 1 and name.endswith(".weight") and "pos" not in name
            self.held[name] = self.hold(value, "bfloat16" if lowered else "float32")
        self.built = True

    def call(self, pixels: Any) -> Any:
        positions, precision = self._read("embeddings.position_embedding.weight"), pixels.dtype
        side = pixels.shape[1] // _PATCH
        x = tf.transpose(
            tf.reshape(pixels, [-1, side, _PATCH, side, _PATCH, 3]), [0, 1, 3, 5, 2, 4]
        )
        x = self._dense(tf.reshape(x, [-1, 3 * _PATCH**2]), "embeddings.patch_embedding")
        x = tf.reshape(tf.reshape(_exact(x), [-1, side**2, _WIDTH]) + positions, [-1, _WIDTH])
        for layer in (f"encoder.layers.{index}" for index in range(_DEPTH)):
            y = self._norm(x, f"{layer}.layer_norm1", precision)
            x += self._attend(y, side**2, y, side**2, f"{layer}.self_attn")
            x += self._mlp(self._norm(x, f"{layer}.layer_norm2", precision), f"{layer}.mlp")
        probe = tf.tile(self._read("head.probe", precision)[0], [tf.shape(pixels)[0], 1])
        x = self._norm(x, "post_layernorm", precision)
        x = self._attend(probe, 1, x, side**2, "head.attention")
        return x + self._mlp(self._norm(x, "head.layernorm", precision), "head.mlp")

    def _read(self, name: str, precision: Any = tf.float32) -> Any:
        return tf.cast(self.held[name].value, precision)

    def _dense(self, x: Any, name: str) -> Any:
        """Written so that oneDNN does the product, the bias and any GELU in one kernel."""
        product = tf.matmul(x, self._read(f"{name}.weight", x.dtype), transpose_b=True)
        return tf.nn.bias_add(product, self._read(f"{name}.bias", x.dtype))

    def _norm(self, x: Any, name: str, precision: Any) -> Any:
        x -= tf.reduce_mean(x, -1, keepdims=True)
        x *= tf.math.rsqrt(tf.reduce_mean(x * x, -1, keepdims=True) + _NORM_EPSILON)
        return tf.cast(x * self._read(f"{name}.weight") + self._read(f"{name}.bias"), precision)

    def _mlp(self, x: Any, name: str) -> Any:
        hidden = tf.nn.gelu(self._dense(x, f"{name}.fc1"), approximate=True)
        return _exact(self._dense(hidden, f"{name}.fc2"))

    def _attend(self, asking: Any, queries: int, memory: Any, keys: int, name: str) -> Any:
        def heads(x: Any, role: str, length: int) -> Any:
            x = self._dense(x, f"{name}.{role}_proj")
            return tf.transpose(tf.reshape(x, [-1, length, _HEADS, _WIDTH // _HEADS]), [0, 2, 1, 3])

        scores = tf.matmul(heads(asking, "q", queries), heads(memory, "k", keys), transpose_b=True)
        mixed = tf.transpose(tf.nn.softmax(scores) @ heads(memory, "v", keys), [0, 2, 1, 3])
        return _exact(self._dense(tf.reshape(mixed, [-1, _WIDTH]), f"{name}.out_proj"))


def _exact(x: Any) -> Any:
    return tf.cast(x, tf.float32)


def _arrays(tensors: Any) -> Iterator[tuple[str, np.ndarray]]:
    """The patches' kernel is flattened, and attention's 1 / √64 is folded into the queries."""
    arrays: list[tuple[str, np.ndarray]] = []
    for part in ("weight", "bias"):
        fused = np.split(tensors.get_tensor(f"{_PREFIX}head.attention.in_proj_{part}"), 3)
        arrays += zip((f"head.attention.{role}_proj.{part}" for role in "qkv"), fused, strict=True)
    names = (n for n in tensors.keys() if n.startswith(_PREFIX) and "in_proj" not in n)  # noqa: SIM118
    others = ((name.removeprefix(_PREFIX), tensors.get_tensor(name)) for name in names)
    for name, value in itertools.chain(arrays, others):
        value = value * (_WIDTH // _HEADS) ** -0.5 if ".q_proj." in name else value
        yield name, value.reshape(len(value), -1) if value.ndim == 4 else value
