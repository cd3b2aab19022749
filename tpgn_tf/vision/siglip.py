"""SigLIP (Zhai et al., "Sigmoid Loss for Language Image Pre-Training"), and its vision tower."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tpgn_tf.vision.catalogue import SIGLIP_WEIGHTS
from tpgn_tf.vision.frozen_layer import FrozenLayer

DEPTH, HEADS, _PATCH = 12, 12, 16
NORM_EPSILON = 1e-6


class Rows:
    """Keeps the positions of a whole batch as one matrix, [positions, width].

    oneDNN then does a product, its bias and any GELU in one kernel, which suits bfloat16.
    """

    width_axis = 1

    def __init__(self, precision: Any) -> None:
        self.precision = precision

    def lay(self, rows: Any) -> Any:
        """From [positions, width] to this layout, or back."""
        return rows

    def along_width(self, vector: Any) -> Any:
        return vector

    def project(self, x: Any, kernel: Any, bias: Any) -> Any:
        return tf.nn.bias_add(tf.matmul(x, kernel, transpose_b=True), bias)

    def attend(self, q: Any, k: Any, v: Any, queries: int, keys: int) -> Any:
        def heads(x: Any, length: int) -> Any:
            x = tf.reshape(x, [-1, length, HEADS, x.shape[1] // HEADS])
            return tf.transpose(x, [0, 2, 1, 3])

        shares = tf.nn.softmax(tf.matmul(heads(q, queries), heads(k, keys), transpose_b=True))
        return tf.reshape(tf.transpose(shares @ heads(v, keys), [0, 2, 1, 3]), [-1, v.shape[1]])


class Columns:
    """Keeps them as [width, positions]. In float32, that takes a quarter less time with AVX2."""

    width_axis, precision = 0, tf.float32

    def lay(self, rows: Any) -> Any:
        return tf.transpose(rows)

    def along_width(self, vector: Any) -> Any:
        return vector[:, None]

    def project(self, x: Any, kernel: Any, bias: Any) -> Any:
        return kernel @ x + bias[:, None]

    def attend(self, q: Any, k: Any, v: Any, queries: int, keys: int) -> Any:
        def heads(x: Any, length: int) -> Any:
            x = tf.reshape(x, [HEADS, x.shape[0] // HEADS, -1, length])
            return tf.transpose(x, [0, 2, 1, 3])

        shares = tf.nn.softmax(tf.matmul(heads(q, queries), heads(k, keys), transpose_a=True))
        mixed = tf.matmul(heads(v, keys), shares, transpose_b=True)
        return tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [v.shape[0], -1])


Layout = Rows | Columns


class Tower(FrozenLayer):
    """The pre-norm transformer that the vision tower and the text tower each have.

    Kernels stay as PyTorch stores them, [outputs, inputs]. Products are done in the precision of
    the layout. The sum that runs through the layers, and its norms, are always in float32.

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

    def encode(self, embedded: Any, layout: Layout) -> Any:
        """Takes the embedded positions of whole sequences, one sequence after another."""
        positions = self.read("embeddings.position_embedding.weight")
        length, width = positions.shape
        x = tf.reshape(embedded, [-1, length, width]) + positions
        x = layout.lay(tf.reshape(x, [-1, width]))
        for layer in (f"encoder.layers.{index}" for index in range(DEPTH)):
            y = self.norm(x, f"{layer}.layer_norm1", layout)
            x += self.attend(y, length, y, length, f"{layer}.self_attn", layout)
            x += self.mlp(self.norm(x, f"{layer}.layer_norm2", layout), f"{layer}.mlp", layout)
        return x

    def read(self, name: str, precision: Any = tf.float32) -> Any:
        return tf.cast(self.held[name].value, precision)

    def dense(self, x: Any, name: str, layout: Layout) -> Any:
        kernel, bias = (self.read(f"{name}.{part}", x.dtype) for part in ("weight", "bias"))
        return layout.project(x, kernel, bias)

    def norm(self, x: Any, name: str, layout: Layout) -> Any:
        gain, bias = (layout.along_width(self.read(f"{name}.{p}")) for p in ("weight", "bias"))
        x -= tf.reduce_mean(x, layout.width_axis, keepdims=True)
        x *= tf.math.rsqrt(tf.reduce_mean(x * x, layout.width_axis, keepdims=True) + NORM_EPSILON)
        return tf.cast(x * gain + bias, layout.precision)

    def mlp(self, x: Any, name: str, layout: Layout) -> Any:
        hidden = _gelu(self.dense(x, f"{name}.fc1", layout))
        return _exact(self.dense(hidden, f"{name}.fc2", layout))

    def attend(
        self, asking: Any, queries: int, memory: Any, keys: int, name: str, layout: Layout
    ) -> Any:
        q = self.dense(asking, f"{name}.q_proj", layout)
        k, v = (self.dense(memory, f"{name}.{role}_proj", layout) for role in "kv")
        mixed = layout.attend(q, k, v, queries, keys)
        return _exact(self.dense(mixed, f"{name}.out_proj", layout))


class SigLIP(Tower):
    """Maps pixels in [-1, 1], [batch, 224, 224, 3], to the pooled output, [batch, 768].

    A ViT-B/16, pooled by a learned probe that attends to every patch. Products are done in the
    precision of the pixels.
    """

    def __init__(self, tensors: Any, bfloat16: bool = False) -> None:
        super().__init__(tensors, SIGLIP_WEIGHTS.prefix, bfloat16)

    def call(self, pixels: Any) -> Any:
        rows = Rows(pixels.dtype)
        layout = Columns() if pixels.dtype == tf.float32 else rows
        x = _exact(self.dense(patches(pixels), "embeddings.patch_embedding", rows))
        x = self.norm(self.encode(x, layout), "post_layernorm", layout)
        probe = tf.tile(self.read("head.probe", pixels.dtype)[0], [tf.shape(pixels)[0], 1])
        length = (pixels.shape[1] // _PATCH) ** 2
        x = self.attend(layout.lay(probe), 1, x, length, "head.attention", layout)
        return layout.lay(x + self.mlp(self.norm(x, "head.layernorm", layout), "head.mlp", layout))


def patches(pixels: Any) -> Any:
    """Maps [batch, size, size, 3] to a row for each patch."""
    side = pixels.shape[1] // _PATCH
    x = tf.reshape(pixels, [-1, side, _PATCH, side, _PATCH, 3])
    return tf.reshape(tf.transpose(x, [0, 1, 3, 5, 2, 4]), [-1, 3 * _PATCH**2])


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
            value = value * (len(value) // HEADS) ** -0.5 if ".q_proj." in name else value
            yield name, value.reshape(len(value), -1) if value.ndim == 4 else value
