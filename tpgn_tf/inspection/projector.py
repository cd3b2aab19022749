"""Files for TensorBoard's embedding projector. Their paths are relative, so the folder can move."""

import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from tensorboard.plugins.projector import ProjectorConfig

from tpgn_tf.data.dataset import Dataset
from tpgn_tf.inspection import clusters, vectors
from tpgn_tf.inspection.vectors import Words
from tpgn_tf.io import files
from tpgn_tf.models.base import SentenceModel
from tpgn_tf.models.tpgn.model import TPGN
from tpgn_tf.text.tagger import TAGS

CONFIG_FILE = "projector_config.pbtxt"
_PHOTOS = 64
_SIGNAL = "projector/changed"


def add(
    logdir: Path, group: str, tensors: Mapping[str, np.ndarray], words: Words, cluster: np.ndarray
) -> None:
    """Puts tensors [words, width] at the top of the list, in place of any of the same group."""
    columns = {
        "word": words.word,
        "position": words.position,
        "part_of_speech": np.array(TAGS)[words.tag],
        "cluster": [f"cluster {label + 1}" for label in cluster],
        "caption": words.caption,
    }
    rows = [columns, *zip(*columns.values(), strict=True)]
    metadata = f"projector/{group}/metadata.tsv"
    files.write_text(logdir / metadata, "".join("\t".join(map(str, row)) + "\n" for row in rows))

    old = ProjectorConfig()
    if (logdir / CONFIG_FILE).exists():
        text_format.Parse((logdir / CONFIG_FILE).read_text("utf-8"), old)
    config = ProjectorConfig()
    for name, tensor in tensors.items():
        path = f"projector/{group}/{name}.tsv"
        with files.atomic_writer(logdir / path) as file:
            np.savetxt(file, tensor, "%.4g", "\t")
        config.embeddings.add(tensor_path=path, tensor_shape=tensor.shape, metadata_path=metadata)
    config.embeddings.extend(entry for entry in old.embeddings if entry.metadata_path != metadata)
    for place, entry in enumerate(config.embeddings, start=1):
        tsv = logdir / entry.tensor_path
        if entry.tensor_path.startswith("projector/") and tsv.is_file():
            # The projector opens on the name that sorts first, and caches each tensor by its name.
            stamp = f"{zlib.crc32(tsv.read_bytes()):08x}"
            entry.tensor_name = f"{place:03d} {tsv.parent.name}/{tsv.stem} {stamp}"
    files.write_text(logdir / CONFIG_FILE, text := text_format.MessageToString(config))
    _announce(logdir, zlib.crc32(text.encode()))


def _announce(logdir: Path, number: int) -> None:
    """A running projector reads its config again only when the latest checkpoint has a new name.

    An empty one does. Its number is a digest, since a count restarts if the folder is made again.
    """
    latest = tf.train.latest_checkpoint(str(logdir))
    if latest and f"{Path(latest).parent.name}/{Path(latest).name}".split("-")[0] != _SIGNAL:
        return  # The folder has checkpoints of someone else's, which the manager would delete.
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(), str(logdir), 1, None, _SIGNAL)
    manager.save(number)


def log_roles(dataset: Dataset, run_dir: Path, model: SentenceModel, epoch: int) -> None:
    """Logs a TPGN's u and f for the same validation captions after each epoch."""
    if not isinstance(model, TPGN) or model.spec.config.why_no_captions:
        return
    photos = dataset.split("val")[:_PHOTOS]
    words = Words.of([photo.tokens[0].split(" ") for photo in photos], range(len(photos)))
    unbinding, filler = vectors.unbound(model, dataset.features_of(photos), words)
    tensors = {"unbinding": unbinding, "filler": filler}
    add(run_dir, f"epoch_{epoch:03d}", tensors, words, clusters.k_means(unbinding, 10, 0))
