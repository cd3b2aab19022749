"""The bodies of TF Serving's `:predict` route, in row and in column form, with its errors."""

import base64
import json
from typing import Any, NamedTuple

import numpy as np

from tpgn_tf.serving.contract import ServingError


class Request(NamedTuple):
    signature: str
    rows: list[Any]
    in_rows: bool


def parse(body: bytes, inputs: dict[str, Any]) -> Request:
    """Checks the body against the `tf.TensorSpec` of each signature's input."""
    try:
        content = json.loads(body)
    except (ValueError, RecursionError) as error:
        cause = error if body.strip() else "The document is empty"
        raise _invalid(f"JSON Parse error: {cause}") from None
    if not isinstance(content, dict):
        raise _invalid(f"JSON Value: {_shown(content)} Is not object")
    signature = content.get("signature_name", "")
    if not isinstance(signature, str):
        raise _invalid("'signature_name' key must be a string value.")
    if (spec := inputs.get(signature := signature or "serving_default")) is None:
        raise _invalid(f'Serving signature name: "{signature[:100]}" not found in signature def')
    if "instances" in content and "inputs" in content:
        raise _invalid("Expecting only one of 'inputs' or 'instances' keys to exist")
    if "instances" not in content and "inputs" not in content:
        raise _invalid("Missing 'inputs' or 'instances' key")

    key = "instances" if "instances" in content else "inputs"
    values = content[key] if key == "instances" else _unnamed(content[key], spec.name)
    if not isinstance(values, list):
        raise _invalid(f"Expecting '{key}' to be an list/array")
    if not values:
        raise _invalid(f"No values in '{key}' array")
    rows = []
    for index, value in enumerate(values):
        try:
            rows.append(_row(_unnamed(value, spec.name) if key == "instances" else value, spec))
        except ServingError as error:
            raise _invalid(
                f"Failed to process element: {index} of '{key}' list. Error: {error}"
            ) from None
    return Request(signature, rows, key == "instances")


def reply(outputs: dict[str, np.ndarray], in_rows: bool) -> dict[str, Any]:
    columns = {name: plain(values) for name, values in outputs.items()}
    if not in_rows:
        return {"outputs": columns}
    rows = zip(*columns.values(), strict=True)
    return {"predictions": [dict(zip(columns, row, strict=True)) for row in rows]}


def plain(values: np.ndarray) -> Any:
    """Nested lists of text, or of the shortest numbers that give the same float32."""
    if values.dtype == object:
        return np.vectorize(bytes.decode, [object])(values).tolist()
    return values.astype(str).astype(float).tolist()


def _unnamed(value: Any, name: str) -> Any:
    if not isinstance(value, dict) or _is_base64(value):
        return value
    if list(value) != [name]:
        raise _invalid(f"JSON object: does not have named input: {name}, or has others")
    return value[name]


def _row(value: Any, spec: Any) -> Any:
    if spec.shape.rank == 2:
        if not isinstance(value, list) or not all(type(each) in (int, float) for each in value):
            raise _invalid(f"JSON Value: {_shown(value)} is not of expected type: float")
        if len(value) != spec.shape[1]:
            raise _invalid(f"Expecting tensor size: {spec.shape[1]} but got: {len(value)}")
        return [float(min(max(each, -1e39), 1e39)) for each in value]
    if isinstance(value, str):
        return value.encode(errors="replace")
    if not _is_base64(value):
        raise _invalid(f"JSON Value: {_shown(value)} is not of expected type: string")
    try:
        text = "".join(value["b64"].split())
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        raise _invalid("Unable to base64 decode") from None


def _is_base64(value: Any) -> bool:
    return isinstance(value, dict) and list(value) == ["b64"] and isinstance(value["b64"], str)


def _shown(value: Any) -> str:
    return f"{type(value).__name__}" if isinstance(value, list | dict) else json.dumps(value)[:60]


def _invalid(message: str) -> ServingError:
    return ServingError(400, message)
