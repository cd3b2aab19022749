"""Describes photos, and the photos in folders.

    tpgn caption [--model=M… | --server=URL] PHOTO_OR_DIR…

Prints each photo's path, a tab and its caption. A photo or folder that cannot be read is named on
stderr; the others are still done, and the exit status is 1.

A file of --output or --html that exists is continued. Only --overwrite replaces anything.
"""

import contextlib
import functools
import hashlib
import itertools
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tpgn_tf import Caption, TpgnError, runtime, saved_models
from tpgn_tf.data.features.feature_file import open_features
from tpgn_tf.decoding.options import FROM_MODEL, DecodingOptions
from tpgn_tf.experiments import command, flags
from tpgn_tf.grammar.tree import parse_tree
from tpgn_tf.inspection.word_steps import litert_steps
from tpgn_tf.io import files, progress
from tpgn_tf.litert.folder import IS_FIXED, Folder, given_export
from tpgn_tf.models.config import MAX_BEAM_SIZE
from tpgn_tf.vision.photo_reader import find_photos, has_extension
from tpgn_tf.writers import caption_files
from tpgn_tf.writers.output import JournalOnly, Output
from tpgn_tf.writers.rows import (
    COLUMNS,
    Row,
    Source,
    Tags,
    captions_of,
    options_text,
    rows_of,
    tags_text,
)
from tpgn_tf.writers.sidecars import Sidecars

if TYPE_CHECKING:  # A plain run starts sooner without the gallery's templates.
    from tpgn_tf.inspection.gallery import Gallery

_MODEL = flags.ensemble("a LiteRT export")
_BACKBONE_PATH = flags.backbone_path()
flags.precision()
_DECODING = flags.decoding()
_N_BEST = flags.DEFINE_integer("n_best", 1, "Captions for each photo.", 1, MAX_BEAM_SIZE)
_TAGS = flags.DEFINE_integer(
    "tags", 0, "Also give this many nouns for each photo, best first.", 0, 100
)
_WORDS = flags.words()
_JSON = flags.json_output(
    "one object a line: image, caption, log_prob, confidence, any tree and tags, model and options"
)
_MIN_CONFIDENCE = flags.DEFINE_float(
    "min_confidence", 0, "Withhold the captions whose confidence is lower.", 0, 1
)
_HTML = flags.DEFINE_string("html", None, "Also add them to a gallery: one self-contained page.")
_OUTPUT = flags.DEFINE_string(
    "output",
    None,
    "Also save them in FILE.csv, FILE.jsonl, or as COCO results in FILE.json. Rows that are there "
    "are kept, and only new photos are captioned.",
)
_SIDECARS = flags.DEFINE_bool(
    "sidecars", False, "Also save dog.jpg's caption as dog.txt, unless it has a caption file."
)
_OVERWRITE = flags.overwrite("all that --output, --html and --sidecars find, corrections too")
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
_SENT_TO_A_SERVER = ("pattern", "like", "ban", "require")


class _Result(NamedTuple):
    captions: list[Caption] | TpgnError
    features: Any = None
    tags: Tags = ()


def main(arguments: list[str]) -> None:
    _check_flags(arguments)
    features = _read_features()
    images = list(features or _find_photos(arguments))
    captioner = _Server() if _SERVER.value else _Model(features, len(images))
    with contextlib.ExitStack() as locks:
        output = _open_output(images, captioner.source, locks)
        gallery = _open_gallery(images, captioner.source, locks)
        sidecars = Sidecars(files.paths(images), _OVERWRITE.value) if _SIDECARS.value else None
        if output:
            images = _distinct(images, output)
        elif sidecars and not gallery:
            images = [image for image in images if Path(image) not in sidecars.kept]
        _caption(images, captioner, output, gallery, sidecars)
        for destination in filter(None, [output, gallery]):
            destination.finish()
    if sidecars and sidecars.kept:
        progress.say(f"Photos with a caption file, which was kept: {len(sidecars.kept):,}.")


