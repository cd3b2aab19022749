"""Makes flags from the library's settings, which hold their defaults, help and ranges."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from absl import flags

FLAGS = flags.FLAGS
_DEFINERS: dict[type, Any] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
}


def define(field: dataclasses.Field, remark: str = "", has_default: bool = True) -> None:
    """The library checks the value, and the binary names the flag in its message."""
    choices, description = field.metadata.get("choices"), field.metadata.get("description", "")
    text = " ".join(filter(None, [choices and f"<{'|'.join(choices)}>:", description, remark]))
    if type(field.default) in _DEFINERS:
        _DEFINERS[type(field.default)](field.name, field.default if has_default else None, text)


def given(names: Iterable[str]) -> dict[str, Any]:
    """The values of those flags that the user set."""
    return {name: FLAGS[name].value for name in names if name in FLAGS and FLAGS[name].present}
