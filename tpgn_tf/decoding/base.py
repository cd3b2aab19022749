"""The base class of a decoding constraint, and the names that users give theirs."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from tpgn_tf.errors import UsageError

if TYPE_CHECKING:
    import tensorflow as tf

Factory = TypeVar("Factory", bound=Callable[..., "LogitsProcessor"])

_REGISTERED: dict[str, Callable[..., "LogitsProcessor"]] = {}


class LogitsProcessor:
    """Changes the scores from which any search chooses the next word.

    `__call__` is compiled, so it uses TensorFlow's operations. An attribute that is an array
    arrives there as a tensor, and can change without a new compilation.

    Attributes:
      order: Processors run from the lowest to the highest. The pattern has 0.
      sees_rules: The scores also hold an R-RNN's rules, after the words.
      only_forbids: It changes no score but to forbid, so the search need keep no copy of them.
      runs_if: A boolean tensor, for a graph that skips this processor when it is false.
    """

    order: ClassVar[int] = 3
    sees_rules: ClassVar[bool] = False
    only_forbids: ClassVar[bool] = False
    runs_if: Any = None

    def __call__(self, scores: "tf.Tensor", draft: Any) -> "tf.Tensor":
        """Maps scores [rows, vocabulary] to new ones, given each row's `Draft`.

        They start as log-probabilities, and a caption's score is their sum. -inf forbids a word.
        """
        raise NotImplementedError

    def __repr__(self) -> str:
        attributes = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({attributes})"


def register_processor(name: str) -> Callable[[Factory], Factory]:
    """A class decorator, after which `processors` takes "name", or "name:ARGUMENT".

    The class is then called with nothing, or with the argument as text.
    """

    def register(factory: Factory) -> Factory:
        _REGISTERED[name] = factory
        return factory

    return register


def as_processor(given: Any) -> LogitsProcessor:
    """A processor, from itself or from its registered name."""
    if isinstance(given, LogitsProcessor):
        return given
    if not isinstance(given, str):
        raise UsageError(f"`processors` has {given!r}. Give instances of LogitsProcessor.")
    name, *argument = given.split(":", 1)
    if name not in _REGISTERED:
        raise UsageError(
            f"`processors` has {name!r}, which is not registered. Load its module with `import`."
        )
    try:
        return _REGISTERED[name](*argument)
    except (TypeError, ValueError) as error:
        raise UsageError(f"`processors` has {given!r}, which cannot be made: {error}") from None
