"""The bodies of TF Serving's `:predict` route, in row and in column form, with its errors."""

import binascii
import json
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tpgn_tf.serving.contract import MAX_BODY_BYTES, ServingError

# A signature's inputs by name, with the width of one that takes floats, or None for a string.
Inputs = Mapping[str, int | None]

_MAX_DEPTH = 5  # One more than {"instances": [{"features": [0.5]}]} has.
_MAX_TOKENS = 2**18  # A full batch of features 16,000 wide.
_MAX_WIDE_BYTES = MAX_BODY_BYTES // 8  # One emoji makes Python hold all of a text at 4 bytes each.
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|(?P<opens>\[+|\{)|(?P<closes>\]+|\})|,', re.DOTALL)
_WIDE_ESCAPE = re.compile(rb"\\u(?!00)")


class Request(NamedTuple):
    signature: str
    rows: list[dict[str, Any]]
    row_format: bool


def parse(read: Callable[[], bytes], signatures: Mapping[str, Inputs]) -> Request:
    """Checks a body against the inputs of the signature that it names."""
    try:
        content = json.loads(_bounded(read()))
    except json.JSONDecodeError as error:
        cause = error.msg.replace("Expecting value", "Invalid value")
        raise _invalid(f"JSON Parse error: {cause}. at offset: {error.pos}") from None
    except ValueError as error:
        raise _invalid(f"JSON Parse error: {error}") from None
    if not isinstance(content, dict):
        raise _invalid(f"JSON Value: {_shown(content)} Is not object")
    signature = content.get("signature_name", "")
    if not isinstance(signature, str):
        raise _invalid("'signature_name' key must be a string value.")
    signature = signature or "serving_default"
    if signature not in signatures:
        raise _invalid(f'Serving signature name: "{signature[:100]}" not found in signature def')
    if "instances" in content and "inputs" in content:
        raise _invalid(
            "Not formatted correctly expecting only one of 'inputs' or 'instances' keys to exist"
        )
    if "instances" in content:
        return Request(signature, _from_rows(content["instances"], signatures[signature]), True)
    if "inputs" in content:
        return Request(signature, _from_columns(content["inputs"], signatures[signature]), False)
    raise _invalid("Missing 'inputs' or 'instances' key")


def reply(outputs: Mapping[str, np.ndarray], row_format: bool) -> dict[str, Any]:
    columns = {name: _as_lists(values) for name, values in outputs.items()}
    if not row_format:
        return {"outputs": columns}
    rows = zip(*columns.values(), strict=True)
    return {"predictions": [dict(zip(columns, row, strict=True)) for row in rows]}


def _as_lists(values: np.ndarray) -> Any:
    """Nested lists of text, or of the shortest numbers that give the same float32."""
    if values.dtype == object:
        return np.vectorize(lambda text: text.decode(errors="replace"), [object])(values).tolist()
    return np.reshape([float(str(value)) for value in values.flat], values.shape).tolist()


def _bounded(body: bytes) -> str:
    """The body's text, once it is known that parsing it takes little more memory than it has.

    Python spends 25 times their length on a list of empty lists, and recurses into nested ones. So
    the values are counted first, and whatever lies deeper than any input is cut out.
    """
    if not body:
        raise _invalid("JSON Parse error: The document is empty")
    if len(body) > _MAX_WIDE_BYTES and (not body.isascii() or _WIDE_ESCAPE.search(body)):
        raise ServingError(413, f"A body of over {_MAX_WIDE_BYTES // 2**20} MiB must be ASCII")
    view, kept, start, depth = memoryview(body), [], 0, 0
    for count, token in enumerate(_TOKEN.finditer(body)):
        if count == _MAX_TOKENS:
            raise ServingError(413, f"The body has over {_MAX_TOKENS:,} strings, lists and commas")
        run = token.end() - token.start()
        if token.lastgroup == "opens":
            if depth <= _MAX_DEPTH < depth + run:
                kept.append(str(view[start : token.start() + _MAX_DEPTH - depth], "utf-8") + "[]")
                start = len(body)
            depth += run
        elif token.lastgroup == "closes":
            if depth > _MAX_DEPTH >= depth - run:
                start = token.start() + depth - _MAX_DEPTH
            depth -= run
    return "".join([*kept, str(view[start:], "utf-8")])


