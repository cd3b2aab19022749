"""Trains and scores the runs that have no record yet."""

from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from tpgn_tf import runtime
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.errors import TpgnError
from tpgn_tf.evaluation import bootstrap, scoring
from tpgn_tf.evaluation.cider import CiderD
from tpgn_tf.evaluation.results import distinct_share
from tpgn_tf.experiments.reproduction import differences, records
from tpgn_tf.experiments.reproduction.plan import (
    PLAIN,
    Plan,
    Run,
    every_run,
    is_wanted,
    require_known,
)
from tpgn_tf.io import progress
from tpgn_tf.text.tokenizer import tokenize
from tpgn_tf.writers.caption_files import write_coco_results

# Runs `tpgn` with these arguments, and gives the validation scores that it prints.
Train = Callable[[list[str]], dict[str, float]]

_DECODERS: list[dict[str, object]] = [
    {"decoder": "top5_grammar"},
    {"beam_size": 1},
    {"beam_size": 5, "length_penalty": 0},
    {"beam_size": 5, "length_penalty": 1},
]


class Runner:
    """Keeps each run's folder and test captions in `runs_dir`, and its record in `scores_file`."""

    def __init__(
        self,
        plan: Plan,
        dataset: Dataset,
        runs_dir: Path,
        scores_file: Path,
        glove: Path | None,
        train: Train,
        text_dir: Path | None = None,
    ) -> None:
        self._plan, self._text_dir = plan, text_dir
        self._dataset, self._runs_dir, self._scores_file = dataset, runs_dir, scores_file
        self._glove, self._train = glove, train
        self._inputs = (
            f"{len(dataset.photos):,} photos, {len(dataset.vocabulary.words):,} words, "
            f"{dataset.backbone.name} features and {glove.name if glove else 'fitted GloVe'}"
        )

    def finish(self, only: Sequence[str] = (), overwrite: bool = False) -> None:
        """Does what is left of the plan, or of the runs and tables with these names.

        Args:
          overwrite: Score those that have a record again. A finished run is not trained again.
        """
        known = records.read(self._scores_file, self._inputs)
        stale = set(known) if overwrite else set()

        def left(runs: Iterable[Run]) -> list[Run]:
            wanted = (run for run in runs if is_wanted(run, self._plan, only))
            return [run for run in wanted if run.name in stale or not run.is_done(known)]

        require_known(self._plan, known, only)
        self._announce(left(every_run(self._plan, known)), known.keys() - stale)
        while ready := left(self._plan.runs(known)):
            records.add(self._scores_file, self._inputs, ready[0].name, self._record(ready[0]))
            stale.discard(ready[0].name)
            known = records.read(self._scores_file, self._inputs)
        if waiting := left(every_run(self._plan, known)):
            raise TpgnError(f"{waiting[0].name} waits for its model's trials. Do those first.")

    def _announce(self, runs: Sequence[Run], kept: Collection[str]) -> None:
        for run in runs:
            if run.reads_text and not self._text_dir:
                raise TpgnError(
                    f"{run.name} needs --text_data_dir: the data, prepared with --text."
                )
            if run.name in kept:
                raise TpgnError(
                    f"{self._scores_file}: has a {run.name} that another command trained. Give "
                    "another --scores file, or --overwrite."
                )
        total = sum(run.minutes for run in runs)
        progress.say(f"Runs to do: {len(runs)}, in about {total:g} min on one core.")
        for run in runs:
            progress.say(f"  {run.name:28}{run.minutes:3g} min")

    def _record(self, run: Run) -> dict[str, Any]:
        record: dict[str, Any] = {"command": ""}
        if run.command:
            # Its paths are named as in the manual, so that the file says nothing of this machine.
            names = f"data/{self._data_dir(run).name}", "runs", self._glove and self._glove.name
            record = {"command": " ".join(run.arguments(*names)), "validation": self._trained(run)}
        if run.study:
            return record | {run.study: self._studied(run)}
        return record | self._tested(run) if run.tested else record

    def _data_dir(self, run: Run) -> Path:
        return self._text_dir if run.reads_text and self._text_dir else self._dataset.folder

    def _trained(self, run: Run) -> dict[str, float]:
        if run.parent:
            self._trained(run.parent)  # Its record may have come without its folder.
        progress.say(f"{run.name}: tpgn {run.command}")
        return self._train(run.arguments(self._data_dir(run), self._runs_dir, self._glove))

    def _studied(self, run: Run) -> dict[str, Any]:
        runtime.start_tensorflow()
        from tpgn_tf.evaluation.model_scores import run_model
        from tpgn_tf.inspection import study

        model, dataset = self._model(run), self._dataset
        if run.study == "interventions":
            return study.intervene(model, dataset, "test", seed=0)
        if run.study == "roles":
            return study.inspect(model, None, dataset, "test", self._runs_dir / run.name, 0, True)
        photos, found = dataset.split("val"), {}
        cider = CiderD.of_tokenized([photo.tokens for photo in photos])
        for options in _DECODERS:
            captions = run_model(model, dataset, photos, options | PLAIN)[0] or ()
            each = cider.scores(map(tokenize, captions))
            found[" ".join(f"--{k}={v}" for k, v in options.items())] = sum(each) / len(each)
        return found

    def _tested(self, run: Run) -> dict[str, Any]:
        runtime.start_tensorflow()
        from tpgn_tf.evaluation.model_scores import run_model

        photos = self._dataset.split("test")
        captions, likelihood = run_model(self._model(run), self._dataset, photos, {**run.options})
        if captions is None:
            return {"test": likelihood}
        rows = [
            {"image_id": p.image_id, "caption": c} for p, c in zip(photos, captions, strict=True)
        ]
        write_coco_results(self._runs_dir / f"{run.name}.json", rows)
        scores = scoring.score(captions, [photo.captions for photo in photos])
        return {
            "test": scores.values | likelihood | {"distinct_share": distinct_share(captions)},
            "intervals": bootstrap.intervals(scores),
            "jackknife": differences.jackknife(scores),
        }

    def _model(self, run: Run) -> str:
        return str(self._runs_dir / run.model) if run.command else run.model
