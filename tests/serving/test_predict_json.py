"""Each kind of case in TF Serving's json_tensor_test.cc that strings and floats can meet."""

import json

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest

from tpgn_tf.serving import predict_json
from tpgn_tf.serving.contract import ServingError

SIGNATURES = {"serving_default": {"s": None}, "floats": {"f": 2}, "both": {"s": None, "f": 2}}
DEEP = "[" * 500_000 + "]" * 500_000
INF = float("inf")


def parse(text, signature=""):
    named = text.replace("{", f'{{"signature_name": "{signature}", ', 1) if signature else text
    return predict_json.parse(named.encode, SIGNATURES)


@pytest.mark.parametrize(
    ("signature", "text", "rows"),
    [
        ("", '{"instances": [{"b64": "aGk="}, {"b64": "aG\\nk"}, "é"]}', [b"hi", b"hi", "é"]),
        ("", '{"instances": [{"s": {"b64": "\\/\\u002B8="}}]}', [b"\xff\xef"]),
        ("", '{"instances": ["[[[[[[[\\"{,"], "unknown": 1}', ['[[[[[[["{,']),
        pytest.param("", f'{{"unknown": {DEEP}, "instances": ["a"]}}', ["a"], id="deep"),
        ("", '{"inputs": ["a"]}', ["a"]),
        ("", '{"inputs": {"s": ["a"], "unknown": 1}}', ["a"]),
        ("floats", '{"instances": [[1, 0.5], [1435774380, 1e-300]]}', [[1, 0.5], [1435774336, 0]]),
        ("floats", '{"inputs": [[1e308, -1e308], [Infinity, -Infinity]]}', [[INF, -INF]] * 2),
        ("both", '{"instances": [{"f": [1, 2], "s": "a"}]}', ["a", [1, 2]]),
        ("both", '{"inputs": {"f": [[1, 2], [3, 4]], "s": ["a", ""]}}', ["a", [1, 2], "", [3, 4]]),
    ],
)
def test_what_tf_serving_reads(signature, text, rows):
    request = parse(text, signature)
    values = [value for row in request.rows for value in row.values()]
    got = [value if isinstance(value, bytes) else value.tolist() for value in values]
    assert got == [row.encode() if isinstance(row, str) else row for row in rows]
    assert request.row_format == ("instances" in text)


@pytest.mark.parametrize(
    ("signature", "text", "message"),
    [
        ("", "", "JSON Parse error: The document is empty"),
        ("", "instances = [1, 2]", "JSON Parse error: Invalid value"),
        ("", "[]", "Is not object"),
        ("", "{}", "Missing 'inputs' or 'instances' key"),
        ("", '{"signature_name": 5}', "'signature_name' key must be a string value."),
        pytest.param("", f'{{"signature_name": {DEEP}}}', "must be a string value", id="deep"),
        pytest.param("", f'{{"inputs": {DEEP}}}', "Expecting shape", id="deep inputs"),
        ("other", '{"inputs": ["a"]}', '"other" not found in signature def'),
        ("", '{"instances": ["a"], "inputs": ["a"]}', "Not formatted correctly"),
        ("", '{"instances": []}', "No values in 'instances' array"),
        ("", '{"instances": [7]}', "not of expected type: string"),
        ("", '{"instances": [{"b64": "?"}]}', "Unable to base64 decode"),
        ("", '{"instances": ["a", ["a"]]}', "Expecting shape"),
        ("", '{"instances": ["a", {"s": "a"}]}', "Expecting value/list but got object"),
        ("", '{"instances": [{"s": "a"}, ["a"]]}', "Expecting object but got list"),
        ("", '{"instances": [{"s": "a", "t": "a"}]}', "does not have named input: t"),
        ("floats", '{"instances": [[1, 2], [1, 2, 3]]}', "Expecting tensor size: 2 but got: 3"),
        ("floats", '{"instances": [[1, 2], [[1, 2]]]}', "Expecting shape"),
        ("floats", '{"instances": ["x", "y"]}', "not of expected type: float"),
        ("both", '{"instances": ["a"]}', "instances is a plain list"),
        ("both", '{"instances": [{"s": "a"}]}', "keys must be equal to: f,s"),
        ("both", '{"inputs": ["a"]}', "inputs is a plain value/list"),
        ("both", '{"inputs": {"s": ["a"]}}', "Missing named input: f"),
        ("both", '{"inputs": {"s": ["a", "b"], "f": [[1, 2]]}}', "equal 0th-dimension size"),
    ],
)
def test_what_tf_serving_refuses(signature, text, message):
    with pytest.raises(ServingError) as refusal:
        parse(text, signature)
    assert refusal.value.status == 400 and message in str(refusal.value)


def test_numbers_are_written_as_briefly_as_float32_allows():
    numbers = np.array([[0.2, 999999, 3e-5], [np.nan, INF, -INF]], np.float32)
    got = json.dumps(predict_json.reply({"f": numbers}, row_format=False))
    assert got == '{"outputs": {"f": [[0.2, 999999.0, 3e-05], [NaN, Infinity, -Infinity]]}}'


LEAVES = st.none() | st.integers() | st.floats() | st.text('[]{}",\\aé', max_size=8)
KEYS = st.sampled_from(["b64", "s", "f"])
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner))


@hypothesis.given(VALUES, st.integers(0, 8))
def test_any_value_under_an_unknown_key_is_ignored(value, depth):
    unknown = '{"k": [' * depth + json.dumps(value) + "]}" * depth
    assert parse(f'{{"x": {unknown}, "inputs": ["a"], "y": {unknown}}}').rows == [{"s": b"a"}]


@hypothesis.given(st.sampled_from(["instances", "inputs"]), VALUES, st.sampled_from([*SIGNATURES]))
@hypothesis.example("inputs", [[10**400, float("nan")]], "floats")
def test_any_body_is_read_or_refused(key, value, signature):
    try:
        assert parse(json.dumps({key: value}), signature).rows
    except ServingError as error:
        assert error.status == 400
