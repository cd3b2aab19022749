"""Logs u and f after every epoch, for the same words each time, to watch the roles form."""

from pathlib import Path

from tpgn_tf.data.dataset import Dataset
from tpgn_tf.inspection import clusters, projector, vectors
from tpgn_tf.inspection.words import Words
from tpgn_tf.models.base import SentenceModel
from tpgn_tf.models.tpgn.model import TPGN

_PHOTOS = 64


def log_roles(dataset: Dataset, run_dir: Path, model: SentenceModel, epoch: int) -> None:
    """Uses the first reference of the first validation photos. Only a TPGN has anything to log."""
    if not isinstance(model, TPGN) or model.spec.config.why_no_captions:
        return
    photos = dataset.split("val")[:_PHOTOS]
    words = Words.of([photo.tokens[0].split(" ") for photo in photos], range(len(photos)))
    unbinding, filler = vectors.unbound(model, dataset.features_of(photos), words)
    tensors = {"unbinding": unbinding, "filler": filler}
    projector.add(run_dir, f"epoch_{epoch:03d}", tensors, words, clusters.k_means(unbinding, 10, 0))
