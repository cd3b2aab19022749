"""R-RNN: Eq. 4-9 of Song and Chen, "The Syntactic Mechanism Behind Image Captioning"."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tpgn_tf.grammar import rules
from tpgn_tf.layers import GrammarMemory
from tpgn_tf.models.base import FORBIDDEN, Captioner, Prediction, built, dropout, log_shares
from tpgn_tf.models.examples import Examples
from tpgn_tf.models.recurrence import drop_padding, shift_right
from tpgn_tf.models.rrnn import tree_stack
from tpgn_tf.models.rrnn.tree_examples import TreeExamples
from tpgn_tf.models.rrnn.tree_model import TreeModel, rule_prediction
from tpgn_tf.models.rrnn.word_memory import WordMemory
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.models.word_captioner import word_prediction
from tpgn_tf.text.vocabulary import START, UNKNOWN


class TreeState(NamedTuple):
    """A derivation under way: the nodes to come, the memories h and s, and the photo's terms."""

    stack: tree_stack.Stack
    node: tf.Tensor
    word_state: tf.Tensor
    word_photo: tf.Tensor
    rule_photo: tf.Tensor


@keras.saving.register_keras_serializable("tpgn_tf")
class RRNN(TreeModel, Captioner):
    """Generates a caption and its tree in pre-order.

    With h a node's grammar memory (Eq. 4) and s the memory of the words before it (Eq. 6):

        P(right-hand side) = softmax(W_R h + W_V s + photo)          (5; R-RNN-g has no W_V s)
        P(word) = softmax(W_M h + W_U s)                             (7; h of its part of speech)

    When generating, a part of speech's rule, EOP, and its word are one action.
    """

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        units, words, expansions = (
            spec.config.units,
            len(spec.vocabulary),
            len(self.grammar.expansions),
        )
        self.rules_read_words = spec.config.rules_read_words
        self.image = self.image_projection(units)
        self.rule_image = self.image_projection(expansions, "rule_image")
        self.word_memory = WordMemory(words, units)
        self.grammar_memory = built(
            GrammarMemory(len(self.grammar.tags), units, name="grammar_memory")
        )
        rule_inputs = units * (2 if self.rules_read_words else 1)
        self.rule_logits = built(keras.layers.Dense(expansions, name="rule_logits"), rule_inputs)
        self.word_logits = built(keras.layers.Dense(words, name="word_logits"), 2 * units)

    def _photo_terms(self, features: Any, seed: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """What the photo adds to Eq. 6 and to Eq. 5."""
        return (
            self.project(self.image, features, self.spec.config.units, seed),
            self.project(self.rule_image, features, len(self.grammar.expansions), seed),
        )

    def _eq5(self, node: Any, word_state: Any, photo: Any) -> tf.Tensor:
        memories = tf.concat([node, word_state], 1) if self.rules_read_words else node
        return self.rule_logits(memories) + photo

    def _eq7(self, node: Any, word_state: Any) -> tf.Tensor:
        return self.word_logits(tf.concat([node, word_state], 1))

    def _node_states(self, batch: dict[str, Any]) -> tf.Tensor:
        """Eq. 4 for every node of every tree, a level at a time: [nodes, units]."""
        levels, units = batch["levels"], self.spec.config.units
        depth = tf.size(levels) - 1

        def descend(level: tf.Tensor, above: tf.Tensor, states: Any) -> tuple[Any, ...]:
            nodes = slice(levels[level], levels[level + 1])
            parents = tf.convert_to_tensor(tf.gather(above, batch["parents"][nodes]))
            here = self.grammar_memory.call([batch["tags"][nodes], parents])
            return level + 1, here, states.write(level, here)

        states = tf.TensorArray(tf.float32, depth, infer_shape=False, element_shape=[None, units])
        return tf.while_loop(
            lambda level, *_: level < depth,
            descend,
            (0, tf.zeros([1, units]), states),
            shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, units]), None),
        )[2].concat()

    def _read(self, batch: dict[str, Any], seed: Any) -> tuple[tf.Tensor, ...]:
        """Each node's h, s and logits of Eq. 5; and each word's logits of Eq. 7."""
        words, rate = batch["words"], self.spec.config.dropout
        word_photo, rule_photo = self._photo_terms(batch["features"], seed)
        word_state = dropout(self.word_memory(shift_right(words), word_photo), rate, seed, stream=1)
        nodes = dropout(self._node_states(batch), rate, seed, stream=2)
        before_node = tf.gather_nd(word_state, tf.stack([batch["trees"], batch["positions"]], 1))
        rule_logits = self._eq5(nodes, before_node, tf.gather(rule_photo, batch["trees"]))
        word_logits = self._eq7(tf.gather(nodes, batch["leaves"]), drop_padding(word_state, words))
        return nodes, before_node, rule_logits, word_logits

    def teacher_force(self, batch: dict[str, Any], seed: Any = None) -> dict[str, Prediction]:
        """The terms of Eq. 9."""
        *_, rule_logits, word_logits = self._read(batch, seed)
        return {
            "words": word_prediction(word_logits, batch["words"], {}),
            "rules": rule_prediction(rule_logits, batch),
        }

    def trace(self, batch: dict[str, Any]) -> dict[str, tf.Tensor]:
        nodes, before_node, _, word_logits = self._read(batch, None)
        h, s = (tf.gather(states, batch["preorder"]) for states in (nodes, before_node))
        return {"h": h, "s": s, "x": tf.nn.softmax(word_logits)}

    def call(self, batch: dict[str, Any]) -> dict[str, tf.Tensor]:
        return {kind: part.values for kind, part in self.cross_entropy(batch).items()}

    def initialize_biases(self, examples: Examples) -> None:
        assert isinstance(examples, TreeExamples)
        self.word_logits.bias.assign(log_shares(examples.words.values, len(self.spec.vocabulary)))
        self.rule_logits.bias.assign(log_shares(examples.expansions, len(self.grammar.expansions)))
        if self.rule_image is not None:  # It adds straight to the logits, so it starts silent.
            self.rule_image.kernel.assign(tf.zeros_like(self.rule_image.kernel))

    def max_actions(self, max_length: int) -> int:
        return max_length * tree_stack.MAX_DEPTH

    def start(self, features: Any, max_length: int) -> TreeState:
        word_photo, rule_photo = self._photo_terms(features, None)
        zeros = tf.zeros_like(word_photo)
        word_state = self.word_memory.read(
            tf.fill(tf.shape(features)[:1], START), word_photo, zeros
        )
        stack = tree_stack.tables(self.grammar).start(zeros, max_length)
        return TreeState(stack, zeros, word_state, word_photo, rule_photo)

    def predict_action(self, state: TreeState) -> tuple[tf.Tensor, TreeState]:
        node = self.grammar_memory.call([state.stack.tags[:, 0], state.stack.parents[:, 0]])
        expansions = tf.nn.log_softmax(self._eq5(node, state.word_state, state.rule_photo))
        expansions = tf.where(
            tree_stack.tables(self.grammar).allowed(state.stack), expansions, FORBIDDEN
        )
        words = (
            tf.nn.log_softmax(self._eq7(node, state.word_state)) + expansions[:, rules.EOP, None]
        )
        words = tf.where(tf.range(words.shape[1]) > UNKNOWN, words, FORBIDDEN)
        expansions = tf.where(tf.range(expansions.shape[1]) > rules.EOP, expansions, FORBIDDEN)
        return tf.concat([words, expansions], 1), state._replace(node=node)

    def take_action(self, state: TreeState, action: Any) -> tuple[TreeState, tf.Tensor]:
        words = len(self.spec.vocabulary)
        is_word = action < words
        expansion = tf.where(is_word, rules.EOP, action - words)
        stack = tree_stack.tables(self.grammar).expand(state.stack, expansion, state.node)
        word_state = self.word_memory.read(
            tf.minimum(action, words - 1), state.word_photo, state.word_state
        )
        word_state = tf.where(is_word[:, None], word_state, state.word_state)
        return state._replace(stack=stack, word_state=word_state), stack.size == 0
