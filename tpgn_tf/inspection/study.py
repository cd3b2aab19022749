"""All that `tpgn inspect` does, in order."""

from pathlib import Path

import numpy as np

from tpgn_tf.data.dataset import Dataset, Photo
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.evaluation.cider import CiderD
from tpgn_tf.evaluation.model_scores import features_for
from tpgn_tf.inspection import clusters, interventions, probes, projector, report, steering, vectors
from tpgn_tf.inspection.findings import Table
from tpgn_tf.inspection.vectors import Words
from tpgn_tf.io import files, progress
from tpgn_tf.io.formats import Format
from tpgn_tf.models import storage
from tpgn_tf.models.role_captioner import RoleCaptioner
from tpgn_tf.models.tpgn.model import TPGN
from tpgn_tf.models.word_captioner import WordCaptioner
from tpgn_tf.saved_models import name_of

FORMAT = Format("tpgn-tf probes", 1)
SCORES_FILE = "probes.json"


def intervene(name: str, dataset: Dataset, split: str, seed: int) -> dict[str, Table]:
    """The "Interventions" and "Patterns" of a TPGN or a CNN-LSTM. Nothing is written."""
    model, photos = storage.load_captioner(name), _photos(dataset, split)
    if not isinstance(model, RoleCaptioner):
        raise TpgnError(f"{name}: has no unbinding vectors. Give a TPGN or a cnn_lstm as `model`.")
    return _intervene(model, features_for(model, name, dataset, photos), dataset, photos, seed)


def inspect(
    name: str,
    baseline_name: str | None,
    dataset: Dataset,
    split: str,
    logdir: Path,
    seed: int,
    overwrite: bool = False,
) -> dict[str, Table]:
    """The same with the probes, for a TPGN. It writes the report and the projector's files."""
    present = [file for file in (*report.FILES, SCORES_FILE) if (logdir / file).exists()]
    if present and not overwrite:
        raise UsageError(f"{logdir}: has a {present[0]}. Give another `logdir`, or `overwrite`.")
    model, photos = storage.load_captioner(name), _photos(dataset, split)
    if not isinstance(model, TPGN):
        raise TpgnError(f"{name}: has no unbinding vectors to draw. Give a TPGN as `model`.")
    features = features_for(model, name, dataset, photos)
    baseline = storage.load_captioner(baseline_name) if baseline_name else None
    if baseline is not None:
        if not isinstance(baseline, WordCaptioner):
            raise TpgnError(f"{baseline_name}: generates trees. Give a cnn_lstm as `baseline`.")
        theirs = features_for(baseline, str(baseline_name), dataset, photos)

    with files.lock_folder(logdir):
        causal = _intervene(model, features, dataset, photos, seed)
        captions = Decoder(model).best(features)
        generated = Words.of([caption.words for caption in captions], range(len(photos)))
        human = Words.of(
            [tokens.split(" ") for photo in photos for tokens in photo.tokens],
            [index for index, photo in enumerate(photos) for _ in photo.tokens],
        )
        untrained, scores = vectors.untrained_copy(model, seed), {}
        for kind, words in [("Generated captions", generated), ("Human captions", human)]:
            progress.say(f"Probing {kind.lower()}.")
            sources = dict(
                zip(["TPGN u", "TPGN f"], vectors.unbound(model, features, words), strict=True)
            )
            sources["Untrained TPGN u"] = vectors.unbound(untrained, features, words)[0]
            if baseline is not None:
                sources[f"{baseline.name} hidden state"] = vectors.hidden(baseline, theirs, words)
            scores[kind] = probes.study(words, sources, seed)

        unbinding, filler = vectors.unbound(model, features, generated)
        labels = {k: clusters.k_means(unbinding, k, seed) for k in report.CLUSTER_COUNTS}
        tensors = {"unbinding": unbinding, "filler": filler}
        projector.add(logdir, split, tensors, generated, labels[max(labels)])
        label = name_of(name)
        about = {"model": label, "split": split, "photos": len(photos), "seed": seed}
        FORMAT.write(logdir / SCORES_FILE, about | scores | causal, indent=2)
        title = f"Roles in {label}, {split} split"
        report.write(logdir, title, photos, generated, unbinding, labels, scores, causal)
    return scores | causal


def _photos(dataset: Dataset, split: str) -> list[Photo]:
    if len(photos := dataset.split(split)) < 2:
        raise TpgnError(f"{dataset.folder}: a study needs two {split} photos. Try `split=train`.")
    return photos


def _intervene(
    model: RoleCaptioner, features: np.ndarray, dataset: Dataset, photos: list[Photo], seed: int
) -> dict[str, Table]:
    model.require_emit("tpgn inspect")
    progress.say(f"Editing u in the captions of {len(photos):,} photos.")
    cider = CiderD.of_tokenized([photo.tokens for photo in photos])
    results = {"Interventions": interventions.study(model, features, cider, seed)}
    validation = [photo for photo in dataset.photos if photo.split == "val"] or photos
    captions = (tokens for photo in validation for tokens in photo.tokens)
    if patterns := steering.commonest_patterns(captions, model.spec.config.max_length):
        progress.say(f"Asking for {len(patterns)} patterns.")
        results["Patterns"] = steering.study(model, features, cider, patterns, seed)
    return results
