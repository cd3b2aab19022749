"""Teacher forcing: runs a recurrent step over whole sentences, and leaves out their padding."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tpgn_tf.text.vocabulary import PAD, START


def shift_right(words: Any) -> tf.Tensor:
    """The input from which each of `words` [batch, time] is predicted. Padding stays padding."""
    shifted = tf.pad(words, [[0, 0], [1, 0]], constant_values=START)[:, :-1]
    return tf.where(words == PAD, PAD, shifted)


def drop_padding(values: Any, words: Any, time_major: bool = False) -> tf.Tensor:
    """Maps values [batch, time, …] to [real words, …], in reading order."""
    places = tf.where(words != PAD)
    return tf.gather_nd(values, places[:, ::-1] if time_major else places)


def scan(
    layer: keras.Layer, step: Callable[[Any, Any], tuple[Any, Any]], inputs: Any, state: Any
) -> tuple[Any, Any]:
    """Repeats `output, state = step(input, state)`, and gives every output and state, [time, …].

    A loss that is added inside a graph's loop cannot be read outside it, so `keras.layers.RNN`
    fails on a cell that calls `add_loss`. Here the loop carries such losses out, and `layer`, which
    holds the step's layers, gets their mean over the steps.
    """

    def collecting(item: Any, state: Any) -> tuple[Any, Any, list[tf.Tensor]]:
        with keras.StatelessScope(collect_losses=True) as scope:
            output, state = step(item, state)
        for variable in layer.non_trainable_variables:  # Such as a dropout's seed.
            if (value := scope.get_current_value(variable)) is not None:
                variable.assign(value)
        return output, state, [tf.reduce_sum(loss) for loss in scope.losses]

    # The first step tells the shapes. The loop takes one step too many, since it cannot be empty.
    first = collecting(inputs[0], state)
    later = tf.scan(lambda last, item: collecting(item, last[1]), tf.roll(inputs, -1, 0), first)
    outputs, states, losses = tf.nest.map_structure(
        lambda head, rest: tf.concat([head[None], rest[:-1]], 0), first, later
    )
    for loss in losses:
        layer.add_loss(tf.reduce_mean(loss))
    for cell in layer._flatten_layers():
        if hasattr(cell, "reset_dropout_mask"):  # Keras's own cells keep one for a sentence.
            cell.reset_dropout_mask()
            cell.reset_recurrent_dropout_mask()
    return outputs, states