def _caption(
    images: list[str],
    captioner: "_Model | _Server",
    output: Output | None,
    gallery: "Gallery | None",
    sidecars: Sidecars | None,
) -> None:
    """Takes each photo's rows from `output`, or else makes them, and gives them to every writer."""
    done = {image: rows for image in images if output and (rows := output.rows(image))}
    if done:
        progress.say(f"{len(done):,} of the {len(images):,} photos are done already.")
    new = [image for image in images if image not in done]
    # A card shows how its caption was written, which takes the photo's features.
    unseen = dict.fromkeys(i for i in done if gallery and not gallery.shows(i, done[i]))
    results, features_of_unseen = captioner.results(new), captioner.features(list(unseen))
    if gallery and (new or unseen):
        gallery.length_penalty = captioner.ranking_penalty()
    withheld = 0
    for image in images:
        if image in done:
            rows, features = done[image], next(features_of_unseen) if image in unseen else None
            kept = captions_of(rows)
        else:
            captions, features, tags = next(results)
            if isinstance(captions, TpgnError):
                cause = str(captions).removeprefix(f"{image}: ")
                progress.error(f"{image}: {cause}")
                if gallery:
                    gallery.add_error(image, cause)
                continue
            if _TREE.present and not captions[0].tree:
                raise flags.Error("--tree is for an R-RNN, and this model writes no trees")
            rows = rows_of(image, captions, captioner.source, _MIN_CONFIDENCE.value, tags)
            kept = [each for each in captions if each.confidence >= _MIN_CONFIDENCE.value]
            if output:
                output.add(image, rows)
        if not kept and rows[0].get("withheld"):
            progress.say(f"{image}: withheld, as {rows[0]['withheld']}.")
            withheld += 1
        if sidecars:
            sidecars.write(Path(image), [caption.text for caption in kept])
        if gallery and (image in unseen or image not in done):
            gallery.add(image, rows, captioner.steps(features, kept[0]) if kept else ())
        _print(image, rows, kept)
    if _MIN_CONFIDENCE.value:
        progress.say(f"Withheld the captions of {withheld:,} of {len(images):,} photos.")


class _Model:
    """Captions in this process. It is loaded only if there is work for it."""

    def __init__(self, features: dict[str, Any], photos: int) -> None:
        self._features, self._long_job = features, photos >= _MANY_PHOTOS
        self._options = flags.given(_DECODING)
        path = given_export(_MODEL.value)
        self._export = Folder.open(path) if path else None
        if self._export:
            self.source = _source(self._export.name, weights=self._export.digest)
            return
        model = "+".join(map(saved_models.name_of, _MODEL.value))
        weights = _digest(map(saved_models.locate, _MODEL.value))
        words = _digest([Path(_WORDS.value)]) if _WORDS.value else ""
        self.source = _source(model, weights=weights, words=words)

    @functools.cached_property
    def _pipeline(self) -> Any:
        if self._export:
            from tpgn_tf.api.litert_pipeline import LiteRTPipeline

            return LiteRTPipeline(self._export)
        runtime.start_tensorflow(self._long_job)
        return flags.captioner(_MODEL, _BACKBONE_PATH)

    @functools.cached_property
    def _steps(self) -> Callable[[Any, Caption], list[dict[str, Any]]]:
        if self._export:
            return functools.partial(litert_steps, self._pipeline.decoder)
        from tpgn_tf.inspection.writing import Writing

        return Writing(self._pipeline.keras_model, self._pipeline.decoder).steps

    def features(self, images: Sequence[str]) -> Iterator[Any]:
        if self._features:
            yield from map(self._features.get, images)
        else:
            yield from self._pipeline.stream_features(images)

    def results(self, images: Sequence[str]) -> Iterator[_Result]:
        features, again = itertools.tee(self.features(images))
        captions = self._pipeline.stream_captions(again, _N_BEST.value, **self._options)
        for made, vector in zip(captions, features, strict=True):
            tagged = _TAGS.value and not isinstance(made, TpgnError)
            yield _Result(made, vector, self._pipeline.tags(vector, _TAGS.value) if tagged else ())

    def steps(self, features: Any, caption: Caption) -> list[dict[str, Any]]:
        """A photo that has gone has none, and nor has a correction that the model cannot read."""
        with contextlib.suppress(TpgnError):
            if not isinstance(features, TpgnError):
                return self._steps(features, caption)
        return []

    def ranking_penalty(self) -> float | None:
        search = self._pipeline.decoder.options(_N_BEST.value, **self._options)
        return search.length_penalty if search.has_beam and _N_BEST.value > 1 else None


class _Server:
    """Asks --server, which tells captions and nothing of how they were written."""

    def __init__(self) -> None:
        from tpgn_tf.serving.client import Client

        self._client = Client(_SERVER.value or "", _TIMEOUT.value, _RETRIES.value)
        self.source = _source(self._client.address, version=self._client.version)

    def features(self, images: Sequence[str]) -> Iterator[Any]:
        return itertools.repeat(None)

    def results(self, images: Sequence[str]) -> Iterator[_Result]:
        for reply in self._client.stream(map(Path, images), **flags.given(_SENT_TO_A_SERVER)):
            yield _Result(reply if isinstance(reply, TpgnError) else [reply])

    def steps(self, features: Any, caption: Caption) -> list[dict[str, Any]]:
        return []

    def ranking_penalty(self) -> float | None:
        return None


def _digest(paths: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:8]


def _source(model: str, **identity: str) -> Source:
    """A flag that is given its default counts as not given."""
    given = flags.given([*_DECODING, "n_best", "min_confidence", "tags"])
    chosen = {n: v for n, v in given.items() if n in FROM_MODEL or v != flags.FLAGS[n].default}
    return Source(model, options_text(chosen | {n: v for n, v in identity.items() if v}))


