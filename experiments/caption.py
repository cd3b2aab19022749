"""Describes photos, and the photos in folders.

    tpgn caption [--model=M… | --server=URL] PHOTO_OR_DIR…

Prints each photo's path, a tab and its caption. A photo that cannot be read is named on stderr;
the others are still done, and the exit status is 1.
"""

import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from tpgn_tf import Caption, TpgnError, runtime
from tpgn_tf.data.features.feature_file import open_features
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.experiments import command, flags
from tpgn_tf.grammar.brackets import parse_tree
from tpgn_tf.grammar.drawing import draw_text
from tpgn_tf.inspection import gallery
from tpgn_tf.io import outputs, progress
from tpgn_tf.models.config import MAX_BEAM_SIZE
from tpgn_tf.vision.photo_reader import find_photos
from tpgn_tf.writers import caption_files
from tpgn_tf.writers.saving import Saving

_MODEL = flags.ensemble()
_BACKBONE_PATH = flags.backbone_path()
flags.precision()
_DECODING = flags.decoding()
_N_BEST = flags.DEFINE_integer("n_best", 1, "Captions for each photo.", 1, MAX_BEAM_SIZE)
_JSON = flags.json_output(
    "one object a line, with image, caption, log_prob, confidence and any tree"
)
_MIN_CONFIDENCE = flags.DEFINE_float(
    "min_confidence", 0, "Withhold the captions whose confidence is lower, and count them.", 0, 1
)
_HTML = flags.DEFINE_string("html", None, "Also write a gallery, as one self-contained page.")
_OUTPUT = flags.DEFINE_string(
    "output",
    None,
    "Also save them as FILE.csv, FILE.jsonl, or COCO results in FILE.json. Stopped and run again, "
    "it goes on where it was.",
)
_SIDECARS = flags.DEFINE_bool(
    "sidecars", False, "Also save dog.jpg's caption beside it as dog.txt, unless that is there."
)
_OVERWRITE = flags.DEFINE_bool("overwrite_sidecars", False, "The same, in place of any that is.")
_TREE = flags.DEFINE_enum(
    "tree", "brackets", ["brackets", "draw", "none"], "How to print an R-RNN's trees."
)
_FEATURES = flags.DEFINE_string(
    "features", None, "Caption features, in any file that `prepare --features` takes, not photos."
)
_SERVER = flags.DEFINE_string(
    "server",
    None,
    "Ask `tpgn serve` or TF Serving, at a URL such as http://localhost:8501/v1/models/NAME.",
)
_TIMEOUT = flags.DEFINE_float("timeout", 60, "Seconds to wait for the server.", 0.001, 86400)
_RETRIES = flags.DEFINE_integer(
    "retries", 7, "Further tries when the server is unavailable, over 24 s.", 0, 100
)

_MANY_PHOTOS = 1000

# The photos' names; the model, if it is here; and each photo's features and captions.
Job = tuple[list[str], Any, Iterator[tuple[Any, list[Caption] | TpgnError]]]


def main(arguments: list[str]) -> int:
    photos = _checked(arguments)
    output, sidecars = flags.optional_path(_OUTPUT), _SIDECARS.value or _OVERWRITE.value
    saving = Saving(photos, output, sidecars, _OVERWRITE.value, _settings())
    wanted = photos if _OUTPUT.value or _HTML.value else saving.without_sidecar()
    earlier = saving.done_before(wanted)
    new = [photo for photo in wanted if photo not in earlier]
    job: Job = [], None, iter(())
    if new or not photos:
        job = _from_server(new) if _SERVER.value else _from_model(new)
    names, model, results = job

    cards, failed, made, withheld, steps = [], False, 0, 0, _explainer(model)
    for name, photo in itertools.zip_longest(map(str, wanted or names), wanted):
        features, result = (None, earlier[photo]) if photo in earlier else next(results)
        if isinstance(result, TpgnError):
            progress.say(str(result))
            cards.append(gallery.Card(name, error=str(result).removeprefix(f"{name}: ")))
            failed = True
            continue
        sure = [caption for caption in result if caption.confidence >= _MIN_CONFIDENCE.value]
        made, withheld = made + len(result), withheld + len(result) - len(sure)
        saving.add(name, photo, sure, None if photo in earlier else result)
        for caption in sure:
            record = caption_files.record(name, caption)
            print(json.dumps(record) if _JSON.value else _as_text(name, caption), flush=True)
        if _HTML.value:
            written = steps(features, sure[0]) if sure and features is not None else ()
            cards.append(gallery.Card(name, photo, sure, written))
    if _MIN_CONFIDENCE.value:
        progress.say(f"Withheld {withheld:,} of {made:,} captions, below --min_confidence.")
    if _HTML.value and made:  # A run that captioned nothing leaves the old page.
        title = f"Captions by {model.name}" if model else "Captions"
        gallery.write_gallery(Path(_HTML.value), title, cards, _ranking_penalty(model))
    saving.finish()
    return int(failed)


