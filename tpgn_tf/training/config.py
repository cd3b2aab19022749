"""How to train. Imports no TensorFlow."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from tpgn_tf.errors import UsageError
from tpgn_tf.models import registry
from tpgn_tf.models.config import ModelConfig
from tpgn_tf.settings import (
    Settings,
    bfloat16_setting,
    checked,
    require_known,
    seed_setting,
    setting,
)


@dataclasses.dataclass(frozen=True)
class TrainConfig(Settings):
    """A run's settings."""

    objective: str = setting(
        "likelihood",
        "self_critical raises the CIDEr-D of the run in `init_from`.",
        choices=("likelihood", "self_critical"),
    )
    loss: tuple[str, ...] = setting(
        (), "A loss term that a module has registered, as name:weight. May be repeated."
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
        "Replay: beside each caption, this many that `init_from` gives its own photos.",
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
    entropy: float = setting(0.0, "self_critical: the weight of an entropy bonus.", 0, 10)
    neighbours: int = setting(
        0,
        "self_critical: take half of the reward from the captions of this many similar photos.",
        0,
        1000,
    )
    bfloat16: bool = bfloat16_setting()
    seed: int = seed_setting()

    def unused(self) -> dict[str, str]:
        """The settings that can have no effect beside the others, each with the cause."""
        causes: dict[str, str] = {}
        if self.objective != "self_critical":
            names = "samples", "candidates", "baseline", "entropy", "neighbours"
            causes |= dict.fromkeys(names, "it is for `objective=self_critical`")
        if self.schedule != "exponential":
            causes["decay"] = f"`schedule={self.schedule}` sets the rate"
        return causes


# These only say when to stop and how to compute, so a run may be resumed with other values.
EXTENDABLE = ("epochs", "patience", "bfloat16")


def every_field() -> dict[str, dataclasses.Field]:
    """The settings of a run, and of every architecture."""
    return registry.fields() | TrainConfig.fields()


def checked_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Refuses an unknown name, and a value of the wrong type or out of its range."""
    fields = every_field()
    require_known(settings, fields)
    if isinstance(name := settings.get("architecture"), str):
        fields |= registry.config({"architecture": name}).fields()
    return {name: checked(fields[name], value) for name, value in settings.items()}


def require_applicable(names: Iterable[str], model: ModelConfig, training: TrainConfig) -> None:
    """Refuses a setting that such a run would ignore."""
    causes = model.unused() | training.unused()
    for name in names:
        if name not in model.fields() and name not in training.fields():
            causes[name] = f"`architecture={model.architecture}` has no such setting"
        if name in causes:
            raise UsageError(f"`{name}` has no effect here: {causes[name]}. Leave it out.")
