"""Makes or updates a pool of photos that machines caption badly.

    tpgn captcha_pool --captions=captions.csv --images=photos --pool_dir=pool \\
        --model=coco_tpgn_siglip

Run again on a pool, it adds the photos given, removes those in --exclude, and chooses anew.
"""

import dataclasses
from pathlib import Path

from tpgn_tf.captcha.pool import attackers, intake, selection
from tpgn_tf.captcha.pool.pool import COPIES, Pool
from tpgn_tf.data import left_out
from tpgn_tf.data.captions.base import CaptionedPhoto, ReadingOptions
from tpgn_tf.data.captions.reader import read_captions_with_blanks
from tpgn_tf.data.photo_names import PhotoIndex
from tpgn_tf.errors import TpgnError
from tpgn_tf.evaluation import java
from tpgn_tf.experiments import command, flags
from tpgn_tf.io import files

_CAPTIONS = flags.captions()
_IMAGES = flags.images()
_POOL_DIR = flags.DEFINE_string("pool_dir", "", "The folder to make or update.")
_MODELS = flags.models("that must fail on every photo shown")
_RESULTS = flags.DEFINE_multi_string(
    "results", [], "The COCO results file of such a captioner. May be repeated."
)
_TAGS = flags.DEFINE_integer(
    "tags",
    None,
    "Also drop a photo if this many of a model's best tags pass as an answer. 0 turns that off. "
    f"(default: {attackers.TAGS}, for the models that have tags)",
    lower_bound=0,
    upper_bound=50,
)
_BACKBONE_PATH = flags.backbone_path()
_SPLITS = flags.DEFINE_list(
    "splits", [], "Take only these splits of the captions, such as val,test. (default: all)"
)
_NEW_PHOTOS = flags.DEFINE_multi_string(
    "new_photos", [], "A folder of undescribed photos, for `tpgn captcha_serve --renew`."
)
_EXCLUDE = flags.DEFINE_string(
    "exclude", None, "A file that names photos to remove for good, one a line."
)
_GAMMA1 = flags.DEFINE_float(
    "gamma1",
    None,
    "Drop a photo if a captioner's METEOR on it reaches this. 1 turns the rule off, and then no "
    f"Java is needed. (default: the pool's own, at first {Pool.gamma1})",
    lower_bound=0,
    upper_bound=1,
)
_TOP_SHARE = flags.DEFINE_float(
    "top_share",
    None,
    "An answer passes if it ranks the photo shown in this top share of the pool. "
    f"(default: the pool's own, at first {Pool.top_share})",
    lower_bound=0.0001,
    upper_bound=0.5,
)
_OVERWRITE = flags.overwrite(
    "the references of a photo that is given again, and a different photo of the same name"
)


def main(_: list[str]) -> None:
    command.need(_POOL_DIR)
    folder = Path(_POOL_DIR.value)
    if _CAPTIONS.value or _IMAGES.value or not Pool.exists(folder):
        command.need(_CAPTIONS, _IMAGES)
    else:
        flags.refuse(["splits", "overwrite", *ReadingOptions.fields()], "needs --captions")
    if not _MODELS.value:
        flags.refuse(["tags", "backbone_path"], "needs --model")
    report_path = folder / left_out.FILE
    if report_path.exists() and not ((folder / COPIES).is_dir() or _OVERWRITE.value):
        raise TpgnError(
            f"{report_path}: is not a pool's. Choose another folder, or --overwrite it."
        )
    index = PhotoIndex(list(map(Path, _IMAGES.value)))
    entries = _entries(index)

    with files.lock_folder(folder):
        pool = Pool.open(folder) if Pool.exists(folder) else Pool(folder)
        pool.gamma1 = pool.gamma1 if _GAMMA1.value is None else _GAMMA1.value
        pool.top_share = _TOP_SHARE.value or pool.top_share
        report = intake.add_photos(pool, entries, index, _OVERWRITE.value)
        for new in _NEW_PHOTOS.value:
            intake.add_waiting(pool, Path(new))
        if _EXCLUDE.value:
            intake.exclude_photos(pool, Path(_EXCLUDE.value))
        if entries:
            report.write(folder)
        if reasons := report.summary():
            print(f"Left out, and listed in {report_path}:", *reasons, sep="\n  ")
        selection.check_size(pool, len(pool.photos))
        everything = dataclasses.replace(pool, photos=[*pool.photos, *pool.waiting])
        dropped = selection.choose(pool, _attackers(everything))
        pool.save()

    if pool.captioners:
        print(
            f"Dropped against {', '.join(pool.captioners)}: {dropped.by_gamma1:,} photos by "
            f"METEOR, and {dropped.by_grader:,} more on which the rank grader passed."
        )
    print(
        f"Revision {pool.revision} of {folder} shows {len(pool.shown):,} of "
        f"{len(pool.photos):,} photos, with {len(pool.excluded):,} excluded."
    )
    if pool.waiting:
        print(f"{len(pool.waiting):,} more wait for visitors to describe them.")


def _entries(index: PhotoIndex) -> list[CaptionedPhoto]:
    reading = flags.reading(matches=index.matches)
    entries = read_captions_with_blanks(list(map(Path, _CAPTIONS.value)), reading)
    if not _SPLITS.value:
        return entries
    present = sorted({entry.split for entry in entries if entry.split})
    if absent := [split for split in _SPLITS.value if split not in present]:
        raise TpgnError(
            f"The captions have no {absent[0]!r} split; they have {', '.join(present) or 'none'}. "
            "Change --splits, or leave it out."
        )
    return [entry for entry in entries if entry.split in _SPLITS.value]


def _attackers(pool: Pool) -> list[attackers.Attacker]:
    found = attackers.from_results(pool, list(map(Path, _RESULTS.value)))
    if _MODELS.value and pool.gamma1 < 1:
        with selection.suggesting_gamma1():
            java.find_java()  # Captioning is slow, so fail before it.
    models = attackers.load_models(_MODELS.value, flags.optional_path(_BACKBONE_PATH))
    return found + attackers.from_models(pool, range(len(pool.photos)), models, _TAGS.value)


if __name__ == "__main__":
    command.run(main)