def _checked(arguments: list[str]) -> list[Path]:
    """Refuses what is wrong before the wait, and gives the photos."""
    if bool(arguments) == bool(_FEATURES.value):
        raise flags.Error("Name photos or folders to caption, or else give --features")
    for holder in (_SERVER, _SIDECARS, _OVERWRITE) if _FEATURES.value else ():
        if holder.value:
            raise flags.Error(f"--{holder.name} takes photos, not --features")
    DecodingOptions(**flags.given(_DECODING))
    photos = find_photos(arguments)
    if arguments and not photos:
        raise TpgnError(f"No photos in {', '.join(arguments)}. Name a folder that has some.")
    if _HTML.value:
        outputs.require_replaceable(Path(_HTML.value), "html", outputs.PAGE, photos)
    if _OUTPUT.value:
        caption_files.require_writable(Path(_OUTPUT.value), _N_BEST.value, photos)
    return photos


def _settings() -> dict[str, Any]:
    """All that decides the captions. A run folder may have gone on training since."""
    stored = (
        Path(name, "model.npz") if Path(name).is_dir() else Path(name) for name in _MODEL.value
    )
    trained = [path.stat().st_mtime_ns for path in stored if path.exists()]
    deciding = [*_DECODING, "n_best", "server", "backbone_path", "precision"]
    return {"model": _MODEL.value, "trained": trained, **flags.given(deciding)}


def _from_model(photos: list[Path]) -> Job:
    """Of the photos or, if there are none, of --features."""
    runtime.start_tensorflow(long_job=len(photos) >= _MANY_PHOTOS)
    model, options = flags.captioner(_MODEL, _BACKBONE_PATH), flags.given(_DECODING)
    DecodingOptions.for_n_best(model.keras_model.spec, _N_BEST.value, **options)
    features: Iterable[Any]
    if photos:
        names, features = list(map(str, photos)), model.stream_features(photos)
    else:
        with open_features(Path(_FEATURES.value or "")) as file:
            names, features = list(file.names), list(map(file.read, file.names))
    features, again = itertools.tee(features)
    captions = model.stream_captions(again, _N_BEST.value, **options)
    return names, model, zip(features, captions, strict=True)


def _from_server(photos: list[Path]) -> Job:
    if fixed := flags.given([*_DECODING, "n_best", "model", "backbone_path", "precision"]):
        raise flags.Error(
            f"--{next(iter(fixed))} is fixed by the export; leave it out with --server"
        )
    from tpgn_tf.serving.client import Client

    replies = Client(_SERVER.value or "", _TIMEOUT.value, _RETRIES.value).stream(photos)
    results = ((None, reply if isinstance(reply, TpgnError) else [reply]) for reply in replies)
    return list(map(str, photos)), None, results


def _explainer(model: Any) -> Callable[[Any, Caption], list[dict[str, Any]]]:
    """Gives the steps of a caption for the gallery. A server does not tell them."""
    if not (model and _HTML.value):
        return lambda features, caption: []
    from tpgn_tf.inspection.writing import Writing

    return Writing(model.keras_model).steps


def _ranking_penalty(model: Any) -> float | None:
    if not model or _N_BEST.value == 1:
        return None
    given = flags.given(_DECODING)
    options = DecodingOptions.for_n_best(model.keras_model.spec, _N_BEST.value, **given)
    return options.length_penalty if options.has_beam else None


def _as_text(name: str, caption: Caption) -> str:
    name = re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], name)
    line = f"{name}\t{caption.text}"
    if not caption.tree or _TREE.value == "none":
        return line
    if _TREE.value == "draw":
        return f"{line}\n{draw_text(parse_tree(caption.tree))}\n"
    return f"{line}\t{caption.tree}"


if __name__ == "__main__":
    command.run(main, takes_arguments=True)
