"""`tpgn_tf.evaluate`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tpgn_tf import runtime
from tpgn_tf.data.captions import reader
from tpgn_tf.data.captions.base import Reading, ReadingOptions
from tpgn_tf.data.dataset import SPLITS, Dataset
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.evaluation import bootstrap, scoring
from tpgn_tf.evaluation.results import Results, are_results, distinct_share, require_whole
from tpgn_tf.io import files, progress
from tpgn_tf.io.files import File
from tpgn_tf.saved_models import DEFAULT_MODEL
from tpgn_tf.settings import require_known
from tpgn_tf.text.tokenizer import tokenize
from tpgn_tf.writers import caption_files

_COLLAPSED = 0.05  # With a smaller share of distinct captions, the photo hardly matters.


def evaluate(
    model: File | Sequence[File] | None = None,
    data_dir: File | None = None,
    *,
    split: str | None = None,
    results: File | None = None,
    results_column: str = "",
    captions: File | Sequence[File] = (),
    against: File | None = None,
    write_results: File | None = None,
    overwrite: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Scores a model, or a results file, with BLEU, METEOR, ROUGE-L and CIDEr. It needs Java.

    Args:
      model: A run folder or a bundled model's name, or a list of them for an ensemble.
      data_dir: Prepared data, whose `split`, by default "test", has the photos and references.
      results: A file or folder of generated captions to score, in place of a model.
      results_column: Their column, where the contents leave it open.
      captions: The references for `results`, in place of `data_dir`.
      against: A second model, or further results, for a paired test on the same photos.
      write_results: Where to save the captions as COCO results.
      overwrite: Replace that file.
      options: How to decode, as for `caption`; and `photo_column`, `caption_column` and
        `encoding`, for `captions`, or for results that have what `captions` lacks.

    Returns:
      What `tpgn evaluate --json` prints.
    """
    require_known(options, DecodingOptions.fields() | ReadingOptions.fields())
    reading = ReadingOptions.pick(options)
    decoding = {k: v for k, v in options.items() if k in DecodingOptions.fields()}
    DecodingOptions(**{name: value for name, value in decoding.items() if value is not None})
    if split not in (None, *SPLITS):
        raise UsageError(f"`split` is {split!r}. It must be one of {', '.join(SPLITS)}.")
    if results and model:
        raise UsageError("Give `model` or `results`, not both.")
    if bool(captions) == bool(data_dir):
        raise UsageError("Give the references as either `data_dir` or, for results, `captions`.")
    sources = {"results": results, "against": against and are_results(Path(against)) and against}
    paths = {argument: Path(source) for argument, source in sources.items() if source}
    runs_model = not results or (against and "against" not in paths)
    if runs_model and not data_dir:
        raise UsageError("A model is scored on prepared data: give `data_dir`, not `captions`.")
    given = options | {"results_column": results_column, "overwrite": overwrite or None}
    for applies, names, lacking in [
        (runs_model, decoding, "a model"),
        (paths, ["results_column", *ReadingOptions.fields()], "a file of results"),
        (write_results, ["overwrite"], "`write_results`"),
    ]:
        for name in (name for name in names if not applies and given.get(name) not in (None, "")):
            raise UsageError(f"`{name}` has no effect without {lacking}. Leave it out.")
    if write_results:
        inputs = [
            results,
            against,
            *files.paths(captions),
            data_dir and Path(data_dir, "dataset.json"),
        ]
        files.require_writable(Path(write_results), "write_results", overwrite, inputs)

    dataset = Dataset.open(Path(data_dir)) if data_dir else None
    generated, photos = _read(paths, files.paths(captions), reading, results_column)
    if dataset:
        photos = dataset.split(split or "test")
    elif split and not (photos := [photo for photo in photos if photo.split == split]):
        raise UsageError(f"`captions` puts no photo in `split={split}`. Leave it out.")

    def captions_by(argument: str, source: Any) -> tuple[dict[int, str], dict[str, Any]]:
        """The captions by the index of their photo, and what only a model can report."""
        if argument in generated:
            said = generated[argument].of(photos)
            if not results_column:
                _refuse_references(said, photos, paths[argument])
            return said, {}
        assert dataset
        runtime.start_tensorflow()
        from tpgn_tf.evaluation.model_scores import run_model

        texts, report = run_model(source, dataset, photos, decoding)
        return dict(enumerate(texts or ())), report

    said, report = captions_by("results", model or DEFAULT_MODEL)
    if not said:
        if write_results or against:
            raise TpgnError(
                "This model captions no photos. Leave out `write_results` and `against`."
            )
        return report
    chosen, rival = [photos[index] for index in said], None
    rows = [{"image_id": photos[index].image_id, "caption": text} for index, text in said.items()]
    is_new = write_results and not Path(write_results).exists()
    if write_results and is_new:  # Even if they cannot be scored. An old file waits for success.
        caption_files.write_coco_results(Path(write_results), rows)
    if against:
        theirs, _ = captions_by("against", str(against))
        if missing := [photos[index].name for index in said if index not in theirs]:
            raise TpgnError(
                f"{against}: has no caption for {len(missing):,} of the photos, such as "
                f"{missing[0]}. A paired test needs both on the same photos."
            )
        rival = [theirs[index] for index in said]
    scores = _score(list(said.values()), rival, [photo.captions for photo in chosen])
    if write_results and not is_new:
        caption_files.write_coco_results(Path(write_results), rows)
    return scores | report


def _read(
    paths: dict[str, Path], captions: list[Path], options: ReadingOptions, results_column: str
) -> tuple[dict[str, Results], list[Any]]:
    """The files of results, and the references. An option goes to the files that it can be for."""
    own = ReadingOptions(
        caption_column=results_column, encoding="" if captions else options.encoding
    )
    generated = {argument: Results(path, own) for argument, path in paths.items()}
    if not generated:
        return {}, []
    reading = Reading(options, next(iter(generated.values())).matches)
    references = reader.read_tables(captions, reading)
    for columns in references:
        require_whole(columns.table)
    tables = [columns for each in generated.values() for columns in each.tables]
    reader.require_columns([*references, *tables], options)
    if results_column and not any(columns.find(results_column) for columns in tables):
        raise tables[0].column_error(f"has no column {results_column!r}", "results_column")
    if not any(columns.find(options.caption_column) for columns in references):
        if results_column and options.caption_column:
            raise UsageError("`caption_column` names no column of the references. Leave it out.")
        own = dataclasses.replace(own, caption_column=results_column or options.caption_column)
    if not (references and options.photo_column.isdecimal()):
        own = dataclasses.replace(own, photo_column=options.photo_column)
    for each in generated.values():
        each.options = own
    return generated, reader.without_blanks(reader.photos_in(references, reading))


def _refuse_references(said: dict[int, str], photos: list[Any], path: Path) -> None:
    """Results that are the references themselves would get a perfect score."""
    if all(tokenize(text) in map(tokenize, photos[i].captions) for i, text in said.items()):
        raise TpgnError(
            f"{path}: each of its captions is one of the references, so these are hardly a "
            "model's. Give the file of generated captions or, to score these, name their column "
            "with `results_column=NAME`."
        )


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
        "distinct_share": distinct_share(captions),
        "intervals": bootstrap.intervals(scores),
    }
    if rival is not None:
        compared = bootstrap.paired_test(scores, scoring.score(rival, references))
        report["against"] = {name: dataclasses.asdict(c) for name, c in compared.items()}
    return report
