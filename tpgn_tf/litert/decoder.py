"""Runs a LiteRT export's decoder. Imports no TensorFlow."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tpgn_tf import runtime
from tpgn_tf.decoding.base import LogitsProcessor
from tpgn_tf.decoding.captions import BaseDecoder, Written, search_settings
from tpgn_tf.decoding.options import FROM_MODEL, DecodingOptions
from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.grammar.rules import Grammar
from tpgn_tf.litert.folder import DECODER_FILE, Folder
from tpgn_tf.models.config import ModelConfig
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.naming.open_nouns import OpenNouns
from tpgn_tf.text.vocabulary import Vocabulary
from tpgn_tf.vision.backbone_spec import BackboneSpec
from tpgn_tf.word_vectors.word_classes import WordClasses

# The values of the inputs that the chosen search does not read.
_UNUSED = {
    **{"beam_size": 1, "length_penalty": 0, "groups": 1, "diversity": 0},
    **{"temperature": 1, "top_k": 0, "greedy_below": 0, "samples": 0, "draws": [[0]]},
}


class LiteRTDecoder(BaseDecoder):
    """Several threads may use it, and take turns.

    Attributes:
      backbones: Those whose features it reads, side by side.
    """

    rows_per_batch = 6  # More take more memory, and are hardly faster.

    def __init__(self, folder: Folder) -> None:
        stored = folder.description
        self._options, self._steps = stored["options"], stored["steps"]
        self._roles = stored["roles"] and WordClasses(**stored["roles"])
        self.tokens = stored["tokens"]
        self.backbones = [BackboneSpec(**backbone) for backbone in stored["backbones"]]
        self.spec = ModelSpec(
            ModelConfig(**{name: self._options[name] for name in FROM_MODEL}),
            Vocabulary(self.tokens[: stored["vocabulary_size"]]),
            self.backbones[0],
            stored["feature_width"],
            grammar=stored["rules"] and Grammar((tag, (*rest,)) for tag, rest in stored["rules"]),
        )
        if nouns := stored["nouns"]:
            self.open_nouns = OpenNouns(self.spec.vocabulary, self.tokens, **nouns)

        # XNNPACK would keep a copy of the weights for each place where the graph uses them.
        kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        path = folder.path / DECODER_FILE
        try:
            with runtime.hidden_stderr():  # It remarks on the converter's alignment of integers.
                graph = Interpreter(str(path), num_threads=1, experimental_op_resolver_type=kernels)
            self._runners = {n: graph.get_signature_runner(n) for n in graph.get_signature_list()}
        except (ValueError, RuntimeError) as error:
            raise TpgnError(
                f"{path}: LiteRT cannot load it ({error}). Upgrade ai-edge-litert."
            ) from None
        self._types = {
            name: {key: details["dtype"] for key, details in runner.get_input_details().items()}
            for name, runner in self._runners.items()
        }
        self._turn = threading.Lock()

    @property
    def roles(self) -> WordClasses | None:
        return self._roles

    def max_actions(self, max_length: int) -> int:
        return self._steps

    def options(self, n: int, **given: Any) -> DecodingOptions:
        """The export's own options are the defaults, and `ban` adds to the export's."""
        given = {name: value for name, value in given.items() if value is not None}
        if given.get("processors"):
            raise UsageError(
                "`processors` are TensorFlow's code, so a LiteRT export holds those that it was "
                "made with. Give them to `tpgn export`."
            )
        if given.get("max_length", limit := self.spec.config.max_length) != limit:
            raise UsageError(
                f"`max_length` is fixed at {limit} in this LiteRT export. Give it to `tpgn export`."
            )
        asked = DecodingOptions.check(**{"decoder": self._options["decoder"]} | given)
        usual = DecodingOptions().to_json()
        own = {
            name: value
            for name, value in self._options.items()
            if value != usual.get(name) and asked.reads(name) and name not in FROM_MODEL
        }
        return super().options(n, **own | given | {"ban": (*self._options["ban"], *asked.ban)})

    def write(
        self,
        features: Any,
        options: DecodingOptions,
        draws: Any = None,
        processors: Sequence[LogitsProcessor] = (),
        first: int = 0,
    ) -> Written:
        assert not processors
        inputs = _UNUSED | search_settings(options, self.spec) | self.constraints(options)._asdict()
        inputs |= {"allow_repeats": options.allow_repeats, "naming": options.naming}
        if draws is not None:
            inputs |= {"draws": draws, "samples": len(draws) // len(features)}
        if self.open_nouns:
            inputs["banned_nouns"] = self.open_nouns.banned(options)
        return Written(**self._run("write", features=features, **inputs))

    def read(self, tokens: Any, features: Any) -> tuple[np.ndarray, np.ndarray]:
        outputs = self._run("stand_in", features=features, tokens=tokens)
        return outputs["words"], outputs["features"]

    def tags(self, features: Any, n: int) -> tuple[np.ndarray, np.ndarray]:
        outputs = self._run("tags", features=features, count=min(n, len(self.open_nouns.tags)))
        return outputs["nouns"], outputs["scores"]

    def word_probabilities(self, features: np.ndarray, actions: Sequence[int]) -> np.ndarray:
        """[words, vocabulary]. Those of one photo, at each of these actions that is a word."""
        size = len(self.spec.vocabulary)
        log_probs = self._run("predict", features=features[None], actions=actions)["log_probs"]
        found = np.exp(log_probs[np.less(actions, size), :size])
        if self.spec.grammar:  # An R-RNN's action for a word is also the choice to have a word.
            found /= np.maximum(found.sum(axis=1, keepdims=True), np.finfo(np.float32).tiny)
        return found

    def _run(self, signature: str, **inputs: Any) -> dict[str, np.ndarray]:
        """Gives the signature those of the inputs that it has."""
        types = self._types[signature]
        arrays = {name: np.asarray(inputs[name], dtype, "C") for name, dtype in types.items()}
        try:
            with self._turn:
                return self._runners[signature](**arrays)
        except RuntimeError as error:  # As for a tree that is deeper than the model writes.
            raise TpgnError(f"LiteRT could not run {signature} on this input: {error}") from None
