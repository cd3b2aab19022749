"""A run between two steps: how it starts or resumes, and its checkpoint."""

import dataclasses
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tpgn_tf.data.dataset import Dataset
from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.io.formats import Format
from tpgn_tf.models import registry, storage, weights
from tpgn_tf.models.base import SentenceModel
from tpgn_tf.models.examples import Examples
from tpgn_tf.models.initialization import initial_model
from tpgn_tf.models.tpgn.config import TPGNConfig
from tpgn_tf.models.word_captioner import WordCaptioner
from tpgn_tf.saved_models import DEFAULT_MODEL
from tpgn_tf.training.config import EXTENDABLE, TrainConfig, every_field, require_applicable
from tpgn_tf.training.history import History
from tpgn_tf.word_vectors import tables
from tpgn_tf.word_vectors.glove import read_glove

FORMAT = Format("tpgn-tf checkpoint", 3)
CHECKPOINT_FILE = "checkpoint.npz"
_PHOTOS_PER_READ = 4096
_KINDS_OF_RUN = {"architecture", "use_image", "deembedding", "interchange", "objective", "schedule"}


@dataclasses.dataclass
class Run:
    """All that a checkpoint holds.

    Attributes:
      init_from: The model that it began from, as the user named it; or "".
      digests: Of that "parent", and of the training "captions" and "features".
      slots: The optimizer's state, once there has been a step.
    """

    folder: Path
    model: SentenceModel
    config: TrainConfig
    history: History = dataclasses.field(default_factory=History)
    init_from: str = ""
    digests: dict[str, str] = dataclasses.field(default_factory=dict)
    slots: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> "Run":
        path = folder / CHECKPOINT_FILE
        content, arrays = storage.read_archive(path, FORMAT)
        model, arrays = storage.restore(content, arrays, path)
        slots = {name: arrays[name] for name in arrays.keys() - weights.named(model).keys()}
        config = TrainConfig(**content["training"])
        if content["format_version"] < 3:
            content["digests"] = content.get("digests") or {"captions": content["data_digest"]}
            content["init_from"] = content["digests"].pop("init_from", "")
            history = History.from_version_2(content["history"], config)
        else:
            history = History(**content["history"])
        return cls(folder, model, config, history, content["init_from"], content["digests"], slots)

    def write(self) -> None:
        """Replaces the folder's checkpoint in one atomic step, unless a value is not finite."""
        content = {
            "model": self.model.spec.to_json(),
            "training": dataclasses.asdict(self.config),
            "history": dataclasses.asdict(self.history),
            "init_from": self.init_from,
            "digests": self.digests,
        }
        arrays = weights.values(self.model) | self.slots
        if all(np.isfinite(array).all() for array in arrays.values()):
            storage.write_archive(self.folder / CHECKPOINT_FILE, FORMAT, content, arrays)


def open_run(
    folder: Path,
    dataset: Dataset,
    preset: Mapping[str, Any],
    given: Mapping[str, Any],
    init_from: str,
    glove: Path | None,
) -> tuple[Run, Examples]:
    """Resumes the run in `folder`, or begins one: fresh, or from a parent. It writes nothing.

    Args:
      preset, given: Settings, which must all have an effect. But where a given one changes the
        kind of run, those of the preset that are for its own kind are dropped.

    Returns:
      The run, and the training captions as its model encodes them.
    """
    settings = {name: value for name, value in preset.items() if name in every_field()} | {**given}
    demanded = given if given.keys() & _KINDS_OF_RUN else settings
    if (folder / CHECKPOINT_FILE).exists():
        run = Run.read(folder)
        require_applicable(demanded, run.model.spec.config, run.config)
        _require_same_start(run, settings, init_from, glove)
        limits = {name: settings[name] for name in EXTENDABLE if name in settings}
        run.config = dataclasses.replace(run.config, **limits)
        examples = run.model.training_examples(dataset)
    elif (folder / storage.MODEL_FILE).exists():
        raise TpgnError(
            f"{folder}: holds a model, but no checkpoint to resume from. Choose another "
            f"`run_dir`, with `init_from={folder}` to go on from this model."
        )
    else:
        config, parent = TrainConfig.pick(settings), storage.load(init_from) if init_from else None
        model_config = registry.config(
            (parent.spec.config.inherited() if parent else {}) | settings
        )
        require_applicable(demanded, model_config, config)
        _require_suitable(parent, model_config.use_image, config, dataset)
        if glove and not isinstance(model_config, TPGNConfig):
            name = model_config.architecture
            raise UsageError(f"`glove` has no effect here: a {name} learns its own embeddings.")
        model, examples = initial_model(
            model_config,
            dataset,
            parent,
            glove,
            config.seed,
            config.new_word_count,
            config.image_start,
        )
        history = History(learning_rate=config.learning_rate)
        run = Run(folder, model, config, history, init_from, {"parent": _model_digest(init_from)})

    for kind, digest in _data_digests(dataset, examples).items():
        if run.digests.setdefault(kind, digest) != digest:
            raise TpgnError(
                f"{folder}: this run began on other data than {dataset.folder} holds now: the "
                f"{kind} differ. Choose another `run_dir`, with `init_from={folder}` to go on from "
                "its best model."
            )
    return run, examples


