"""Says how likely a model finds given captions of their photos, word by word.

    tpgn score [--model=M] --captions=FILE --images=DIR [--json]

Prints each caption's photo, log-probability and words, with tabs between them. A word that the
model does not know is marked with `?`. A photo that cannot be found or read is named on stderr; the
others are still done, and the exit status is 1.
"""

import dataclasses
import json

from tpgn_tf import Score, TpgnError
from tpgn_tf.data.captions.reader import read_captions
from tpgn_tf.data.photo_names import PhotoIndex
from tpgn_tf.experiments import command, flags
from tpgn_tf.io import files, progress

_MODEL = flags.ensemble()
_BACKBONE_PATH = flags.backbone_path()
flags.precision()
flags.words()
_CAPTIONS = flags.captions()
_IMAGES = flags.images()
_JSON = flags.json_output(
    "one object a line, with image, caption, log_prob, words, word_log_probs and unknown"
)


def main(_: list[str]) -> None:
    command.need(_CAPTIONS, _IMAGES)
    index = PhotoIndex(files.paths(_IMAGES.value))
    photos = read_captions(files.paths(_CAPTIONS.value), flags.reading(matches=index.matches))
    paths = {photo.name: path for photo in photos if (path := index.find(photo.name))}
    if not paths:
        raise TpgnError(
            f"No photo that --captions names, such as {photos[0].name}, is in --images."
        )
    model = flags.captioner(_MODEL, _BACKBONE_PATH)
    extracted = model.stream_features(paths.values())
    for photo in photos:
        features = next(extracted) if photo.name in paths else TpgnError("not found in --images.")
        try:
            if isinstance(features, TpgnError):
                raise features
            for score in model.score(features, photo.captions):
                print(_line(photo.name, score), flush=True)
        except TpgnError as error:
            progress.error(f"{photo.name}: {error}")


def _line(name: str, score: Score) -> str:
    if _JSON.value:
        fields = dataclasses.asdict(score)
        return json.dumps({"image": name, "caption": fields.pop("text"), **fields})
    words = (
        f"{word}{'?' if word in score.unknown else ''} {log_prob:.2f}"
        for word, log_prob in zip(score.words, score.word_log_probs, strict=True)
    )
    return f"{progress.printable(name)}\t{score.log_prob:.2f}\t{'  '.join(words)}"


if __name__ == "__main__":
    command.run(main)
