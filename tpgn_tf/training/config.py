"""How to train. Imports no TensorFlow."""

import dataclasses

from tpgn_tf.settings import Settings, bfloat16_setting, seed_setting, setting


@dataclasses.dataclass(frozen=True)
class TrainConfig(Settings):
    """A run's settings."""

    objective: str = setting(
        "likelihood",
        "self_critical raises the CIDEr-D of the run in `init_from`.",
        choices=("likelihood", "self_critical"),
    )
    image_start: str = setting(
        "random",
        "TPGN: regression fits Eq. 10 to the z of `init_from`.",
        choices=("random", "regression"),
    )
    validate_start: bool = setting(
        False, "Score `init_from` as epoch 0, and end with it unless a later epoch does better."
    )
    new_word_count: int = setting(
        0, "Also learn the words that the training captions have this often; 0 adds none."
    )
    rehearsal: float = setting(
        0.0,
        "For each training caption, up to this many that `init_from` gives its own photos.",
        0,
        16,
    )
    epochs: int = setting(20, "The most passes over the training data.", 1)
    text_share: float = setting(
        1.0, "The share of the captions without a photo that one epoch takes, in turn.", 0, 1
    )
    batch_size: int = setting(128, "Captions in one update, over all devices together.", 1, 65536)
    learning_rate: float = setting(2e-3, "Adam's rate in the first epoch.", 0, 1e30)
    fan_in_power: float = setting(
        1.0, "A kernel's rate is multiplied by (512 / its inputs) ** this.", 0, 2
    )
    schedule: str = setting(
        "exponential",
        "Multiply the rate by `decay` each epoch, or use R-RNN's rule.",
        choices=("exponential", "halving"),
    )
    decay: float = setting(0.9, "The factor of the exponential schedule.", 0, 1)
    clip_norm: float = setting(5.0, "The largest global norm of the gradient; 0 does not clip.")
    l2: float = setting(
        0.0, "The weight β of the penalty β/2 ‖θ‖², added to the loss of an average word."
    )
    average: float = setting(
        0.995, "Validate and keep a running average of the weights, with this decay.", 0, 0.9999
    )
    select_by: str = setting(
        "cider",
        "What picks the best epoch; loss if no photo is captioned.",
        choices=("cider", "loss"),
    )
    patience: int = setting(4, "Stop after this many epochs without a new best; 0 never does.")
    samples: int = setting(4, "self_critical: captions drawn for each photo.", 2, 64)
    candidates: str = setting(
        "samples",
        "self_critical: draw them at random, or take a whole beam.",
        choices=("samples", "beam"),
    )
    baseline: str = setting(
        "samples",
        "self_critical: what a sample must beat, the others or greedy's.",
        choices=("samples", "greedy"),
    )
    bfloat16: bool = bfloat16_setting()
    seed: int = seed_setting()


# These only say when to stop and how to compute, so a run may be resumed with other values.
EXTENDABLE = ("epochs", "patience", "bfloat16")
