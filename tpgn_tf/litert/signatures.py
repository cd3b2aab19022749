"""The signatures of a LiteRT export's decoder: a `Decoder`'s own graph, with options as inputs.

Every input and output is a number, since LiteRT's builtin operations have no strings.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tpgn_tf.decoding import patterns, tree_patterns
from tpgn_tf.decoding.base import LogitsProcessor, as_processor
from tpgn_tf.decoding.beam_search import DiverseBeamSearch
from tpgn_tf.decoding.captions import Written
from tpgn_tf.decoding.compiling import arrays_of, with_arrays
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.decoding.processors import Ban, NoRepeats, Photos, Prefix, Require
from tpgn_tf.decoding.sampling import Sampling
from tpgn_tf.decoding.search import Hypotheses, Search
from tpgn_tf.models.base import FOR_LITERT
from tpgn_tf.naming.decoder import NamingDecoder, Wishes

Outputs = dict[str, tf.Tensor]

_SEARCH_INPUTS = {
    "beam_size": tf.TensorSpec([], tf.int32),
    "length_penalty": tf.TensorSpec([]),
    "groups": tf.TensorSpec([], tf.int32),
    "diversity": tf.TensorSpec([]),
    "samples": tf.TensorSpec([], tf.int32),
    "draws": tf.TensorSpec([None, None]),
    "temperature": tf.TensorSpec([]),
    "top_k": tf.TensorSpec([], tf.int32),
    "greedy_below": tf.TensorSpec([], tf.int32),
}


@dataclasses.dataclass(frozen=True)
class _AnySearch(Search):
    """Samples if `samples` is not 0, and is otherwise beam search in one group or several."""

    samples: Any = 0
    sampling: Any = None
    diverse: Any = None

    @classmethod
    def of(cls, max_length: int, inputs: dict[str, Any]) -> "_AnySearch":
        beam = max_length, inputs["beam_size"], inputs["length_penalty"]
        drawing = (inputs[name] for name in ("draws", "temperature", "top_k", "greedy_below"))
        diverse = DiverseBeamSearch(*beam, inputs["groups"], inputs["diversity"])
        return cls(*beam, inputs["samples"], Sampling(*beam, *drawing), diverse)

    def beams(self, photos: tf.Tensor) -> tf.Tensor:
        return tf.maximum(self.samples, self.diverse.groups)

    def propose(self, *given: Any) -> tuple[tf.Tensor, tf.Tensor]:
        return _either(self.samples > 0, self.sampling.propose, self.diverse.propose, given)

    def choose(self, *given: Any) -> tf.Tensor:
        return _either(self.diverse.groups > 1, self.diverse.choose, super().choose, given)

    def collect(self, *given: Any) -> Hypotheses:
        return _either(self.samples > 0, self.sampling.collect, self.diverse.collect, given)


def _either(
    condition: Any, first: Callable[..., Any], second: Callable[..., Any], given: Sequence[Any]
) -> Any:
    return tf.cond(condition, lambda: first(*given), lambda: second(*given))


def signatures(decoder: Decoder, options: DecodingOptions) -> list[Any]:
    """Concrete functions. Of the options, they hold `max_length` and `processors`."""
    model, max_length = decoder.model, options.max_length
    features = tf.TensorSpec([None, model.spec.feature_width])
    own = [with_arrays(p, arrays_of(p)) for p in map(as_processor, options.processors)]

    def write(**inputs: Any) -> Outputs:
        search = _AnySearch.of(max_length, inputs)
        given = search, Photos(model, inputs["features"]), [*_processors(decoder, inputs), *own]
        if not isinstance(decoder, NamingDecoder):
            return decoder.decode(*given)._asdict()
        wishes = Wishes(inputs["noun"], inputs["banned_nouns"])
        written: Written = tf.cond(
            inputs["naming"],
            lambda: decoder.decode_naming(*given, wishes),
            lambda: decoder.decode(*given),
        )
        return written._asdict()

    def predict(features: Any, actions: Any) -> Outputs:
        """The log-probabilities of every action, before each of those given."""

        def take(step: tf.Tensor, state: Any, rows: tf.Tensor) -> tuple[Any, ...]:
            log_probs, state = model.predict_action(state)
            state, _ = model.take_action(state, tf.gather(actions, [step]))
            return step + 1, state, tf.concat([rows, log_probs], 0)

        state = model.start(features, max_length)
        first = take(tf.constant(0), state, model.predict_action(state)[0][:0])
        any_rows = tf.nest.map_structure(lambda t: tf.TensorShape([None, *t.shape[1:]]), first[1:])
        shapes = tf.TensorShape([]), *any_rows
        last = tf.while_loop(lambda step, *_: step < tf.size(actions), take, first, shapes)
        return {"log_probs": last[2]}

    def tags(features: Any, count: Any) -> Outputs:
        return dict(zip(("nouns", "scores"), decoder.tags(features, count), strict=True))

    def stand_in(features: Any, tokens: Any) -> Outputs:
        return dict(zip(("words", "features"), decoder.read(tokens, features), strict=True))

    inputs = {"features": features, **_SEARCH_INPUTS, "allow_repeats": tf.TensorSpec([], tf.bool)}
    inputs |= {"prefix": _ids(1, None), "ban": _ids(1, None, None), "require": _ids(1, None, None)}
    if decoder.pattern_tags:
        inputs["tags"] = _ids(1, None)
    if model.spec.grammar:
        inputs["derivation"] = _ids(None)
    one_photo = tf.TensorSpec([1, model.spec.feature_width])
    found = [_traced(predict, features=one_photo, actions=_ids(None))]
    if decoder.nouns:
        inputs["naming"], inputs["noun"] = tf.TensorSpec([], tf.bool), _ids(1)
        inputs["banned_nouns"] = tf.TensorSpec([1, len(decoder.nouns.entries)], tf.bool)
        found.append(_traced(tags, features=features, count=_ids()))
        found.append(_traced(stand_in, features=one_photo, tokens=_ids(1, None)))
    return [_traced(write, **inputs), *found]


def _processors(decoder: Decoder, inputs: dict[str, Any]) -> list[LogitsProcessor]:
    """Every built-in one. Each runs only if its input asks for something."""
    no_repeats = NoRepeats()
    no_repeats.runs_if = ~inputs["allow_repeats"]
    makers: dict[str, Callable[[Any], LogitsProcessor]] = {
        "tags": lambda ids: patterns.following(decoder.model, ids),
        "derivation": tree_patterns.Derivation,
        "prefix": Prefix,
        "ban": Ban,
        "require": Require,
    }
    found: list[LogitsProcessor] = [no_repeats]
    for name, make in makers.items():
        if name in inputs:
            found.append(make(inputs[name]))
            found[-1].runs_if = tf.reduce_any(inputs[name] != 0)
    return found


def _ids(*shape: int | None) -> tf.TensorSpec:
    return tf.TensorSpec(shape, tf.int32)


def _traced(function: Callable[..., Outputs], **inputs: tf.TensorSpec) -> Any:
    named = {name: tf.TensorSpec(spec.shape, spec.dtype, name) for name, spec in inputs.items()}
    before = FOR_LITERT.set(True)
    try:
        return tf.function(function, autograph=False).get_concrete_function(**named)
    finally:
        FOR_LITERT.reset(before)
