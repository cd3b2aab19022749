"""Measures how often people, bots and captioners pass on a pool, and how soon a bot learns it.

    tpgn captcha_audit --pool_dir=pool --model=runs/cnn_lstm --data_dir=data/flickr8k

The attack by keywords from similar photos takes its captioned photos from --data_dir, or with only
a --model, from the rest of the pool.
"""

import dataclasses
import functools
import json
from pathlib import Path

from tpgn_tf.captcha.audit import attacks, learning_bot, report
from tpgn_tf.captcha.audit.audit import Audit
from tpgn_tf.captcha.grading.attempts import AttemptRule
from tpgn_tf.captcha.grading.grader import Grading
from tpgn_tf.captcha.grading.meteor_grader import SentenceMeteor
from tpgn_tf.captcha.grading.rank_grader import RankGrader
from tpgn_tf.captcha.pool import attackers, selection
from tpgn_tf.captcha.pool.attackers import Attacker
from tpgn_tf.captcha.pool.pool import Pool
from tpgn_tf.captcha.server.limits import Limits
from tpgn_tf.experiments import command, flags
from tpgn_tf.io import files, progress

_POOL_DIR = flags.DEFINE_string("pool_dir", "", "The pool to audit.")
_MODELS = flags.models("to try")
_RESULTS = flags.DEFINE_multi_string(
    "results", [], "The COCO results file of a captioner to try. May be repeated."
)
_TAGS = flags.DEFINE_integer(
    "tags",
    None,
    "Also try this many of a model's best tags as an answer. "
    f"(default: {attackers.TAGS}, for the models that have tags)",
    lower_bound=0,
    upper_bound=50,
)
_DATA_DIR = flags.data_dir()
_BACKBONE_PATH = flags.backbone_path()
_SETTINGS = flags.settings(Grading, AttemptRule, Limits)
_SEED = flags.seed()
_JSON = flags.json_output("one JSON object in place of the table")
_PLOT = flags.DEFINE_string(
    "plot", None, "Where to draw the rates, as .png, .svg or .pdf. (default: POOL_DIR/audit.png)"
)
_OVERWRITE = flags.overwrite("the file of --plot")


def main(_: list[str]) -> None:
    command.need(_POOL_DIR)
    given = flags.given(_SETTINGS)
    grading, rule, limits = Grading.pick(given), AttemptRule.pick(given), Limits.pick(given)
    ranks = grading.grader == "rank"
    if not ranks:
        flags.refuse(Limits.fields(), "is for the learning bot, which needs --grader=rank")
    if not _MODELS.value:
        flags.refuse(["tags", "backbone_path"], "needs --model")
    pool = Pool.open(Path(_POOL_DIR.value))
    selection.check_size(pool, len(pool.shown))
    plot = _plot_path(pool)
    captioners, similar = _attackers(pool)

    with SentenceMeteor() as meteor:
        audit = Audit(pool, functools.partial(grading.build, meteor, pool), rule)
        rows = [*audit.people(_SEED.value), *audit.blind()]
        rows += [row for captioner in captioners for row in audit.attacker(captioner)]
        if similar:
            rows += audit.attacker(similar, "similar")
    learning = _learning_bot(pool, rule, limits) if ranks else {}

    threshold = f"top {100 * pool.top_share:g}%" if ranks else f"above {grading.gamma2:g}"
    title = (
        f"{len(pool.shown):,} of {len(pool.photos):,} photos shown; "
        f"{grading.grader} grader, {threshold}; "
        f"an attempt needs {rule.passes_needed} of {rule.photos_per_attempt}"
    )
    if _JSON.value:
        content = {
            "revision": pool.revision,
            "photos": len(pool.photos),
            "shown": len(pool.shown),
            "grader": grading.grader,
            "threshold": pool.top_share if ranks else grading.gamma2,
            **dataclasses.asdict(rule),
            "rows": rows,
            "learning_bot": learning,
        }
        print(json.dumps(content, default=dataclasses.asdict))
    else:
        print(f"{title}. In brackets, 95% intervals.\n\n{report.table(rows)}\n")
        untried = "The learning bot is tried against the rank grader only."
        print(report.learning_table(learning) if learning else untried)
    report.plot(rows, title, plot)
    progress.say(f"Wrote {plot}")


def _plot_path(pool: Pool) -> Path:
    """The plot in the pool's own folder follows the pool, so an earlier one is drawn over."""
    path = flags.optional_path(_PLOT) or pool.folder / "audit.png"
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise flags.Error("--plot must end in .png, .svg or .pdf")
    ours = not _PLOT.value and report.is_plot(path)
    files.require_writable(path, "plot", _OVERWRITE.value or ours)
    return path


def _attackers(pool: Pool) -> tuple[list[Attacker], Attacker | None]:
    """The captioners, those that chose the pool first, and the attack by similar photos."""
    given = attackers.from_results(pool, list(map(Path, _RESULTS.value)))
    models = attackers.load_models(_MODELS.value, flags.optional_path(_BACKBONE_PATH))
    given += attackers.from_models(pool, pool.shown, models, _TAGS.value)
    pipelines = [model.pipeline for model in models]
    if _DATA_DIR.value:
        similar = attacks.similar_in_dataset(pool, Path(_DATA_DIR.value), pipelines)
    elif models:
        similar = attacks.similar_in_pool(pool, pipelines[0])
    else:
        similar = None
        progress.warn("the attack by similar photos was not tried. It needs --data_dir or --model.")
    names = {attacker.name for attacker in given}
    return [each for each in attackers.from_pool(pool) if each.name not in names] + given, similar


def _learning_bot(
    pool: Pool, rule: AttemptRule, limits: Limits
) -> dict[str, list[learning_bot.Milestone]]:
    grader = RankGrader(pool.references, pool.shown, pool.top_share)
    _, passes = learning_bot.covering_guesses(pool, grader)
    return {
        name: learning_bot.simulate(passes, rule, limits, many, _SEED.value)
        for name, many in [("One address", False), ("Many addresses", True)]
    }


if __name__ == "__main__":
    command.run(main)
