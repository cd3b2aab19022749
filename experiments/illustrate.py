"""Draws one photo with a caption for each of several patterns.

    tpgn illustrate --picture=roles.png [--pattern="DET NOUN VERB"]… [--credit=TEXT] PHOTO

Each word stands over the tag that was asked for. The captions are printed too.
"""

from pathlib import Path

from tpgn_tf import runtime
from tpgn_tf.experiments import command, flags
from tpgn_tf.io import files
from tpgn_tf.vision.photo_reader import read_photo

_MODEL = flags.model()
_BACKBONE_PATH = flags.backbone_path()
_PATTERNS = flags.DEFINE_multi_string(
    "pattern",
    [
        "DET ADJ NOUN",
        "DET NOUN VERB DET NOUN",
        "DET NOUN ADP DET ADJ NOUN",
        "DET NOUN VERB VERB ADP DET NOUN",
    ],
    "A tag for each word. May be repeated.",
)
_PICTURE = flags.DEFINE_string("picture", "", "The PNG file to write.")
_CREDIT = flags.DEFINE_string("credit", "", "A line to print under the photo.")
_OVERWRITE = flags.overwrite("the file of --picture")

_MOST_PATTERNS = 20


def main(photos: list[str]) -> None:
    command.need(_PICTURE)
    picture, patterns = Path(_PICTURE.value), [text.upper().split() for text in _PATTERNS.value]
    if len(photos) != 1:
        raise flags.Error("Name one photo")
    if picture.suffix.lower() != ".png":
        raise flags.Error(f"--picture={picture} must end in .png")
    if len(patterns) > _MOST_PATTERNS:
        raise flags.Error(f"A picture has room for {_MOST_PATTERNS} patterns. Give fewer")
    if not all(tags and all(map(str.isalnum, tags)) for tags in patterns):
        raise flags.Error('Each --pattern must be a row of tags, such as "DET ADJ NOUN"')
    files.require_writable(picture, "picture", _OVERWRITE.value, photos)
    photo = read_photo(photos[0])
    runtime.start_tensorflow()
    from tpgn_tf.api.pipeline import open_captioner
    from tpgn_tf.inspection import figures

    model = open_captioner(_MODEL.value, _BACKBONE_PATH.value)
    [features], rows = model.features([photo]), []
    for tags in patterns:
        caption = model.caption(features, pattern=" ".join(tags))
        print(f"{' '.join(tags)}\t{caption.text}")
        rows.append(list(zip(caption.words, tags, strict=True)))
    files.write_bytes(picture, figures.captioned_photo(photo, rows, _CREDIT.value))


if __name__ == "__main__":
    command.run(main, takes_arguments=True)
