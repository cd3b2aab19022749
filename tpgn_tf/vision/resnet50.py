"""ResNet-50 (He et al., "Deep Residual Learning for Image Recognition") from timm's weights."""

from typing import Any

import numpy as np
from keras import ops

from tpgn_tf.vision.frozen_layer import FrozenLayer

_BLOCKS_PER_STAGE = (3, 4, 6, 3)
_BATCH_NORM_EPSILON = 1e-5


class ResNet50(FrozenLayer):
    """Maps normalised pixels [batch, 224, 224, 3] to the mean of the last block, [batch, 2048].

    As in PyTorch, the stride is on the 3×3 convolution and padding is symmetric. Each batch norm
    is folded into its convolution.
    """

    def __init__(self, tensors: Any) -> None:
        super().__init__()
        self.kernels, self.biases = {}, {}
        names = set(tensors.keys())
        convolutions = [("conv1", "bn1")]
        for block, _ in _blocks():
            convolutions += [(f"{block}.conv{i}", f"{block}.bn{i}") for i in (1, 2, 3)]
            if f"{block}.downsample.0.weight" in names:
                convolutions.append((f"{block}.downsample.0", f"{block}.downsample.1"))
        for convolution, norm in convolutions:
            gamma, beta, mean, variance = (
                tensors.get_tensor(f"{norm}.{part}")
                for part in ("weight", "bias", "running_mean", "running_var")
            )
            scale = gamma / np.sqrt(variance + _BATCH_NORM_EPSILON)
            kernel = tensors.get_tensor(f"{convolution}.weight") * scale[:, None, None, None]
            self.kernels[convolution] = self.hold(ops.transpose(kernel, (2, 3, 1, 0)))
            self.biases[convolution] = self.hold(beta - mean * scale)
        self.built = True

    def call(self, pixels: Any) -> Any:
        x = ops.relu(self._convolve(pixels, "conv1", stride=2))
        x = ops.max_pool(_pad(x, 1), 3, strides=2)  # After a ReLU, zeros never win wrongly.
        for block, stride in _blocks():
            y = ops.relu(self._convolve(x, f"{block}.conv1"))
            y = ops.relu(self._convolve(y, f"{block}.conv2", stride))
            if f"{block}.downsample.0" in self.kernels:
                x = self._convolve(x, f"{block}.downsample.0", stride)
            x = ops.relu(self._convolve(y, f"{block}.conv3") + x)
        return ops.mean(x, axis=(1, 2))

    def _convolve(self, x: Any, name: str, stride: int = 1) -> Any:
        kernel = self.kernels[name]
        if stride > 1 and kernel.shape[0] > 1:
            x = _pad(x, kernel.shape[0] // 2)
        padding = "same" if stride == 1 else "valid"
        return ops.add(ops.conv(x, kernel, stride, padding, "channels_last"), self.biases[name])


def _blocks() -> list[tuple[str, int]]:
    """Each bottleneck's name and stride."""
    return [
        (f"layer{stage}.{index}", 2 if stage > 1 and index == 0 else 1)
        for stage, count in enumerate(_BLOCKS_PER_STAGE, start=1)
        for index in range(count)
    ]


def _pad(x: Any, margin: int) -> Any:
    return ops.pad(x, [(0, 0), (margin, margin), (margin, margin), (0, 0)])
