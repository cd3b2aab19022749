"""Trains and scores every run behind the manual's results, and rewrites their tables.

    tpgn reproduce --data_dir=DIR --runs_dir=DIR --scores=FILE [--plan=coco] [--only=TABLE]

It first prints the runs that it will do, and about how long they take.
Runs that are in the scores file are passed over, and one that was cut short resumes. Without
--data_dir it only writes the tables. flickr8k and coco need data prepared with --trees.
"""

from pathlib import Path

from tpgn_tf import TpgnError
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.experiments import command, flags
from tpgn_tf.experiments.reproduction import coco, flickr8k, records, roles, tables
from tpgn_tf.experiments.reproduction.plan import Plan, every_run
from tpgn_tf.experiments.reproduction.runner import Runner
from tpgn_tf.io import files

_PLANS: dict[str, Plan] = {"flickr8k": flickr8k, "coco": coco, "roles": roles}
_PLAN = flags.DEFINE_enum("plan", "flickr8k", list(_PLANS), "Which runs and tables.")
_DATA_DIR = flags.data_dir()
_TEXT_DATA_DIR = flags.DEFINE_string("text_data_dir", None, "coco: the same, prepared with --text.")
_RUNS_DIR = flags.DEFINE_string("runs_dir", "runs/reproduction", "Holds a folder for each run.")
_SCORES = flags.DEFINE_string("scores", "", "The JSON file of each run's scores.")
_GLOVE = flags.glove()
_ONLY = flags.DEFINE_list(
    "only",
    [],
    "The tables or runs to do. A run's name may have a * or lack its seed. Processes that are "
    "given different runs can share the work.",
)
_OVERWRITE = flags.overwrite("the scores that these runs already have")
_PAGE = flags.DEFINE_multi_string(
    "page", [], "A page whose tables to rewrite. May be repeated. By default, tables are printed."
)


def main(_: list[str]) -> None:
    command.need(_SCORES)
    scores, pages = Path(_SCORES.value), files.paths(list(filter(None, _PAGE.value)))
    plan, runs_dir = _PLANS[_PLAN.value], Path(_RUNS_DIR.value)
    text_dir = flags.optional_path(_TEXT_DATA_DIR)
    _refuse_unused_flags(plan)
    for page in pages:
        _read(page, plan)  # A wrong page is refused before hours of training.
    if _DATA_DIR.value:
        dataset, glove = Dataset.open(Path(_DATA_DIR.value)), flags.optional_path(_GLOVE)
        runner = Runner(plan, dataset, runs_dir, scores, glove, command.run_training, text_dir)
        runner.finish(_ONLY.value, _OVERWRITE.value)
    elif not scores.exists():
        raise TpgnError(f"{scores}: no such file. Check the path, or give --data_dir to make it.")
    for page in pages:
        files.write_text(page, tables.fill(_read(page, plan), plan, records.read(scores)))
    if not pages:
        made = tables.of_plan(plan, records.read(scores))
        print("\n\n".join([made[name] for name in _ONLY.value if name in made] or made.values()))


def _refuse_unused_flags(plan: Plan) -> None:
    if _TEXT_DATA_DIR.value and not any(run.reads_text for run in every_run(plan, {})):
        raise flags.Error(f"--plan={_PLAN.value} has no use for --text_data_dir")
    if _DATA_DIR.value:
        return
    for_runs = ["text_data_dir", "runs_dir", "glove", "overwrite"]
    flags.refuse(for_runs, "is for doing runs. Give --data_dir too")
    if _ONLY.value and (_PAGE.value or not set(_ONLY.value) <= set(plan.TABLES)):
        raise flags.Error(
            "Without --data_dir, --only picks the tables to print, and goes with no --page. They "
            f"are {', '.join(plan.TABLES)}"
        )


def _read(page: Path, plan: Plan) -> str:
    """No encoding is guessed, because a wrong guess would be written back."""
    try:
        text = page.read_text("utf-8")
    except UnicodeDecodeError as error:
        raise TpgnError(f"{page}: not UTF-8 at byte {error.start}. Save it as UTF-8.") from None
    if not any(f"<!-- table: {name} -->" in text for name in plan.TABLES):
        raise TpgnError(
            f"{page}: marks no table of this --plan. Give its page of docs/, or a copy."
        )
    return text


if __name__ == "__main__":
    command.run(main)
