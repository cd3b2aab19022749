"""SigLIP's vision tower, rearranged for one photo at a time on LiteRT."""

from typing import Any

import numpy as np
import tensorflow as tf

from tpgn_tf.vision.siglip import DEPTH, HEADS, NORM_EPSILON, SigLIP, patches

# How many of the 196 tokens are left after the attention of each of these layers.
TOKENS_LEFT = {6: 168, 7: 144, 8: 120, 9: 100, 10: 84, 11: 76}
_LEAST_SHARE = 1e-6  # So that no average is of weights that are all zero.
_LAYERS = [f"encoder.layers.{index}" for index in range(DEPTH)]


class LiteRTSigLIP:
    """Maps pixels in [-1, 1], [1, 224, 224, 3], to features, [1, 768].

    Args:
      merging: Merge alike tokens in the later layers, which spares a fifth of the work. Without
        it, these are the features of `tower`.
    """

    def __init__(self, tower: SigLIP, merging: bool) -> None:
        folded = _folded({name: held.numpy() for name, held in tower.held.items()})
        # As constants, the converter would copy them until they took 11 GB.
        self._weights = {name: tf.Variable(folded.pop(name)) for name in list(folded)}
        self._tokens_left = TOKENS_LEFT if merging else {}

    def call(self, pixels: Any) -> Any:
        x = self._dense(patches(pixels), "embeddings.patch_embedding") + self._weights["positions"]
        sizes = tf.ones(x.shape[0])  # How many patches each token stands for.
        for index, layer in enumerate(_LAYERS):
            y, name = _normalised(x), f"{layer}.self_attn"
            q, k, v = (self._dense(y, f"{name}.{role}_proj") for role in "qkv")
            scores = tf.matmul(_heads(q), _heads(k), transpose_b=True)
            x += self._mix(tf.nn.softmax(scores + tf.math.log(sizes)), v, name)
            if index in self._tokens_left:
                pooled_share = tf.reduce_mean(self._pooling(x, sizes), 0)
                importance = tf.sqrt(sizes * pooled_share + _LEAST_SHARE)
                x, sizes = merge(x, sizes, k, importance, self._tokens_left[index])
            x += self._mlp(x, f"{layer}.mlp")
        v = self._dense(_normalised(x), "head.attention.v_proj")
        x = self._mix(self._pooling(x, sizes)[:, None], v, "head.attention")
        return x + self._mlp(x - tf.reduce_mean(x, 1, keepdims=True), "head.mlp")

    def _pooling(self, x: Any, sizes: Any) -> Any:
        """The probe's attention to each token, [heads, tokens]."""
        scores = tf.transpose(self._dense(_normalised(x), "probe"))
        return tf.nn.softmax(scores + tf.math.log(sizes))

    def _mix(self, shares: Any, v: Any, name: str) -> Any:
        mixed = tf.reshape(tf.transpose(shares @ _heads(v), [1, 0, 2]), [-1, v.shape[1]])
        return self._dense(mixed, f"{name}.out_proj")

    def _mlp(self, x: Any, name: str) -> Any:
        hidden = tf.nn.gelu(self._dense(_normalised(x), f"{name}.fc1"), approximate=True)
        return self._dense(hidden, f"{name}.fc2")

    def _dense(self, x: Any, name: str) -> Any:
        product = tf.matmul(x, self._weights[f"{name}.weight"], transpose_b=True)
        return tf.nn.bias_add(product, self._weights[f"{name}.bias"])


def merge(x: Any, sizes: Any, keys: Any, importance: Any, count: int) -> tuple[Any, Any]:
    """Merges the rows of `x` into `count`, and gives those and their sizes.

    As in Bolya et al., "Token Merging: Your ViT But Faster", tokens are alike if their keys are,
    and attention counts a token by its size. The tokens that stay are those that are important and
    far from any more important one. Each of the rest is averaged into the nearest of them.
    """
    # A product without a batch becomes FULLY_CONNECTED, which is slow unless one side is constant.
    unit = _normalised(keys)[None]
    distances = 1 - tf.squeeze(tf.matmul(unit, unit, transpose_b=True), 0) / keys.shape[1]
    beyond_any = 3.0  # A cosine distance is at most 2.
    to_greater = tf.where(importance > importance[:, None], distances, beyond_any)
    kept = tf.math.top_k(importance * tf.reduce_min(to_greater, 1), count).indices
    to_kept = tf.gather(distances - tf.eye(x.shape[0]), kept)  # Each is its own nearest.
    members = tf.one_hot(tf.argmin(to_kept, 0, tf.int32), count, axis=0)
    shares = members * importance
    shares /= tf.reduce_sum(shares, 1, keepdims=True)
    return tf.squeeze(shares[None] @ x[None], 0), tf.reduce_sum(members * sizes, 1)


def _normalised(x: Any) -> Any:
    return x * tf.math.rsqrt(tf.reduce_mean(x * x, 1, keepdims=True) + NORM_EPSILON)


def _heads(x: Any) -> Any:
    return tf.transpose(tf.reshape(x, [x.shape[0], HEADS, -1]), [1, 0, 2])


def _folded(weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Weights that compute the same features with less work, and lose less to rounding.

    Each norm's gain and bias go into the kernels that read it. The sum that runs through the layers
    is centred by the kernels that write to it, so a norm only has to scale. It is also rotated at
    random (Ashkboos et al., "QuaRot"), which spreads the few large channels that would otherwise
    set the step of every int8 value. The probe is constant, so it goes into the keys' kernel.
    """
    width = len(weights["post_layernorm.bias"])
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(width, width))).Q
    basis = (rotation - rotation.mean(0)).astype(np.float32)

    def reads(name: str, norm: str, basis: np.ndarray = basis) -> None:
        kernel = weights[f"{name}.weight"]
        weights[f"{name}.bias"] = weights[f"{name}.bias"] + kernel @ weights[f"{norm}.bias"]
        weights[f"{name}.weight"] = kernel * weights[f"{norm}.weight"] @ basis

    def writes(name: str) -> None:
        for part in ("weight", "bias"):
            weights[f"{name}.{part}"] = basis.T @ weights[f"{name}.{part}"]

    weights["positions"] = weights["embeddings.position_embedding.weight"] @ basis
    writes("embeddings.patch_embedding")
    for layer in _LAYERS:
        for role in "qkv":
            reads(f"{layer}.self_attn.{role}_proj", f"{layer}.layer_norm1")
        writes(f"{layer}.self_attn.out_proj")
        reads(f"{layer}.mlp.fc1", f"{layer}.layer_norm2")
        writes(f"{layer}.mlp.fc2")

    query = weights["head.attention.q_proj.weight"] @ weights["head.probe"].ravel()
    query += weights["head.attention.q_proj.bias"]
    by_head = query[:, None] * weights["head.attention.k_proj.weight"]
    weights["probe.weight"] = by_head.reshape(HEADS, -1, width).sum(1)
    weights["probe.bias"] = np.zeros(HEADS, np.float32)  # A softmax ignores the keys' bias.
    reads("probe", "post_layernorm")
    reads("head.attention.v_proj", "post_layernorm")
    reads("head.mlp.fc1", "head.layernorm", np.eye(width, dtype=np.float32))
    return weights
