"""The vision tower of SigLIP (Zhai et al., "Sigmoid Loss for Language Image Pre-Training")."""

import math
from typing import Any

import numpy as np
from keras import ops

from tpgn_tf.vision.weights import FrozenLayer

_DEPTH, _HEADS, _PATCH, _WIDTH = 12, 12, 16, 768
_NORM_EPSILON = 1e-6
_PREFIX = "vision_model."


class SigLIP(FrozenLayer):
    """Maps pixels in [-1, 1], [batch, 224, 224, 3], to the pooled output, [batch, 768].

    A pre-norm ViT-B/16, pooled by a learned probe that attends to every patch. The patches of the
    whole batch are kept as one matrix, so that each projection is one matrix product.
    """

    def __init__(self, tensors: Any) -> None:
        super().__init__()
        names = [name for name in tensors.keys() if name.startswith(_PREFIX)]  # noqa: SIM118
        arrays = {name.removeprefix(_PREFIX): tensors.get_tensor(name) for name in names}
        for part in ("weight", "bias"):
            fused = tensors.get_tensor(f"{_PREFIX}head.attention.in_proj_{part}")
            del arrays[f"head.attention.in_proj_{part}"]
            for role, value in zip("qkv", np.split(fused, 3), strict=True):
                arrays[f"head.attention.{role}_proj.{part}"] = value
        self.held = {name: self.hold(_to_keras(name, value)) for name, value in arrays.items()}
        self.built = True

    def call(self, pixels: Any) -> Any:
        positions = self.held["embeddings.position_embedding.weight"]
        patches = positions.shape[0]
        kernel = self.held["embeddings.patch_embedding.weight"]
        x = ops.reshape(ops.conv(pixels, kernel, _PATCH, "valid"), (-1, patches, _WIDTH))
        x = ops.reshape(x + self.held["embeddings.patch_embedding.bias"] + positions, (-1, _WIDTH))
        for layer in (f"encoder.layers.{index}" for index in range(_DEPTH)):
            y = self._norm(x, f"{layer}.layer_norm1")
            x = x + self._attend(y, patches, y, patches, f"{layer}.self_attn")
            x = x + self._mlp(self._norm(x, f"{layer}.layer_norm2"), f"{layer}.mlp")
        x = self._norm(x, "post_layernorm")
        probe = ops.tile(self.held["head.probe"][0], (ops.shape(pixels)[0], 1))
        x = self._attend(probe, 1, x, patches, "head.attention")
        return x + self._mlp(self._norm(x, "head.layernorm"), "head.mlp")

    def _dense(self, x: Any, name: str) -> Any:
        # On its own the product is twice as fast as the kernel that would fuse it with the bias.
        kernel = self.held[f"{name}.weight"]
        y = ops.reshape(ops.matmul(x, kernel), (-1, 1, kernel.shape[1]))
        return ops.reshape(y + self.held[f"{name}.bias"], (-1, kernel.shape[1]))

    def _norm(self, x: Any, name: str) -> Any:
        x = x - ops.mean(x, axis=-1, keepdims=True)
        x = x * ops.rsqrt(ops.mean(x * x, axis=-1, keepdims=True) + _NORM_EPSILON)
        return x * self.held[f"{name}.weight"] + self.held[f"{name}.bias"]

    def _mlp(self, x: Any, name: str) -> Any:
        hidden = ops.gelu(self._dense(x, f"{name}.fc1"), approximate=True)
        return self._dense(hidden, f"{name}.fc2")

    def _attend(self, asking: Any, queries: int, memory: Any, keys: int, name: str) -> Any:
        def heads(x: Any, role: str, length: int) -> Any:
            x = self._dense(x, f"{name}.{role}_proj")
            x = ops.reshape(x, (-1, length, _HEADS, _WIDTH // _HEADS))
            return ops.transpose(x, (0, 2, 1, 3))

        query = heads(asking, "q", queries) / math.sqrt(_WIDTH // _HEADS)
        attention = ops.softmax(ops.matmul(query, ops.swapaxes(heads(memory, "k", keys), 2, 3)))
        mixed = ops.transpose(ops.matmul(attention, heads(memory, "v", keys)), (0, 2, 1, 3))
        return self._dense(ops.reshape(mixed, (-1, _WIDTH)), f"{name}.out_proj")


def _to_keras(name: str, value: np.ndarray) -> np.ndarray:
    """PyTorch puts a kernel's output axis first, and Keras last."""
    if value.ndim == 4:
        return value.transpose(2, 3, 1, 0)
    return value.T if value.ndim == 2 and "position" not in name else value
