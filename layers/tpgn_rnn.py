"""The loop over time around `TPGNCell`."""

from typing import Any

import keras
from keras import ops

from .tpgn_cell import TPGNCell, TPGNState


@keras.saving.register_keras_serializable("tpgn_tf")
class TPGNRNN(keras.layers.RNN):
    """A `keras.layers.RNN` that trains the stock `TPGNCell` sooner, as `keras.layers.LSTM` does.

    The fused loop calls the cells' own methods, and only moves work out of the loop: the terms of
    the distinct words before it, and u, f and the gradient of the large kernels after it. Any other
    cell, a subclass, a replaced inner cell or a mask runs step by step.

    It takes the arguments and shapes of `keras.layers.RNN`.
    """

    def __init__(self, cell: Any, **kwargs: Any) -> None:
        super().__init__(cell, **kwargs)
        self.supports_masking = True
        self.supports_jit = False  # XLA cannot find the distinct words.

    @property
    def is_fused(self) -> bool:
        """Whether the fused loop does all that the cell would."""
        stock = type(self.cell) is TPGNCell and self.cell.has_stock_parts
        regularized = any(layer.activity_regularizer for layer in self.cell._flatten_layers())
        plain = not self.go_backwards and self.compute_dtype == "float32"
        return stock and plain and not regularized and keras.backend.backend() == "tensorflow"

    def fused_states(self, inputs: Any, first: TPGNState) -> tuple[Any, Any, TPGNState]:
        """Maps inputs [time, batch, width] to Ŝ and p, [time, batch, …], and the last state."""
        return _fused_states(self.cell, inputs, first)

    def inner_loop(
        self, sequences: Any, initial_state: Any, mask: Any, training: bool = False
    ) -> tuple[Any, Any, Any]:
        if mask is not None or not self.is_fused:
            return super().inner_loop(sequences, initial_state, mask, training)
        inputs, first = ops.swapaxes(sequences, 0, 1), TPGNState(*initial_state)
        sentences, roles, last = self.fused_states(inputs, first)
        outputs = self.cell.emit(sentences, self.cell.unbinding_cell.unbinding_vector(roles))
        return outputs[-1], ops.swapaxes(outputs, 0, 1), list(last)


def _distinct_rows(inputs: Any) -> tuple[Any, Any]:
    """The distinct rows, and each row's place among them."""
    import tensorflow as tf

    places = tf.range(tf.shape(inputs)[0])
    if tf.config.get_visible_devices("GPU"):  # It has no kernel for fingerprints, and no need.
        return inputs, places
    keys, groups = tf.unique(tf.bitcast(tf.fingerprint(inputs), tf.int64))
    return tf.gather(inputs, tf.math.unsorted_segment_min(places, groups, tf.size(keys))), groups


def _fused_states(cell: TPGNCell, inputs: Any, first: TPGNState) -> tuple[Any, Any, TPGNState]:
    import tensorflow as tf

    big, small = cell.sentence_cell, cell.unbinding_cell
    steps, rows = tf.shape(inputs)[0], tf.shape(inputs)[1]
    inputs = tf.reshape(inputs, [-1, inputs.shape[-1]])
    distinct, places = _distinct_rows(tf.stop_gradient(inputs))

    @tf.custom_gradient
    def with_gradients(*given: Any) -> tuple[Any, Any]:
        # The gates are a word's term + Ŝ U + p W, so the gradient that reaches the term is that of
        # the gates, at every step. `read` exists by the time that this function is called.
        def gradient(*gates: Any) -> tuple[Any, ...]:
            with tf.GradientTape() as tape:  # A graph drops this where the inputs are frozen.
                tape.watch(inputs)
                terms = [big.word_term(inputs), small.word_term(inputs)]
            of_kernels = tf.matmul(read, gates[0], transpose_a=True)
            return *gates, tape.gradient(terms, inputs, list(gates)), of_kernels

        return [tf.identity(term) for term in given[:2]], gradient

    kernels = tf.concat([big.U, big.W], axis=0)
    terms = [tf.gather(part.word_term(distinct), places) for part in (big, small)]
    big_terms, small_terms = (
        tf.TensorArray(tf.float32, steps, element_shape=[None, term.shape[1]]).unstack(
            tf.reshape(term, [steps, rows, term.shape[1]])
        )
        for term in with_gradients(*terms, inputs, kernels)
    )

    transposed = tf.transpose(kernels)  # Once, and not at each step of the way back.

    def step(time: Any, old: TPGNState, sentences: Any, roles: Any) -> tuple[Any, ...]:
        there, back = tf.stop_gradient(kernels), tf.stop_gradient(transposed)
        times = tf.custom_gradient(lambda rows: (rows @ there, lambda above: above @ back))
        new = TPGNState(
            *big.advance(big_terms.read(time), old.role, old.sentence, old.sentence_memory, times),
            *small.advance(small_terms.read(time), old.sentence, old.role, old.role_memory),
        )
        return time + 1, new, sentences.write(time, new.sentence), roles.write(time, new.role)

    widths = cell.d**2, cell.d
    empty = [tf.TensorArray(tf.float32, steps, element_shape=[None, n]) for n in widths]
    free = TPGNState(*(tf.TensorShape([None, n]) for n in cell.state_size))
    _, last, *written = tf.while_loop(
        lambda time, *_: time < steps,
        step,
        (0, first, *empty),
        shape_invariants=(tf.TensorShape([]), free, None, None),
    )
    sentences, roles = (array.stack() for array in written)
    later = tf.reshape(tf.concat([sentences[:-1], roles[:-1]], 2), [-1, sum(widths)])
    read = tf.concat([tf.concat([first.sentence, first.role], 1), later], 0)
    return sentences, roles, last
