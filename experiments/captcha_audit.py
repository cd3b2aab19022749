"""Measures how often people, bots and captioners pass on a pool, and how soon a bot learns it.

    tpgn captcha_audit --pool_dir=pool --model=runs/cnn_lstm --data_dir=data/flickr8k

The attack by keywords from similar photos takes its captioned photos from --data_dir, or with only
a --model, from the rest of the pool.
"""

import dataclasses
import functools
import json
from pathlib import Path

from tpgn_tf.captcha.audit import audit_report, learning_bot, look_alikes, siege
from tpgn_tf.captcha.audit.audit import Audit, Row
from tpgn_tf.captcha.grading.rank_grader import RankGrader
from tpgn_tf.captcha.pool import machines
from tpgn_tf.captcha.pool.pool import Pool
from tpgn_tf.experiments import captcha_flags, command, flags
from tpgn_tf.io import outputs, progress

_POOL_DIR = captcha_flags.pool_dir()
_MODELS = flags.models("to try")
_RESULTS = captcha_flags.results("to try")
_DATA_DIR = flags.data_dir()
_BACKBONE_PATH = flags.backbone_path()
_GRADING = captcha_flags.Grading()
_LIMITS = captcha_flags.limits()
_SEED = flags.seed()
_JSON = flags.json_output("one JSON object in place of the table")
_PLOT = flags.DEFINE_string(
    "plot", None, "Where to draw the rates, as .png, .svg or .pdf. (default: POOL_DIR/audit.png)"
)

_NO_SIEGE = "\nThe learning bot is tried against the rank grader only."


def main(_: list[str]) -> None:
    command.need(_POOL_DIR)
    pool, rule = Pool.open(Path(_POOL_DIR.value)), _GRADING.rule()
    plot = flags.optional_path(_PLOT) or pool.folder / "audit.png"
    if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise flags.Error("--plot must end in .png, .svg or .pdf")
    outputs.require_replaceable(plot, "plot", outputs.CHART)
    captioners, similar = _machines(pool)

    with _GRADING.meteor:
        audit = Audit(pool, functools.partial(_GRADING.grader_of, pool), rule)
        rows: list[Row] = [*audit.people(_SEED.value), *audit.blind()]
        rows += [row for machine in captioners for row in audit.machine(machine)]
        rows += audit.machine(similar, "similar") if similar else []

    ranks = _GRADING.grader.value == "rank"
    sieges = _sieges(pool) if ranks else {}
    threshold = f"top {100 * pool.top_share:g}%" if ranks else f"above {_GRADING.gamma2.value:g}"
    title = (
        f"{len(pool.shown):,} of {len(pool.photos):,} photos shown; "
        f"{_GRADING.grader.value} grader, {threshold}; "
        f"an attempt needs {rule.passes} of {rule.photos}"
    )
    if _JSON.value:
        settings = {
            "revision": pool.revision,
            "photos": len(pool.photos),
            "shown": len(pool.shown),
            "grader": _GRADING.grader.value,
            "threshold": pool.top_share if ranks else _GRADING.gamma2.value,
            "photos_per_attempt": rule.photos,
            "passes_needed": rule.passes,
        }
        report = {**settings, "rows": rows, "learning_bot": sieges}
        print(json.dumps(report, default=dataclasses.asdict))
    else:
        print(f"{title}. In brackets, 95% intervals.\n\n{audit_report.table(rows)}")
        print(f"\n{audit_report.learning_table(sieges)}" if sieges else _NO_SIEGE)
    audit_report.plot(rows, title, plot)
    progress.say(f"Wrote {plot}")


def _sieges(pool: Pool) -> dict[str, list[siege.Milestone]]:
    grader = RankGrader(pool.references, pool.shown, pool.top_share)
    _, passes = learning_bot.covering_guesses(pool, grader)
    return {
        name: siege.besiege(passes, _GRADING.rule(), _LIMITS(), many, _SEED.value)
        for name, many in [("One address", False), ("Many addresses", True)]
    }


def _machines(pool: Pool) -> tuple[list[machines.Machine], machines.Machine | None]:
    """The captioners, those that chose the pool first, and the attack by similar photos."""
    given = machines.from_results(pool, list(map(Path, _RESULTS.value)))
    models = machines.load_models(_MODELS.value, flags.optional_path(_BACKBONE_PATH))
    if _DATA_DIR.value:
        similar = look_alikes.from_dataset(pool, Path(_DATA_DIR.value), list(models.values()))
    elif models:
        similar = look_alikes.from_pool(pool, next(iter(models.values())))
    else:
        similar = None
        progress.warn("the attack by similar photos was not tried. It needs --data_dir or --model.")
    given += [machines.from_model(pool, pool.shown, *named) for named in models.items()]
    names = {machine.name for machine in given}
    return [m for m in machines.from_pool(pool) if m.name not in names] + given, similar


if __name__ == "__main__":
    command.run(main)
