"""Photos of things, each labelled with the names that a caption may use for it."""

import csv
import re
from pathlib import Path

from tpgn_tf.data.dataset import Dataset, Photo
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import text_files

THINGS_HELP = "A prepared data set with the labelled photos."
LABELS_HELP = "A TSV file with the columns photo, split and names, which has commas between."


def labelled(things: Dataset, labels: Path, split: str) -> tuple[list[Photo], list[str]]:
    """The photos that `labels` puts in this split, and the names of each."""
    rows = csv.DictReader(text_files.read_text(labels).splitlines(), delimiter="\t")
    if not {"photo", "split", "names"} <= set(rows.fieldnames or ()):
        raise TpgnError(f"{labels}: needs the columns photo, split and names.")
    names = {row["photo"]: row["names"] for row in rows if row["split"] == split}
    photos = [photo for photo in things.photos if photo.name in names]
    if not photos:
        raise TpgnError(f"{things.folder}: has no labelled photo of the {split} split.")
    return photos, [names[photo.name] for photo in photos]


def names_it(text: str, names: str) -> bool:
    """Whether the text has one of the names, or its regular plural. Spaces may be left out."""
    text = " ".join(re.findall("[a-z]+", text.lower()))
    for name in names.split(","):
        stem = " ?".join(re.findall("[a-z]+", name.lower()))
        if re.search(rf"\b({stem}(e?s)?|{stem.removesuffix('y')}ies)\b", text):
            return True
    return False
