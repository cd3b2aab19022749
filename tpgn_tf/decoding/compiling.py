"""Compiles a function of objects once for all the values that their arrays may hold."""

import copy
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

_KEPT = 16
_each = tf.nest.map_structure


def arrays_of(item: Any) -> dict[str, tf.Tensor]:
    """An object's attributes that are arrays, as tensors of 32 bits."""
    tensors = {}
    for name, value in vars(item).items():
        if isinstance(value, np.ndarray | np.generic):
            dtype = {"f": np.float32, "i": np.int32}.get(value.dtype.kind, value.dtype)
            tensors[name] = tf.constant(np.asarray(value, dtype))
        elif isinstance(value, tf.Tensor):
            tensors[name] = value
    return tensors


def with_arrays(item: Any, arrays: dict[str, tf.Tensor]) -> Any:
    """A copy of an object, with these attributes replaced."""
    changed = copy.copy(item)
    vars(changed).update(arrays)
    return changed


class Compiled:
    """Calls `function(objects, *tensors)` as a graph, or as part of the one that is being traced.

    The objects' arrays are inputs of any size. Their types and other attributes are compiled in.
    The tensors, which may be nests, can change the size of their first axis.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._graphs: dict[Any, Any] = {}

    def __call__(self, objects: Sequence[Any], *tensors: Any) -> Any:
        def run(arrays: Any, *tensors: Any) -> Any:
            return self._function(list(map(with_arrays, objects, arrays)), *tensors)

        arrays, tensors = list(map(arrays_of, objects)), _each(tf.convert_to_tensor, tensors)
        if tf.inside_function():
            return run(arrays, *tensors)
        specs = _each(lambda t: tf.TensorSpec([None] * t.shape.rank, t.dtype), arrays)
        signature = _each(_with_any_rows, tensors)
        with np.printoptions(threshold=sys.maxsize):
            pairs = zip(objects, specs, strict=True)
            key = repr(signature), *((type(item), repr(vars(item) | spec)) for item, spec in pairs)
        graph = self._graphs.pop(key, None)
        self._graphs[key] = graph = graph or tf.function(run, [specs, *signature], autograph=False)
        if len(self._graphs) > _KEPT:
            del self._graphs[next(iter(self._graphs))]
        return graph(arrays, *tensors)


def _with_any_rows(tensor: tf.Tensor) -> tf.TensorSpec:
    return tf.TensorSpec([None, *tensor.shape[1:]] if tensor.shape.rank else [], tensor.dtype)
