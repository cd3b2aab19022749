"""Measures a model's LiteRT exports beside the model in TensorFlow, and PyTorch's SigLIP.

    tpgn benchmark litert [--model=M] [--data_dir=DIR] [--things=DIR --labels=FILE] [PHOTOS …]

Speed and memory are measured on PHOTOS, which are files or folders. CIDEr is measured on
--data_dir, and the things named on --things: TensorFlow captions their stored features, and each
export their photos.
"""

import functools
import importlib.util
import itertools
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import tpgn_tf
from tpgn_tf import runtime
from tpgn_tf.data.dataset import Dataset, Photo
from tpgn_tf.errors import TpgnError
from tpgn_tf.evaluation.cider import CiderD, scored_tokens
from tpgn_tf.experiments import command, flags
from tpgn_tf.experiments.benchmarks import things, timing
from tpgn_tf.litert import folder
from tpgn_tf.saved_models import DEFAULT_MODEL
from tpgn_tf.vision.photo_reader import find_photos

_MODEL = flags.DEFINE_string("model", DEFAULT_MODEL, "A run folder, or a bundled model's name.")
_EXPORTS = flags.DEFINE_multi_string(
    "export", [], "A LiteRT export of it. May be repeated. By default, one of each kind is made."
)
_PRECISION = flags.precision()
_REPEATS = flags.DEFINE_integer("repeats", 3, "Timed runs of each measurement.", 1, 100)
_DATA_DIR = flags.data_dir()
_THINGS = flags.DEFINE_string("things", "", things.THINGS_HELP)
_LABELS = flags.DEFINE_string("labels", "", things.LABELS_HELP)
_SPLIT = flags.split("val")
_JSON = flags.json_output("one object")

_FULL = "tensorflow"
_TIMED_PHOTOS = 32

Table = dict[str, dict[str, Any]]  # By figure, and then by what was measured.


def main(arguments: list[str]) -> None:
    if _THINGS.value or _LABELS.value:
        command.need(_THINGS, _LABELS)
    elif not _DATA_DIR.value:
        if not arguments:
            raise flags.Error("Name some photos to time, or give --data_dir or --things")
        flags.refuse(["split"], "is for --data_dir and --things")
    photos = find_photos(arguments)
    if arguments and not photos:
        raise TpgnError(f"{', '.join(arguments)}: holds no photos. Name a folder that does.")
    if not arguments:
        flags.refuse(["repeats", "precision"], "is for timing. Name some photos")
    for export in _EXPORTS.value:
        folder.Folder.open(Path(export))

    # The work is all done in other processes, since each would start with this one's peak memory.
    data = _DATA_DIR.value, _THINGS.value, _LABELS.value, _SPLIT.value
    scored = {}
    if _DATA_DIR.value or _THINGS.value:
        scored[_FULL], _ = timing.isolated("the full model", _scored, _MODEL.value, *data)
    with tempfile.TemporaryDirectory() as scratch:
        exports = {path: path for path in _EXPORTS.value} or _exported(Path(scratch))
        table = _speed(exports, photos) if photos else {}
        for name, path in exports.items() if scored else ():
            scored[name], _ = timing.isolated(f"the captions of {name}", _scored, path, *data)
    _print(table | _accuracy(scored))


def _exported(scratch: Path) -> dict[str, str]:
    exports = {weights: str(scratch / weights) for weights in folder.WEIGHTS}
    for weights, path in exports.items():
        export = functools.partial(tpgn_tf.export, format="litert", weights=weights)
        timing.isolated(f"an export in {weights}", export, _MODEL.value, path)
    return exports


