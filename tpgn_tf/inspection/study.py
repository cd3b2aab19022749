"""All that `tpgn inspect` does, in order."""

import dataclasses
from pathlib import Path
from typing import Any

from tpgn_tf.data.dataset import Dataset
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.errors import TpgnError
from tpgn_tf.evaluation.model_scores import features_for
from tpgn_tf.inspection import clusters, interventions, probes, projector, report, vectors
from tpgn_tf.inspection.words import Words
from tpgn_tf.io import files, progress
from tpgn_tf.io.formats import Format
from tpgn_tf.models import storage
from tpgn_tf.models.tpgn.model import TPGN
from tpgn_tf.models.word_captioner import WordCaptioner
from tpgn_tf.saved_models import name_of

FORMAT = Format("tpgn-tf probes", 1)


def inspect(
    name: str, baseline_name: str | None, dataset: Dataset, split: str, logdir: Path, seed: int
) -> dict[str, Any]:
    """Writes the projector's files, the report and `probes.json`, and returns the scores."""
    model, photos = storage.load_captioner(name), dataset.split(split)
    if not isinstance(model, TPGN):
        raise TpgnError(f"{name}: has no unbinding vectors. Give a TPGN as `model`.")
    features = features_for(model, name, dataset, photos)
    baseline = storage.load_captioner(baseline_name) if baseline_name else None
    if baseline is not None:
        if not isinstance(baseline, WordCaptioner):
            raise TpgnError(f"{baseline_name}: generates trees. Give a cnn_lstm as `baseline`.")
        theirs = features_for(baseline, str(baseline_name), dataset, photos)
    if len(photos) < 2:
        raise TpgnError(f"{dataset.folder}: the probes need two {split} photos. Try `split=train`.")

    with files.lock_folder(logdir):
        progress.say(f"Captioning {len(photos):,} photos.")
        captions = Decoder(model).best(features)
        generated = Words.of([caption.words for caption in captions], range(len(photos)))
        human = Words.of(
            [tokens.split(" ") for photo in photos for tokens in photo.tokens],
            [index for index, photo in enumerate(photos) for _ in photo.tokens],
        )
        unbinding, filler = vectors.unbound(model, features, generated)
        labels = {k: clusters.k_means(unbinding, k, seed) for k in (2, 10)}
        tensors = {"unbinding": unbinding, "filler": filler}
        projector.add(logdir, split, tensors, generated, labels[10])

        twin, scores = vectors.untrained_twin(model, seed), {}
        for kind, words in [("Generated captions", generated), ("Human captions", human)]:
            progress.say(f"Probing {kind.lower()}.")
            sources = dict(
                zip(["TPGN u", "TPGN f"], vectors.unbound(model, features, words), strict=True)
            )
            sources["Untrained TPGN u"] = vectors.unbound(twin, features, words)[0]
            if baseline is not None:
                sources[f"{baseline.name} hidden state"] = vectors.hidden(baseline, theirs, words)
            scores[kind] = _as_json(probes.study(words, sources, seed))
        progress.say("Editing u.")
        edits = _as_json(interventions.study(model, features, [p.tokens for p in photos], seed))
        results = scores | {"Interventions": edits}
        about = {
            "model": name_of(name),
            "split": split,
            "photos": len(photos),
            "seed": seed,
        }
        FORMAT.write(logdir / "probes.json", about | results, indent=2)
        title = f"Roles in {name_of(name)}, {split} split"
        report.write(logdir, title, photos, generated, unbinding, labels, scores, edits)
    return results


def _as_json(table: dict[str, dict[str, probes.Estimate]]) -> dict[str, Any]:
    return {
        name: {column: dataclasses.asdict(cell) for column, cell in row.items()}
        for name, row in table.items()
    }