def _require_suitable(
    parent: SentenceModel | None, use_image: bool, config: TrainConfig, dataset: Dataset
) -> None:
    is_captioner = parent is not None and parent.spec.captions_photos
    self_critical = config.objective == "self_critical"
    if self_critical and not (is_captioner and isinstance(parent, WordCaptioner) and use_image):
        raise TpgnError(
            "`objective=self_critical` improves a trained model that sees photos and writes no "
            "trees. Give its run folder as `init_from`."
        )
    if (config.validate_start or config.rehearsal) and not is_captioner:
        raise UsageError(
            "Fine-tuning (`validate_start`, `rehearsal`) goes on from a trained captioner. Name "
            f"it, as in `init_from={DEFAULT_MODEL}`."
        )
    if config.rehearsal and (dataset.text or self_critical):
        raise UsageError(
            "`rehearsal` goes with neither `objective=self_critical` nor data that has captions "
            "without photos. Set `rehearsal=0`."
        )


def _require_same_start(
    run: Run, settings: Mapping[str, Any], init_from: str, glove: Path | None
) -> None:
    """Whatever is given again must be what the run began with. Any of it may be left out."""

    def changed(cause: str) -> TpgnError:
        return TpgnError(
            f"{run.folder}: this run began with {cause}. Leave that out to resume it, or choose "
            "another `run_dir`."
        )

    spec = run.model.spec
    stored = dataclasses.asdict(spec.config) | dataclasses.asdict(run.config)
    for name, value in settings.items():
        if name not in EXTENDABLE and value != stored.get(name, value):
            raise changed(f"`{name}={stored[name]}`, not {value}")
    if glove:
        record, words = spec.word_vectors, spec.vocabulary.words
        if not record or tables.digest(read_glove(glove, words), words) != record.digest:
            old = f"`glove={record.source}`" if record and record.source else "no `glove`"
            raise changed(f"{old}, and {glove} has other vectors")
    # The parent may have been deleted since, or be a bundled model that a release has retrained.
    if not init_from or (init_from == run.init_from and not Path(init_from).exists()):
        return
    # The first format did not record the parent.
    if "parent" in run.digests and _model_digest(init_from) != run.digests["parent"]:
        old = f"`init_from={run.init_from}`" if run.init_from else "no `init_from`"
        raise changed(f"{old}, and {init_from} now holds another model")


def _model_digest(name: str) -> str:
    return hashlib.sha1(storage.locate(name).read_bytes()).hexdigest() if name else ""


def _data_digests(dataset: Dataset, examples: Examples) -> dict[str, str]:
    """Of the training captions in their order, and of the training photos' features."""
    source = f"{dataset.backbone} {dataset.features.shape[1]}".encode()
    features, photos = hashlib.sha1(), dataset.split("train")
    for start in range(0, len(photos), _PHOTOS_PER_READ):
        features.update(dataset.features_of(photos[start : start + _PHOTOS_PER_READ]).tobytes())
    captions = hashlib.sha1(source + examples.words.values.tobytes())
    return {"captions": captions.hexdigest(), "features": features.hexdigest()}
