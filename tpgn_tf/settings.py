"""A setting's default, meaning and range, stated once for its flag and for Python."""

import dataclasses
import difflib
import math
import numbers
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Self

from absl import flags

from tpgn_tf.errors import UsageError

_KINDS = {
    bool: (bool, "True or False"),
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
    str: (str, "text"),
    tuple: (tuple, "text, or a list of texts"),
}
_DEFINERS: dict[type, Any] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
    tuple: flags.DEFINE_multi_string,
}


def setting(
    default: Any,
    description: str,
    low: float = 0,
    high: float = math.inf,
    *,
    choices: tuple[str, ...] = (),
    fixed: bool = False,
) -> Any:
    """Declares a field of a frozen dataclass such as `ModelConfig`. It becomes a flag too.

    Args:
      default: A bool, int, float or str, which sets the type; or (), for a repeatable flag.
      description: The help of its flag.
      low, high: The range of a number, ends included.
      choices: The words that are allowed.
      fixed: It decides the shapes of weights, so a model that starts from another must keep it.
    """
    about = {"description": description, "range": (low, high), "choices": choices, "fixed": fixed}
    return dataclasses.field(default=default, metadata=about)


def bfloat16_setting() -> Any:
    return setting(False, "Multiply in bfloat16, if the CPU has AVX-512 BF16 or AMX.")


def seed_setting() -> Any:
    return setting(0, "Seeds every random choice.", 0, 2**31 - 1)


@dataclasses.dataclass(frozen=True)
class Settings:
    """Checks its fields when it is made."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, checked(field, getattr(self, field.name)))

    @classmethod
    def fields(cls) -> dict[str, dataclasses.Field]:
        return {field.name: field for field in dataclasses.fields(cls)}

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        """Takes those of the values that are its own."""
        return cls(**{name: values[name] for name in cls.fields() if name in values})


def checked(field: dataclasses.Field, value: Any) -> Any:
    """The value as the field's own type, or an error that says what is allowed."""
    if type(field.default) not in _KINDS:
        return value
    own: Any = type(field.default)
    (kind, demand), (low, high) = _KINDS[own], field.metadata.get("range", (-math.inf, math.inf))
    if own is tuple and isinstance(value, str | Collection):
        value = (value,) if isinstance(value, str) else tuple(value)
    number: Any = value
    valid = isinstance(value, kind) and isinstance(value, bool) == (own is bool)
    if own is tuple:
        valid = valid and all(isinstance(item, str) for item in value)
    elif choices := field.metadata.get("choices"):
        valid, demand = valid and value in choices, f"one of {', '.join(choices)}"
    elif valid and own in (int, float):
        valid = low <= number <= high and abs(number) != math.inf
        demand = f"{low} or more" if high == math.inf else f"from {low} to {high}"
    if not valid:
        raise UsageError(f"`{field.name}` is {value!r}. It must be {demand}.")
    return own(value)


def define_flag(
    field: dataclasses.Field,
    remark: str = "",
    has_default: bool = True,
    values: flags.FlagValues = flags.FLAGS,
) -> None:
    """Makes a setting's flag. The library checks the value; a tuple's flag may be repeated."""
    choices, description = field.metadata.get("choices"), field.metadata.get("description", "")
    text = " ".join(filter(None, [choices and f"<{'|'.join(choices)}>:", description, remark]))
    if define := _DEFINERS.get(type(field.default)):
        define(field.name, field.default if has_default else None, text, flag_values=values)


def require_known(names: Iterable[str], known: Collection[str]) -> None:
    """Refuses a keyword argument that is no setting."""
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"Did you mean `{close[0]}`?" if close else f"There are: {', '.join(known)}."
            raise UsageError(f"There is no argument `{name}`. {hint}")
