"""A model's weights by name, which is how they are stored, averaged and handed on."""

from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np

_KERAS_OWN = frozenset(vars(keras.Model()))
_TENSORFLOWS_OWN = "_self_"


def named(layer: keras.Layer) -> dict[str, keras.Variable]:
    """Each weight under the attributes that lead to it, as "decoder/rnn/cell/sentence_cell/W".

    Layers' own names would not do: two may be alike, and Keras numbers those that have none.
    """
    paths = {id(weight): path for path, weight in _walk(layer, {id(layer)})}
    found: dict[str, keras.Variable] = {}
    for index, weight in enumerate(layer.weights):
        path = paths.get(id(weight), "weight")
        found[f"{path}/{index}" if path in found else path] = weight
    return found


def values(layer: keras.Layer) -> dict[str, np.ndarray]:
    """A copy of the weights."""
    return {name: np.array(weight.numpy()) for name, weight in named(layer).items()}


def assign(layer: keras.Layer, arrays: Mapping[str, np.ndarray]) -> None:
    """Sets every weight."""
    for name, weight in named(layer).items():
        weight.assign(arrays[name])


def renamed_from_version_1(layer: keras.Layer, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Version 1 stored a weight as "layer/weight", and an optimizer's as "slot/layer/weight"."""
    names = {tuple(w.path.split("/")[-2:]): name for name, w in named(layer).items()}
    parts = {key: key.split("/") for key in arrays}
    return {"/".join([*p[:-2], names[tuple(p[-2:])]]): arrays[key] for key, p in parts.items()}


def _walk(layer: keras.Layer, seen: set[int]) -> Iterator[tuple[str, keras.Variable]]:
    for attribute, content in vars(layer).items():
        if attribute in _KERAS_OWN or attribute.startswith(_TENSORFLOWS_OWN):
            continue
        for place, item in _items(content):
            if id(item) in seen:
                continue
            seen.add(id(item))
            path = attribute.lstrip("_") + place
            if isinstance(item, keras.Variable):
                yield path, item
            else:
                yield from ((f"{path}/{rest}", weight) for rest, weight in _walk(item, seen))


def _items(content: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(content, keras.Layer | keras.Variable):
        yield "", content
    elif isinstance(content, list | tuple | dict):
        for key, inner in content.items() if isinstance(content, dict) else enumerate(content):
            yield from ((f"/{key}{place}", item) for place, item in _items(inner))
