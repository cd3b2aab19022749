"""Trains and scores the runs that have no record yet."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tpgn_tf import progress, runtime
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.errors import TpgnError
from tpgn_tf.evaluation import bootstrap, scoring
from tpgn_tf.evaluation.results import distinct_share, write_results
from tpgn_tf.experiments.reproduction import differences, records
from tpgn_tf.experiments.reproduction.plan import Plan, Run

# Runs `tpgn` with these arguments, and gives the validation scores that it prints.
Train = Callable[[list[str]], dict[str, float]]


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
        """Does what is left of the plan, or of the runs with these names."""
        while True:
            known = records.read(self._scores_file, self._inputs)
            runs = {run.name: run for run in self._plan.runs(known)}
            wanted = [run for name, run in runs.items() if name in only or not only]
            run = next((run for run in wanted if not run.is_done(known)), None)
            if run is None:
                break
            records.add(self._scores_file, self._inputs, run.name, self._record(run))
        if unknown := [name for name in only if name not in runs]:
            raise TpgnError(
                f"--only={unknown[0]}: no such run, or its model's trials are not over. "
                f"Choose from {', '.join(runs)}."
            )

    def _record(self, run: Run) -> dict[str, Any]:
        record: dict[str, Any] = {"command": run.command}
        if run.command:
            record["validation"] = self._trained(run)
        return record | self._tested(run) if run.tested else record

    def _trained(self, run: Run) -> dict[str, float]:
        arguments = run.command.split()
        if not (data_dir := self._text_dir if run.reads_text else self._dataset.folder):
            raise TpgnError(
                f"{run.name} needs --text_data_dir: the same data, prepared with --text."
            )
        arguments += [f"--data_dir={data_dir}", f"--run_dir={self._folder(run)}"]
        if self._glove and run.reads_glove:
            arguments.append(f"--glove={self._glove}")
        if run.parent:
            self._trained(run.parent)  # Its record may have come without its folder.
            arguments.append(f"--init_from={self._folder(run.parent)}")
        progress.say(f"{run.name}: tpgn {run.command}")
        return self._train(arguments)

    def _tested(self, run: Run) -> dict[str, Any]:
        runtime.start_tensorflow()
        from tpgn_tf.evaluation.model_scores import run_model

        photos = self._dataset.split("test")
        model = str(self._folder(run)) if run.command else run.model
        captions, likelihood = run_model(model, self._dataset, photos, {"decoder": run.decoder})
        if captions is None:
            return {"test": likelihood}
        write_results(self._runs_dir / f"{run.name}.json", photos, captions)
        scores = scoring.score(captions, [photo.captions for photo in photos])
        return {
            "test": scores.values | likelihood | {"distinct_share": distinct_share(captions)},
            "intervals": bootstrap.intervals(scores),
            "jackknife": differences.jackknife(scores),
        }

    def _folder(self, run: Run) -> Path:
        return self._runs_dir / run.model
