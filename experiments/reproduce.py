"""Trains and scores every run of the results page, and rewrites that page's tables.

    tpgn reproduce --data_dir=DIR --runs_dir=DIR --scores=FILE [--plan=coco] [--only=TABLE]

It first prints the runs that it will do, and about how long they take.
Runs that are in the scores file are passed over, and one that was cut short resumes. Without
--data_dir it only writes the tables. The data is the plan's, prepared with --trees.
"""

import json
import subprocess
import sys
from pathlib import Path

from tpgn_tf import TpgnError
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.experiments import command, flags
from tpgn_tf.experiments.reproduction import coco, flickr8k, records, tables
from tpgn_tf.experiments.reproduction.plan import Plan
from tpgn_tf.experiments.reproduction.runner import Runner
from tpgn_tf.io import files

_PLANS: dict[str, Plan] = {"flickr8k": flickr8k, "coco": coco}
_PLAN = flags.DEFINE_enum("plan", "flickr8k", list(_PLANS), "Which data set's runs and tables.")
_DATA_DIR = flags.data_dir()
_TEXT_DATA_DIR = flags.DEFINE_string("text_data_dir", None, "coco: the same, prepared with --text.")
_RUNS_DIR = flags.DEFINE_string("runs_dir", "runs/reproduction", "Holds a folder for each run.")
_SCORES = flags.DEFINE_string("scores", "", "The JSON file of each run's scores.")
_GLOVE = flags.glove()
_ONLY = flags.DEFINE_list(
    "only", [], "The names of the tables or runs to do. Several processes can share work this way."
)
_PAGE = flags.DEFINE_multi_string(
    "page", [], "A page whose tables to rewrite. May be repeated. By default, tables are printed."
)


def main(_: list[str]) -> None:
    command.need(_SCORES)
    scores, pages = Path(_SCORES.value), files.paths(list(filter(None, _PAGE.value)))
    plan, text_dir = _PLANS[_PLAN.value], flags.optional_path(_TEXT_DATA_DIR)
    for page in pages:
        _read(page)  # A wrong page is refused before hours of training.
    if _DATA_DIR.value:
        dataset, glove = Dataset.open(Path(_DATA_DIR.value)), flags.optional_path(_GLOVE)
        runner = Runner(plan, dataset, Path(_RUNS_DIR.value), scores, glove, _train, text_dir)
        runner.finish(_ONLY.value)
    elif not scores.exists():
        raise TpgnError(f"{scores}: no such file. Check the path, or give --data_dir to make it.")
    for page in pages:
        files.write_text(page, tables.fill(_read(page), plan, records.read(scores)))
    if not pages:
        made = tables.of_plan(plan, records.read(scores))
        print("\n\n".join([made[name] for name in _ONLY.value if name in made] or made.values()))


def _read(page: Path) -> str:
    """No encoding is guessed, because a wrong guess would be written back."""
    try:
        text = page.read_text("utf-8")
    except UnicodeDecodeError as error:
        raise TpgnError(f"{page}: not UTF-8 at byte {error.start}. Save it as UTF-8.") from None
    if "<!-- table: " not in text:
        raise TpgnError(f"{page}: marks no table. Give docs/results.md, or a copy of it.")
    return text


def _train(arguments: list[str]) -> dict[str, float]:
    """In a process of its own, so that a run is exactly what its command would give."""
    program = [sys.executable, "-m", f"tpgn_tf.experiments.{arguments[0]}", *arguments[1:]]
    result = subprocess.run(program, stdout=subprocess.PIPE, check=False)
    if result.returncode:
        raise TpgnError("That run did not finish. Fix what it says, and start again to resume.")
    return json.loads(result.stdout)


if __name__ == "__main__":
    command.run(main)
