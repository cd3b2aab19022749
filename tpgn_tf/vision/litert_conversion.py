"""Converts TensorFlow functions, and backbones, to LiteRT graphs of builtin operations."""

import contextlib
import io
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from ai_edge_litert.tools import flatbuffer_utils

from tpgn_tf import runtime
from tpgn_tf.errors import TpgnError
from tpgn_tf.vision.backbone import Backbone
from tpgn_tf.vision.siglip import SigLIP
from tpgn_tf.vision.siglip_litert import LiteRTSigLIP

# Smaller convolutions stay in float32. They are 1% of ResNet-50, and nine tenths of int8's error.
_SMALL_KERNEL = 2**16


def convert_backbone(backbone: Backbone, weights: str = "int8") -> bytes:
    """The graph maps `pixels`, [1, size, size, 3] in [0, 255], to `features`, [1, width]."""
    networks = [
        LiteRTSigLIP(network, merging=weights == "int8") if isinstance(network, SigLIP) else network
        for network in backbone.networks
    ]
    shape = tf.TensorSpec([1, backbone.spec.size, backbone.spec.size, 3], name="pixels")
    function = tf.function(
        lambda pixels: {"features": backbone.features(pixels, networks=networks)},
        [shape],
        autograph=False,
    )
    graph, what = [function.get_concrete_function()], f"The backbone {backbone.spec.name}"
    converted = convert(graph, weights, what)
    model = flatbuffer_utils.read_model_from_bytearray(converted)
    small = {name: k for name, k in _kernels(model).items() if np.prod(k.shape) < _SMALL_KERNEL}
    if weights != "int8" or not small:
        return converted
    # The converter cannot be told to skip a kernel, so each is put back from a float32 graph.
    exact = flatbuffer_utils.read_model_from_bytearray(convert(graph, None, what))
    for name, original in _kernels(exact).items():
        if kernel := small.get(name):
            kernel.type, kernel.quantization = original.type, None
            kernel.buffer = len(model.buffers)
            model.buffers.append(exact.buffers[original.buffer])
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def _kernels(model: Any) -> dict[bytes, Any]:
    """The tensor of each convolution's kernel, by the name of its output."""
    main, codes = model.subgraphs[0], model.operatorCodes
    return {
        main.tensors[op.outputs[0]].name: main.tensors[op.inputs[1]]
        for op in main.operators
        if codes[op.opcodeIndex].builtinCode == flatbuffer_utils.BuiltinOperator.CONV_2D
    }


def convert(functions: Sequence[Any], weights: str | None, what: str) -> bytes:
    """Freezes and converts concrete functions. A lone one is the signature "serving_default".

    Args:
      weights: How to store them: "int8", "float16", or None for float32.
      what: The subject of the error, if there is an operation that LiteRT lacks.
    """
    owner = tf.Module()  # The converter freezes only the variables that it finds here.
    owner.held = [variable for function in functions for variable in function.variables]
    converter = tf.lite.TFLiteConverter.from_concrete_functions(list(functions), owner)
    if weights:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if weights == "float16":
        converter.target_spec.supported_types = [tf.float16]
    try:
        with runtime.hidden_stderr(), contextlib.redirect_stdout(io.StringIO()):
            return converter.convert()
    except Exception as error:  # Its ConverterError is private, and is not all that it raises.
        lacking = ", ".join(sorted(set(re.findall(r"'tf\.(\w+)' op is neither", str(error)))))
        cause = f"LiteRT has no builtin {lacking}" if lacking else str(error).strip()[:200]
        raise TpgnError(
            f"{what} cannot be converted: {cause}. Export it with `format=saved_model`."
        ) from None