def _check_flags(arguments: list[str]) -> None:
    if bool(arguments) == bool(_FEATURES.value):
        raise flags.Error("Name photos or folders to caption, or else give --features")
    if _FEATURES.value:
        flags.refuse(["server", "sidecars", "precision"], "is not for --features")
        if not _WORDS.value:  # Their vectors come from the backbone.
            flags.refuse(["backbone_path"], "is not for --features")
    if _SERVER.value:
        fixed = [name for name in _DECODING if name not in _SENT_TO_A_SERVER]
        fixed += ["n_best", "model", "words", "import", "backbone_path", "precision"]
        flags.refuse(fixed, "is fixed by the export; leave it out with --server")
        flags.refuse(["tags"], "is not for --server")
    else:
        flags.refuse(["timeout", "retries"], "is for --server")
    if given_export(_MODEL.value):
        flags.refuse(["backbone_path", "precision", "words", "import", "processors"], IS_FIXED)
    if _JSON.value:
        flags.refuse(["tree"], "is not for --json, which has the tree in brackets")
    if not (_OUTPUT.value or _HTML.value or _SIDECARS.value):
        flags.refuse(["overwrite"], "needs --output, --html or --sidecars, to say what to replace")
    if has_extension(_HTML.value or ""):  # As after `--html *.jpg`.
        raise flags.Error(f"--html={_HTML.value} would overwrite a photo. Name a page")
    kind = _OUTPUT.value and caption_files.kind_of(Path(_OUTPUT.value))
    if kind is caption_files.CocoResults and _N_BEST.value > 1:
        raise flags.Error("COCO results have one caption a photo. For --n_best, name a .jsonl file")
    DecodingOptions.check(**flags.given(_DECODING))


def _read_features() -> dict[str, Any]:
    if not _FEATURES.value:
        return {}
    with open_features(Path(_FEATURES.value)) as file:
        if not file.names:
            raise TpgnError(f"{_FEATURES.value}: holds no features. Name a file that has some.")
        return {name: file.read(name) for name in file.names}


def _find_photos(arguments: list[str]) -> list[str]:
    if not (photos := find_photos(arguments)):
        raise TpgnError(f"No photos in {', '.join(arguments)}. Name a folder that has some.")
    return list(map(str, photos))


def _open_output(images: list[str], source: Source, locks: contextlib.ExitStack) -> Output | None:
    if _OUTPUT.value:
        path = _locked_path(_OUTPUT, images, locks)
        return Output(path, source, images, _OVERWRITE.value, are_paths=not _FEATURES.value)
    # Sidecars are their own record of what is done, unless they are being replaced.
    if _SIDECARS.value and _OVERWRITE.value:
        for folder in (Path(image).parent for image in images):
            if os.access(folder, os.W_OK):
                locks.enter_context(files.lock_file(folder / ".sidecars"))
                return JournalOnly(folder / ".sidecars", source, images, overwrite=True)
    return None


def _open_gallery(
    images: list[str], source: Source, locks: contextlib.ExitStack
) -> "Gallery | None":
    if not _HTML.value:
        return None
    from tpgn_tf.inspection.gallery import Gallery

    path = _locked_path(_HTML, [*images, _OUTPUT.value], locks)
    return Gallery(path, source, _OVERWRITE.value, are_paths=not _FEATURES.value)


def _locked_path(
    flag: flags.FlagHolder, inputs: Sequence[str | None], locks: contextlib.ExitStack
) -> Path:
    """The flag's file, for this run alone. Its writer decides whether it can be continued."""
    path = Path(flag.value)
    files.require_writable(path, flag.name, overwrite=True, inputs=[*inputs, _FEATURES.value])
    locks.enter_context(files.lock_file(path))
    return path


def _distinct(images: list[str], output: Output) -> list[str]:
    first: dict[str, str] = {}
    for image in images:
        first.setdefault(output.key(image), image)
    return list(first.values())


def _print(image: str, rows: list[Row], captions: list[Caption]) -> None:
    if _JSON.value:
        for row in rows:
            row = row | {"image": image, "relative_to": ""}
            shown = {c: row.get(c, "") for c in COLUMNS if c == "caption" or row.get(c, "") != ""}
            print(json.dumps(shown), flush=True)
        return
    name, tags = progress.printable(image), progress.printable(tags_text(rows[0]))
    if tags and not captions:
        print(name, "", tags, sep="\t", flush=True)
    for caption in captions:
        cells = [name, progress.printable(caption.text)]
        if caption.tree and _TREE.value == "brackets":
            cells.append(caption.tree)
        if tags:
            cells.append(tags)
        print(*cells, sep="\t", flush=True)
        if caption.tree and _TREE.value == "draw":
            from tpgn_tf.grammar.drawing import draw_text

            print(draw_text(parse_tree(caption.tree)), end="\n\n", flush=True)


if __name__ == "__main__":
    command.run(main, takes_arguments=True)
