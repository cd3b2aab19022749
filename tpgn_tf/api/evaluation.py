"""`tpgn_tf.evaluate`."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tpgn_tf import runtime
from tpgn_tf.data.captions.reader import read_captions
from tpgn_tf.data.captions.reading import Reading, ReadingOptions
from tpgn_tf.data.dataset import SPLITS, Dataset
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.evaluation import bootstrap, scoring
from tpgn_tf.evaluation import results as results_file
from tpgn_tf.io import files, outputs, progress
from tpgn_tf.saved_models import DEFAULT_MODEL
from tpgn_tf.settings import require_known

File = str | os.PathLike[str]

_COLLAPSED = 0.05  # With a smaller share of distinct captions, the photo hardly matters.


def evaluate(
    model: File | Sequence[File] | None = None,
    data_dir: File | None = None,
    *,
    split: str = "test",
    results: File | None = None,
    captions: File | Sequence[File] = (),
    against: File | None = None,
    write_results: File | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Scores a model, or a results file, with BLEU, METEOR, ROUGE-L and CIDEr. It needs Java.

    Args:
      model: A run folder or a bundled model's name, or a list of them for an ensemble.
      data_dir: Prepared data, whose `split` has the photos and the references.
      results: A file or folder of generated captions to score, in place of a model.
      captions: The references for `results`, in place of `data_dir`.
      against: A second model, or further results, for a paired test on the same photos.
      write_results: Where to save the captions as COCO results.
      options: How to decode, as for `caption`; and `photo_column`, `caption_column` and
        `encoding`, for `captions`.

    Returns:
      What `tpgn evaluate --json` prints.
    """
    require_known(options, DecodingOptions.fields() | ReadingOptions.fields())
    reading = Reading(ReadingOptions.pick(options))
    options = {name: value for name, value in options.items() if name in DecodingOptions.fields()}
    DecodingOptions(**{name: value for name, value in options.items() if value is not None})
    if split not in SPLITS:
        raise UsageError(f"`split` is {split!r}. It must be one of {', '.join(SPLITS)}.")
    if results and model:
        raise UsageError("Give `model` or `results`, not both.")
    if bool(captions) == bool(data_dir):
        raise UsageError("Give the references as either `data_dir` or, for results, `captions`.")
    if write_results:
        inputs = [results, against, *files.paths(captions)]
        outputs.require_replaceable(Path(write_results), "write_results", outputs.RESULTS, inputs)
    dataset = Dataset.open(Path(data_dir)) if data_dir else None
    given = results_file.Results(Path(results)) if results else None
    reading = dataclasses.replace(reading, matches=given.matches) if given else reading
    photos: list[Any] = (
        dataset.split(split) if dataset else read_captions(files.paths(captions), reading)
    )

    def captions_by(source: Any, is_results: bool) -> tuple[dict[int, str], dict[str, Any]]:
        """The captions by the index of their photo, and what only a model can report."""
        if is_results:
            return results_file.Results(Path(source)).of(photos), {}
        if dataset is None:
            raise UsageError("A model is scored on prepared data: give `data_dir`, not `captions`.")
        runtime.start_tensorflow()
        from tpgn_tf.evaluation.model_scores import run_model

        said, report = run_model(source, dataset, photos, options)
        return dict(enumerate(said or ())), report

    said, report = (given.of(photos), {}) if given else captions_by(model or DEFAULT_MODEL, False)
    if not said:
        if write_results or against:
            raise TpgnError(
                "This model captions no photos. Leave out `write_results` and `against`."
            )
        return report
    chosen, rival = [photos[index] for index in said], None
    is_new = write_results and not Path(write_results).exists()
    if write_results and is_new:  # Even if they cannot be scored. An old file waits for success.
        results_file.write_results(Path(write_results), chosen, list(said.values()))
    if against:
        theirs, _ = captions_by(str(against), results_file.are_results(Path(against)))
        if missing := [photos[index].name for index in said if index not in theirs]:
            raise TpgnError(
                f"{against}: has no caption for {len(missing):,} of the photos, such as "
                f"{missing[0]}. A paired test needs both on the same photos."
            )
        rival = [theirs[index] for index in said]
    scores = _score(list(said.values()), rival, [photo.captions for photo in chosen])
    if write_results and not is_new:
        results_file.write_results(Path(write_results), chosen, list(said.values()))
    return scores | report


def _score(
    captions: list[str], rival: list[str] | None, references: list[list[str]]
) -> dict[str, Any]:
    scores, distinct = scoring.score(captions, references), len(set(captions))
    if len(captions) > 1 and distinct <= max(1, _COLLAPSED * len(captions)):
        progress.warn(
            f"only {distinct} distinct caption(s) for {len(captions):,} photos. The model is "
            "ignoring the photo: train it for longer, and check its features."
        )
    report = {
        **scores.values,
        "photos": len(captions),
        "distinct_share": results_file.distinct_share(captions),
        "intervals": bootstrap.intervals(scores),
    }
    if rival is not None:
        compared = bootstrap.paired_test(scores, scoring.score(rival, references))
        report["against"] = {name: dataclasses.asdict(c) for name, c in compared.items()}
    return report
