"""Runs a `TPGNCell` over whole sentences with as little as possible inside the time loop.

Only Ŝ and p depend on the step before. The terms of the distinct words are one product before the
loop, u and f are left to the caller, and the gradient of the large recurrent kernel is one product
after it. Tests hold the loss and every gradient to those of the cell in `keras.layers.RNN`.
"""

from typing import Any

import tensorflow as tf

from tpgn_tf.layers import TPGNCell, lstm_gates


def unroll(cell: TPGNCell, sentence: Any, words: Any, table: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """Maps Ŝ_0 [batch, d²] and words [time, batch], rows of `table`, to Ŝ_t and p_t, time first.

    Nothing is masked: padding comes last, so it cannot reach a real word.
    """
    big, small, d = cell.sentence_cell, cell.unbinding_cell, cell.d
    steps, rows = tf.shape(words)[0], tf.shape(words)[1]
    distinct, places = tf.unique(tf.reshape(words, [-1]))
    embeddings = tf.gather(table, distinct)
    kernel = tf.concat([big.U, big.W], axis=0)

    @tf.custom_gradient
    def with_kernel_gradient(terms: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Any]:
        # The gates are terms + [Ŝ, p] @ kernel, so the gradient that reaches the terms is that of
        # the gates, at every step. `read` exists by the time that this function is called.
        def gradient(gates: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return gates, tf.matmul(read, gates, transpose_a=True)

        return tf.identity(terms), gradient

    big_terms = with_kernel_gradient(tf.gather(big.word_term(embeddings), places), kernel)
    big_terms = tf.reshape(big_terms, [steps, rows, 4 * d * d])
    small_terms = tf.gather(small.word_term(embeddings), tf.reshape(places, [steps, rows]))

    def step(state: Any, terms: Any) -> Any:
        recurrent = tf.matmul(tf.concat([state.sentence, state.role], 1), tf.stop_gradient(kernel))
        return type(state)(
            *lstm_gates.update(terms[0] + recurrent, state.sentence_memory),
            *small.advance(terms[1], state.sentence, state.role, state.role_memory),
        )

    first = cell.initial_state(sentence)
    terms = [
        tf.TensorArray(tf.float32, steps, element_shape=[None, t.shape[-1]]).unstack(t)
        for t in (big_terms, small_terms)
    ]

    def body(time: tf.Tensor, state: Any, sentences: Any, roles: Any) -> tuple[Any, ...]:
        state = step(state, [term.read(time) for term in terms])
        return time + 1, state, sentences.write(time, state.sentence), roles.write(time, state.role)

    empty = [tf.TensorArray(tf.float32, steps, element_shape=[None, n]) for n in (d * d, d)]
    _, _, sentences, roles = tf.while_loop(lambda time, *_: time < steps, body, (0, first, *empty))
    sentences, roles = sentences.stack(), roles.stack()

    read = tf.concat(
        [tf.concat([sentence, first.role], 1)[None], tf.concat([sentences, roles], 2)[:-1]], 0
    )
    read = tf.reshape(read, [-1, d * d + d])
    return sentences, roles
