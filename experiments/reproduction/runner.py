"""Trains and scores the runs that have no record yet."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from tpgn_tf import runtime
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.errors import TpgnError
from tpgn_tf.evaluation import bootstrap, scoring
from tpgn_tf.evaluation.cider import CiderD, scored_tokens
from tpgn_tf.evaluation.results import distinct_share, write_results
from tpgn_tf.experiments.reproduction import differences, records
from tpgn_tf.experiments.reproduction.plan import Plan, Records, Run, every_run, is_wanted
from tpgn_tf.io import progress
from tpgn_tf.text.tokenizer import tokenize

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

    def finish(self, only: Sequence[str] = ()) -> None:
        """Does what is left of the plan, or of the runs and tables with these names."""
        self._announce(only)
        while True:
            known = records.read(self._scores_file, self._inputs)
            if not (left := self._left(self._plan.runs(known), known, only)):
                break
            records.add(self._scores_file, self._inputs, left[0].name, self._record(left[0]))
        if waiting := self._left(every_run(self._plan, known), known, only):
            raise TpgnError(f"{waiting[0].name} waits for its model's trials. Do those first.")

    def _left(self, runs: Iterable[Run], known: Records, only: Sequence[str]) -> list[Run]:
        return [run for run in runs if is_wanted(run, self._plan, only) and not run.is_done(known)]

    def _announce(self, only: Sequence[str]) -> None:
        known = records.read(self._scores_file, self._inputs)
        runs = every_run(self._plan, known)
        names = [run.name for run in runs]
        if unknown := [name for name in only if name not in [*names, *self._plan.TABLES]]:
            raise TpgnError(
                f"--only={unknown[0]}: no such run or table in this --plan. Its tables are "
                f"{', '.join(self._plan.TABLES)}. Its runs are {', '.join(names)}."
            )
        left = self._left(runs, known, only)
        if not self._text_dir and (needy := [run.name for run in left if run.reads_text]):
            raise TpgnError(f"{needy[0]} needs --text_data_dir: the data, prepared with --text.")
        total = sum(run.minutes for run in left)
        progress.say(f"Runs to do: {len(left)}, in about {total:g} min on one core.")
        for run in left:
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

        if run.study == "roles":
            if run.baseline:
                self._trained(run.baseline)
            baseline = self._model(run.baseline) if run.baseline else None
            logdir = self._runs_dir / run.name
            return study.inspect(self._model(run), baseline, self._dataset, "test", logdir, seed=0)
        photos, found = self._dataset.split("val"), {}
        cider = CiderD.of_tokenized([photo.tokens for photo in photos])
        for options in _DECODERS:
            captions = run_model(self._model(run), self._dataset, photos, options)[0] or ()
            each = [cider.score(i, scored_tokens(tokenize(c))) for i, c in enumerate(captions)]
            found[" ".join(f"--{k}={v}" for k, v in options.items())] = sum(each) / len(each)
        return found

    def _tested(self, run: Run) -> dict[str, Any]:
        runtime.start_tensorflow()
        from tpgn_tf.evaluation.model_scores import run_model

        photos = self._dataset.split("test")
        options: dict[str, object] = {"decoder": run.decoder}
        captions, likelihood = run_model(self._model(run), self._dataset, photos, options)
        if captions is None:
            return {"test": likelihood}
        write_results(self._runs_dir / f"{run.name}.json", photos, captions)
        scores = scoring.score(captions, [photo.captions for photo in photos])
        return {
            "test": scores.values | likelihood | {"distinct_share": distinct_share(captions)},
            "intervals": bootstrap.intervals(scores),
            "jackknife": differences.jackknife(scores),
        }

    def _model(self, run: Run) -> str:
        return str(self._runs_dir / run.model) if run.command else run.model
