"""How to decode. Imports no TensorFlow."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from tpgn_tf.decoding.base import as_processor
from tpgn_tf.errors import UsageError
from tpgn_tf.models.config import MAX_BEAM_SIZE, MAX_LENGTH
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.settings import Settings, require_known, seed_setting, setting
from tpgn_tf.text.tokenizer import tokenize
from tpgn_tf.text.vocabulary import UNKNOWN

FROM_MODEL = ("beam_size", "length_penalty", "max_length")
MAX_REQUIRED = 8  # Words or phrases. The search grows with their number.

_BEAMS, _SAMPLERS = ("beam", "diverse_beam"), ("sample", "top5_grammar")
# The searches that read an option, if not all do.
_READ_BY = {
    "beam_size": _BEAMS,
    "length_penalty": _BEAMS,
    "groups": ("diverse_beam",),
    "diversity": ("diverse_beam",),
    "temperature": _SAMPLERS,
    "top_k": ("sample",),
    "seed": _SAMPLERS,
}
_CONSTRAINTS = ("pattern", "like", "prefix", "ban", "require", "processors")


class WordIds(NamedTuple):
    """The options that hold words, in one model's ids."""

    prefix: list[int]
    ban: list[list[int]]
    require: list[list[int]]


@dataclasses.dataclass(frozen=True)
class DecodingOptions(Settings):
    """The keyword arguments of `Pipeline.caption`."""

    decoder: str = setting(
        "beam",
        "top5_grammar is R-RNN's paper's: rules drawn from the five likeliest, greedy words.",
        choices=(*_BEAMS, *_SAMPLERS),
    )
    beam_size: int = setting(3, "Candidates kept in beam search; 1 is greedy.", 1, MAX_BEAM_SIZE)
    length_penalty: float = setting(
        0.0, "Rank finished captions by log-probability / length ** this; more is longer.", -5, 5
    )
    max_length: int = setting(30, "The most words in a caption.", 1, MAX_LENGTH)
    groups: int = setting(
        0, "diverse_beam: the parts of the beam; 0 gives each candidate its own.", 0, MAX_BEAM_SIZE
    )
    diversity: float = setting(
        0.5, "diverse_beam: what a group pays for the word that an earlier one took.", 0, 1000
    )
    prefix: str = setting("", "The words that every caption must begin with.")
    temperature: float = setting(1.0, "Sampling: below 1 is safer, above 1 is wilder.", 0, 100)
    top_k: int = setting(0, "Sampling: draw from this many likeliest; 0 is all.")
    seed: int = setting(0, seed_setting().metadata["description"])
    pattern: str = setting(
        "", 'A tag for each word: "DET ADJ NOUN VERB". For an R-RNN, also a tree with empty leaves.'
    )
    like: str = setting("", "A sentence whose pattern the caption borrows.")
    ban: tuple[str, ...] = setting((), "A word or phrase that no caption may have.")
    require: tuple[str, ...] = setting((), "A word or phrase that every caption must have.")
    naming: bool = setting(
        True, "On SigLIP's features: name what is in the photo, beyond the model's own words."
    )
    allow_repeats: bool = setting(False, 'Let a caption repeat a phrase: "a man and a man".')
    processors: tuple[Any, ...] = setting(
        (), "A constraint that a module of yours registers, as NAME or NAME:ARGUMENT."
    )

    def __post_init__(self) -> None:
        given = self.processors  # Unlike any other setting, they may be objects.
        object.__setattr__(self, "processors", ())
        super().__post_init__()
        several = isinstance(given, list | tuple)
        object.__setattr__(self, "processors", tuple(given) if several else (given,))
        if not self.temperature:
            raise UsageError("`temperature` is 0. For the likeliest word each time, use `top_k=1`.")
        if self.pattern and self.like:
            raise UsageError("`pattern` and `like` both give the caption's shape. Give one.")
        if len(self.require) > MAX_REQUIRED:
            raise UsageError(
                f"`require` has {len(self.require)} phrases. Give up to {MAX_REQUIRED}."
            )

    @property
    def has_beam(self) -> bool:
        return self.decoder in _BEAMS

    def reads(self, name: str) -> bool:
        """Whether an option applies to the chosen search."""
        return name not in _READ_BY or self.decoder in _READ_BY[name]

    def constraints(self) -> list[str]:
        """The names of the options that constrain the caption, if they are set."""
        return [name for name in _CONSTRAINTS if getattr(self, name)]

    def to_json(self) -> dict[str, Any]:
        """The options that apply to the chosen search."""
        values = {name: value for name, value in vars(self).items() if self.reads(name)}
        return values | {k: list(map(str, v)) for k, v in values.items() if isinstance(v, tuple)}

    def word_ids(self, spec: ModelSpec) -> WordIds:
        """Refuses words that no caption could meet. It drops a ban of what the model cannot say."""
        if self.prefix.strip() and spec.grammar:
            raise UsageError("`prefix` is not for an R-RNN, which chooses rules before words.")
        prefix = _known_ids(spec, "prefix", self.prefix) if self.prefix.strip() else []
        require = {text: _known_ids(spec, "require", text) for text in self.require}
        ban = {text: spec.vocabulary.encode(_words(spec, "ban", text)) for text in self.ban}
        ban = {text: ids for text, ids in ban.items() if min(ids) > UNKNOWN}
        for banned, ids in ban.items():
            for text, wanted in [(self.prefix, prefix), *require.items()]:
                if _contains(wanted, ids):
                    raise UsageError(f"`ban` has {banned!r}, but {text!r} is asked for. Drop one.")
        parts = [prefix]
        for ids in sorted(require.values(), key=len, reverse=True):
            if not any(_contains(part, ids) for part in parts):
                parts.append(ids)
        if (words := sum(map(len, parts))) > self.max_length:
            asking = " and ".join(f"`{n}`" for n in ("prefix", "require") if getattr(self, n))
            raise UsageError(f"{asking}: {words} words are too many. Raise `max_length`.")
        return WordIds(prefix, list(ban.values()), parts[1:])

    def require_room(self, spec: ModelSpec, option: str, words: int) -> None:
        """Refuses a pattern of this many words, if it is too long or too short for the rest."""
        if not words:
            raise UsageError(f"`{option}` has no words. Leave it out.")
        if words > self.max_length:
            raise UsageError(
                f"`{option}` is too long: it has {words} words, and `max_length` is "
                f"{self.max_length}. Shorten it, or raise that, up to {MAX_LENGTH}."
            )
        prefix, _, require = self.word_ids(spec)
        if (asked := len(prefix) + sum(map(len, require))) > words:
            raise UsageError(
                f"`{option}` is the shape of the whole caption, and has room for {words} of the "
                f"{asked} words that are asked for. Lengthen it."
            )

    @classmethod
    def check(cls, **given: Any) -> "DecodingOptions":
        """Refuses what is wrong for any model. An option that is None is not given."""
        require_known(given, cls.fields())
        given = {name: value for name, value in given.items() if value is not None}
        options = cls(**given)
        for name in given:
            if not options.reads(name):
                raise UsageError(
                    f"`{name}` does not apply to `decoder={options.decoder}`. Leave it out, or "
                    f"give `decoder={_READ_BY[name][0]}`."
                )
        for processor in options.processors:
            as_processor(processor)
        return options

    @classmethod
    def for_model(cls, spec: ModelSpec, **changes: Any) -> "DecodingOptions":
        """The model's own defaults, with those `changes` that are not None."""
        own = {name: getattr(spec.config, name) for name in FROM_MODEL}
        if spec.config.why_no_captions:  # An autoencoder gives back what it read, repeats and all.
            own["allow_repeats"] = True
        own = {name: value for name, value in own.items() if changes.get(name) is None}
        options = dataclasses.replace(cls.check(**changes), **own)
        if options.decoder == "top5_grammar" and not spec.grammar:
            raise UsageError("`decoder=top5_grammar` needs an R-RNN. Use beam or sample.")
        if options.decoder == "diverse_beam" and options.beam_size % (options.groups or 1):
            raise UsageError(f"`groups` must divide `beam_size`, which is {options.beam_size}.")
        if changes.get("naming") and spec.backbone.name != "siglip":
            raise UsageError(f"`naming` needs siglip's features. This model has {spec.backbone}.")
        # Which words can be required is for the decoder to say, since it may have open nouns.
        dataclasses.replace(options, require=()).word_ids(spec)
        return options

    @classmethod
    def for_n_best(cls, spec: ModelSpec, n: int, **changes: Any) -> "DecodingOptions":
        """The same. Unless a `beam_size` is given, the beam has room for n and suits the groups."""
        if changes.get("beam_size") is None and (given := cls.check(**changes)).has_beam:
            size, groups = max(min(n, MAX_BEAM_SIZE), spec.config.beam_size), given.groups or 1
            changes["beam_size"] = math.ceil(size / groups) * groups
        return cls.for_model(spec, **changes)


def _words(spec: ModelSpec, option: str, text: str) -> list[str]:
    if not (words := tokenize(text, spec.vocabulary)):
        raise UsageError(f"`{option}` has {text!r}, which has no word. Leave it out.")
    return words


def _known_ids(spec: ModelSpec, option: str, text: str) -> list[int]:
    words = _words(spec, option, text)
    if unknown := [word for word in words if word not in spec.vocabulary]:
        raise UsageError(
            f"`{option}` has words that the model does not know: {', '.join(unknown)}."
        )
    return spec.vocabulary.encode(words)


def _contains(words: Sequence[int], phrase: Sequence[int]) -> bool:
    return any(words[start : start + len(phrase)] == phrase for start in range(len(words)))