def _from_rows(instances: Any, inputs: Inputs) -> list[dict[str, Any]]:
    _require_values(instances, "instances")
    named = _is_named(instances[0])
    if not named and len(inputs) > 1:
        raise _invalid(
            "instances is a plain list, but expecting list of objects as multiple input tensors "
            f"required: {','.join(sorted(inputs))}"
        )
    rows = []
    for index, instance in enumerate(instances):
        if _is_named(instance) != named:
            kinds = "object but got list" if named else "value/list but got object"
            raise _invalid(f"Expecting {kinds} at item {index} of input list")
        row = instance if named else dict.fromkeys(inputs, instance)
        try:
            if unknown := sorted(row.keys() - inputs.keys()):
                raise _invalid(f"JSON object: does not have named input: {unknown[0][:100]}")
            if row.keys() != inputs.keys():
                raise _invalid(f"JSON object: keys must be equal to: {','.join(sorted(inputs))}")
            rows.append({name: _value(row[name], width) for name, width in inputs.items()})
        except ServingError as error:
            raise _invalid(
                f"Failed to process element: {index} of 'instances' list. Error: {error}"
            ) from None
    return rows


def _from_columns(given: Any, inputs: Inputs) -> list[dict[str, Any]]:
    """Keys that name no input are ignored, as TF Serving ignores them."""
    if not _is_named(given):
        if len(inputs) > 1:
            raise _invalid(
                "inputs is a plain value/list, but expecting an object as multiple input tensors "
                f"required: {','.join(sorted(inputs))}"
            )
        given = dict.fromkeys(inputs, given)
    columns = {}
    for name, width in inputs.items():
        if name not in given:
            raise _invalid(f"Missing named input: {name} in 'inputs' object.")
        _require_values(given[name], "inputs")
        columns[name] = [_value(value, width) for value in given[name]]
    if len(set(map(len, columns.values()))) > 1:
        raise _invalid("Batching Run() input tensors must have equal 0th-dimension size")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _require_values(values: Any, key: str) -> None:
    if not isinstance(values, list):
        raise _invalid(f"Expecting '{key}' to be an list/array")
    if not values:
        raise _invalid(f"No values in '{key}' array")


def _value(value: Any, width: int | None) -> Any:
    """One row of one input."""
    return _string(value) if width is None else _floats(value, width)


def _floats(value: Any, width: int) -> np.ndarray:
    numbers = value if isinstance(value, list) else [value]
    for number in numbers:
        if isinstance(number, list):
            raise _invalid(f"Expecting shape [{width}] but got: a list of lists")
        if type(number) not in (int, float):
            raise _invalid(f"JSON Value: {_shown(number)} is not of expected type: float")
    if not isinstance(value, list):
        raise _invalid(f"Expecting shape [{width}] but got: []")
    if len(value) != width:
        raise _invalid(f"Expecting tensor size: {width} but got: {len(value)}")
    with np.errstate(over="ignore"):  # What float32 cannot hold becomes infinite.
        return np.array([float(min(max(each, -1e39), 1e39)) for each in value], np.float32)


def _string(value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode(errors="replace")
    if isinstance(value, list):
        raise _invalid(f"Expecting shape [] but got: [{len(value)}]")
    if not _is_base64(value):
        raise _invalid(f"JSON Value: {_shown(value)} is not of expected type: string")
    try:
        text = value["b64"].translate(dict.fromkeys(b" \t\r\n"))
        return binascii.a2b_base64(text + "=" * (-len(text) % 4), strict_mode=True)
    except ValueError:
        raise _invalid("Unable to base64 decode") from None


def _is_base64(value: Any) -> bool:
    return isinstance(value, dict) and list(value) == ["b64"] and isinstance(value["b64"], str)


def _is_named(value: Any) -> bool:
    return isinstance(value, dict) and not _is_base64(value)


def _shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return type(value).__name__
    return json.dumps(value[:60] if isinstance(value, str) else value)[:60]


def _invalid(message: str) -> ServingError:
    return ServingError(400, message)
