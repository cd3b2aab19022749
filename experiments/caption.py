"""Describes photos, and the photos in folders.

    tpgn caption [--model=M | --server=URL] PHOTO_OR_DIR…

Prints each photo's path, a tab and its caption. A photo that cannot be read is named on stderr;
the others are still done, and the exit status is 1.
"""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from absl import flags

import tpgn_tf
from tpgn_tf import Caption, TpgnError, progress, runtime
from tpgn_tf.data.features.feature_file import open_features
from tpgn_tf.data.photos.photo_reader import find_photos
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.experiments import command, decoding_flags, setting_flags, shared_flags
from tpgn_tf.grammar.brackets import parse_tree
from tpgn_tf.grammar.drawing import draw_text
from tpgn_tf.inspection import gallery
from tpgn_tf.models.config import MAX_BEAM_SIZE
from tpgn_tf.saved_models import BEST_MODEL

_MODEL = shared_flags.model()
_BACKBONE_PATH = shared_flags.backbone_path()
_DECODING = decoding_flags.every_decoder()
_N_BEST = flags.DEFINE_integer("n_best", 1, "Captions for each photo.", 1, MAX_BEAM_SIZE)
_JSON = shared_flags.json_output(
    "one object a line, with image, caption, log_prob, confidence and any tree"
)
_MIN_CONFIDENCE = flags.DEFINE_float(
    "min_confidence", 0, "Withhold the captions whose confidence is lower, and count them.", 0, 1
)
_HTML = flags.DEFINE_string("html", None, "Also write a gallery, as one self-contained page.")
_TREE = flags.DEFINE_enum(
    "tree", "brackets", ["brackets", "draw", "none"], "How to print an R-RNN's trees."
)
_FEATURES = flags.DEFINE_string(
    "features", None, "Caption features, in any file that `prepare --features` takes, not photos."
)
_SERVER = flags.DEFINE_string(
    "server", None, "Ask TF Serving, at a URL such as http://localhost:8501/v1/models/NAME."
)
_TIMEOUT = flags.DEFINE_float("timeout", 60, "Seconds to wait for the server.", 0.001, 86400)
_RETRIES = flags.DEFINE_integer(
    "retries", 3, "Further tries when the server is unavailable.", 0, 10
)

_MANY_PHOTOS = 1000

Results = Iterable[list[Caption] | TpgnError]


def main(arguments: list[str]) -> int:
    if bool(arguments) == bool(_FEATURES.value):
        raise flags.Error("Name photos or folders to caption, or else give --features")
    if _FEATURES.value and _SERVER.value:
        raise flags.Error("--server takes photos, not --features")
    DecodingOptions(**setting_flags.given(_DECODING))  # A bad value is refused before the wait.
    photos = find_photos(arguments)
    if arguments and not photos:
        raise TpgnError(f"No photos in {', '.join(arguments)}. Name a folder that has some.")
    names, results = _of_photos(photos) if photos else _of_features(Path(_FEATURES.value or ""))

    entries, failed, made, withheld = [], False, 0, 0
    for index, (name, result) in enumerate(zip(names, results, strict=True)):
        if isinstance(result, TpgnError):
            progress.say(str(result))
            failed = True
            continue
        sure = [caption for caption in result if caption.confidence >= _MIN_CONFIDENCE.value]
        made, withheld = made + len(result), withheld + len(result) - len(sure)
        for caption in sure:
            print(_as_json(name, caption) if _JSON.value else _as_text(name, caption), flush=True)
        if _HTML.value:
            entries.append((name, photos[index] if photos else None, sure))
    if _MIN_CONFIDENCE.value:
        progress.say(f"Withheld {withheld:,} of {made:,} captions, below --min_confidence.")
    if _HTML.value:
        title = f"Captions by {'TF Serving' if _SERVER.value else Path(_MODEL.value).name}"
        gallery.write_gallery(Path(_HTML.value), title, entries)
    return int(failed)


def _of_photos(photos: list[Path]) -> tuple[Sequence[str], Results]:
    names = list(map(str, photos))
    if not _SERVER.value:
        if not _MODEL.present:
            progress.say(f"--model={BEST_MODEL} gives much better captions than this default.")
        runtime.start_tensorflow(long_job=len(photos) >= _MANY_PHOTOS)
        model = tpgn_tf.load(_MODEL.value, backbone_path=_BACKBONE_PATH.value)
        return names, model.stream(photos, _N_BEST.value, **setting_flags.given(_DECODING))
    if fixed := setting_flags.given([*_DECODING, "n_best", "model", "backbone_path"]):
        raise flags.Error(
            f"--{next(iter(fixed))} is fixed by the export; leave it out with --server"
        )
    from tpgn_tf.serving.client import Client

    replies = Client(_SERVER.value, _TIMEOUT.value, _RETRIES.value).stream(photos)
    return names, (reply if isinstance(reply, TpgnError) else [reply] for reply in replies)


def _of_features(path: Path) -> tuple[Sequence[str], Results]:
    with open_features(path) as file:
        names, features = file.names, np.array([file.read(name) for name in file.names])
    model = tpgn_tf.load(_MODEL.value)
    return names, model.caption_features(features, _N_BEST.value, **setting_flags.given(_DECODING))


def _as_json(name: str, caption: Caption) -> str:
    record = {"image": name, "caption": caption.text, "log_prob": round(caption.log_prob, 4)}
    record["confidence"] = round(caption.confidence, 4)
    return json.dumps(record | ({"tree": caption.tree} if caption.tree else {}))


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