def _speed(exports: dict[str, str], photos: list[Path]) -> Table:
    precision, repeats = _PRECISION.value, _REPEATS.value
    models = {name: [f"--model={path}"] for name, path in exports.items()}
    models = {_FULL: [f"--model={_MODEL.value}", f"--precision={precision}"]} | models
    starts = {
        name: functools.partial(timing.run_seconds, [*command.TPGN, "caption", *m, "--", photos[0]])
        for name, m in models.items()
    }
    cold = timing.alternate(starts, repeats)

    timed = tuple(itertools.islice(itertools.cycle(photos), _TIMED_PHOTOS))
    jobs: dict[str, tuple[Any, ...]] = {_FULL: (_captioning, _MODEL.value, timed, precision)}
    jobs |= {name: (_captioning, path, timed, "auto") for name, path in exports.items()}
    if importlib.util.find_spec("torch"):
        usable, _ = timing.isolated("PyTorch's precisions", timing.pytorch_job, "precisions")
        for name in usable if precision == "auto" else [precision]:
            jobs[f"pytorch_siglip_{name}"] = timing.pytorch_job, "siglip", name
    rates, peaks = timing.isolated_rates("photos to captions", jobs, repeats)
    return {"cold_start_s": cold, "photos_per_s": rates, "peak_memory_mb": peaks}


def _captioning(name: str, photos: tuple[Path, ...], precision: str) -> timing.Job:
    if not folder.given_export(name):
        runtime.start_tensorflow(long_job=True)
    model = tpgn_tf.load(name, precision=precision)
    return timing.Job(lambda: model.caption_all(photos), len(photos))


def _scored(
    name: str, data_dir: str, things_dir: str, labels: str, split: str
) -> dict[str, np.ndarray]:
    """Each photo's features, caption and scores."""
    model, found = tpgn_tf.load(name), dict[str, Any]()

    def caption(dataset: Dataset, photos: list[Photo]) -> list[tpgn_tf.Caption]:
        if not all(photo.path for photo in photos):
            raise TpgnError(f"{dataset.folder}: has no photos. Prepare it with `images`.")
        if folder.given_export(name):
            features = model.features([photo.path for photo in photos])
        else:
            model.keras_model.spec.require_features_of(dataset, name)
            features = dataset.features_of(photos)
        captions = [best for [best] in model.caption_features(features)]
        found.setdefault("features", []).extend(features)
        found.setdefault("texts", []).extend(each.text for each in captions)
        return captions

    if data_dir:
        dataset = Dataset.open(Path(data_dir))
        photos = dataset.split(split)
        cider = CiderD.of_tokenized([photo.tokens for photo in photos])
        words = (" ".join(each.words).split() for each in caption(dataset, photos))
        found["cider"] = [cider.score(i, scored_tokens(each)) for i, each in enumerate(words)]
    if things_dir:
        dataset = Dataset.open(Path(things_dir))
        photos, names = things.labelled(dataset, Path(labels), split)
        texts = (each.text for each in caption(dataset, photos))
        found["things_named"] = list(map(things.names_it, texts, names))
    return {key: np.array(values) for key, values in found.items()}


def _accuracy(scored: dict[str, dict[str, np.ndarray]]) -> Table:
    table: Table = {}
    for name, ours in scored.items():
        full, figures = scored[_FULL], {}
        for score in sorted(ours.keys() - {"features", "texts"}):
            figures[score] = ours[score].mean()
            if name != _FULL:
                lost = full[score].astype(float) - ours[score]
                figures[f"{score}_lost"] = lost.mean()
                figures[f"{score}_lost_standard_error"] = lost.std() / len(lost) ** 0.5
        if name != _FULL:
            a, b = ours["features"], full["features"]
            cosines = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
            figures["same_captions"] = np.mean(ours["texts"] == full["texts"])
            figures["mean_cosine"], figures["least_cosine"] = cosines.mean(), cosines.min()
        for figure, value in figures.items():
            table.setdefault(figure, {})[name] = float(value)
    return table


def _print(table: Table) -> None:
    """In JSON, a repeated measurement is [median, least, greatest]."""
    if _JSON.value:
        print(json.dumps(table))
        return
    for figure, row in table.items():
        for index, (name, value) in enumerate(row.items()):
            shown = value if isinstance(value, timing.Spread) else f"{value:9.4g}"
            print(f"{'' if index else figure:36}{name:25}{shown}")


if __name__ == "__main__":
    command.run(main, takes_arguments=True)
