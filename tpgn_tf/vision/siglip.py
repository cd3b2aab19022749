"""SigLIP (Zhai et al., "Sigmoid Loss for Language Image Pre-Training"), and its vision tower."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tpgn_tf.vision.catalogue import SIGLIP_WEIGHTS, SIGLIP_WIDTH
from tpgn_tf.vision.frozen_layer import FrozenLayer

WIDTH = SIGLIP_WIDTH
_DEPTH, _HEADS, _PATCH = 12, 12, 16
_NORM_EPSILON = 1e-6


class Tower(FrozenLayer):
    """The pre-norm transformer that the vision tower and the text tower each have.

    The positions of the whole batch are kept as one matrix, so that each projection is one matrix
    product. Kernels stay as PyTorch stores them, [outputs, inputs]. The sum that runs through the
    layers, and its norms, are always in float32.

    Args:
      prefix: Of the names of this tower's tensors.
      bfloat16: Hold the kernels in that precision, which spares converting them at each call.
    """

    def __init__(self, tensors: Any, prefix: str, bfloat16: bool = False) -> None:
        super().__init__()
        self.held = {}
        for name, value in _arrays(tensors, prefix):
            is_kernel = value.ndim > 1 and name.endswith(".weight") and "pos" not in name
            self.held[name] = self.hold(value, "bfloat16" if bfloat16 and is_kernel else "float32")
        self.built = True

    def encode(self, embedded: Any, precision: Any) -> Any:
        """Maps [batch, length, width] to [batch × length, width], with products in `precision`."""
        length = embedded.shape[1]
        x = tf.reshape(embedded + self.read("embeddings.position_embedding.weight"), [-1, WIDTH])
        for layer in (f"encoder.layers.{index}" for index in range(_DEPTH)):
            y = self.norm(x, f"{layer}.layer_norm1", precision)
            x += self.attend(y, length, y, length, f"{layer}.self_attn")
            x += self.mlp(self.norm(x, f"{layer}.layer_norm2", precision), f"{layer}.mlp")
        return x

    def read(self, name: str, precision: Any = tf.float32) -> Any:
        return tf.cast(self.held[name].value, precision)

    def dense(self, x: Any, name: str) -> Any:
        """Written so that oneDNN does the product, the bias and any GELU in one kernel."""
        product = tf.matmul(x, self.read(f"{name}.weight", x.dtype), transpose_b=True)
        return tf.nn.bias_add(product, self.read(f"{name}.bias", x.dtype))

    def norm(self, x: Any, name: str, precision: Any) -> Any:
        x -= tf.reduce_mean(x, -1, keepdims=True)
        x *= tf.math.rsqrt(tf.reduce_mean(x * x, -1, keepdims=True) + _NORM_EPSILON)
        return tf.cast(x * self.read(f"{name}.weight") + self.read(f"{name}.bias"), precision)

    def mlp(self, x: Any, name: str) -> Any:
        hidden = _gelu(self.dense(x, f"{name}.fc1"))
        return _exact(self.dense(hidden, f"{name}.fc2"))

    def attend(self, asking: Any, queries: int, memory: Any, keys: int, name: str) -> Any:
        def heads(x: Any, role: str, length: int) -> Any:
            x = self.dense(x, f"{name}.{role}_proj")
            return tf.transpose(tf.reshape(x, [-1, length, _HEADS, WIDTH // _HEADS]), [0, 2, 1, 3])

        scores = tf.matmul(heads(asking, "q", queries), heads(memory, "k", keys), transpose_b=True)
        mixed = tf.transpose(tf.nn.softmax(scores) @ heads(memory, "v", keys), [0, 2, 1, 3])
        return _exact(self.dense(tf.reshape(mixed, [-1, WIDTH]), f"{name}.out_proj"))


class SigLIP(Tower):
    """Maps pixels in [-1, 1], [batch, 224, 224, 3], to the pooled output, [batch, 768].

    A ViT-B/16, pooled by a learned probe that attends to every patch. Products are done in the
    precision of the pixels.
    """

    def __init__(self, tensors: Any, bfloat16: bool = False) -> None:
        super().__init__(tensors, SIGLIP_WEIGHTS.prefix, bfloat16)

    def call(self, pixels: Any) -> Any:
        side, precision = pixels.shape[1] // _PATCH, pixels.dtype
        x = tf.transpose(
            tf.reshape(pixels, [-1, side, _PATCH, side, _PATCH, 3]), [0, 1, 3, 5, 2, 4]
        )
        x = self.dense(tf.reshape(x, [-1, 3 * _PATCH**2]), "embeddings.patch_embedding")
        x = self.encode(tf.reshape(_exact(x), [-1, side**2, WIDTH]), precision)
        probe = tf.tile(self.read("head.probe", precision)[0], [tf.shape(pixels)[0], 1])
        x = self.norm(x, "post_layernorm", precision)
        x = self.attend(probe, 1, x, side**2, "head.attention")
        return x + self.mlp(self.norm(x, "head.layernorm", precision), "head.mlp")


def _gelu(x: Any) -> Any:
    """`tf.nn.gelu`'s approximation. Its slow `pow` is not optimised away in an export's graph."""
    return 0.5 * x * (1.0 + tf.tanh(0.7978845608028654 * (x + 0.044715 * (x * tf.square(x)))))


def _exact(x: Any) -> Any:
    return tf.cast(x, tf.float32)


def _arrays(tensors: Any, prefix: str) -> Iterator[tuple[str, np.ndarray]]:
    """The patches' kernel is flattened, and attention's 1 / √64 is folded into the queries."""
    for stored in tensors.keys():  # noqa: SIM118
        if not stored.startswith(prefix):
            continue
        parts = {stored.removeprefix(prefix): tensors.get_tensor(stored)}
        if "in_proj_" in stored:  # The pooling head has its three projections in one.
            [(name, fused)] = parts.items()
            names = [name.replace("in_proj_", f"{role}_proj.") for role in "qkv"]
            parts = dict(zip(names, np.split(fused, 3), strict=True))
        for name, value in parts.items():
            value = value * (WIDTH // _HEADS) ** -0.5 if ".q_proj." in name else value
            yield name, value.reshape(len(value), -1) if value.ndim == 4 else value
