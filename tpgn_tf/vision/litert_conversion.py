"""Converts a backbone to a LiteRT graph of one photo, with builtin operations only."""

import tensorflow as tf

from tpgn_tf.errors import TpgnError
from tpgn_tf.vision.backbone import Backbone


def convert_backbone(backbone: Backbone, weights: str = "int8") -> bytes:
    """The graph maps `pixels`, [1, size, size, 3] in [0, 255], to `features`, [1, width].

    Args:
      weights: How they are stored: "int8" or "float16".
    """
    size = backbone.spec.size
    shape = tf.TensorSpec([1, size, size, 3], name="pixels")
    function = tf.function(
        lambda pixels: {"features": backbone.features(pixels)}, [shape], autograph=False
    )
    graph, owner = function.get_concrete_function(), tf.Module()
    owner.held = list(graph.variables)  # The converter freezes only the variables that it finds.
    converter = tf.lite.TFLiteConverter.from_concrete_functions([graph], owner)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if weights == "float16":
        converter.target_spec.supported_types = [tf.float16]
    try:
        return converter.convert()
    except Exception as error:
        raise TpgnError(f"{backbone.spec.name} cannot be converted: {error}") from None
