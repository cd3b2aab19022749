"""Karpathy and Fei-Fei's `dataset_coco.json` and its like, which carry the usual splits."""

import collections
from pathlib import Path
from typing import Any

from tpgn_tf.data.captions.cells import identifier, texts
from tpgn_tf.data.captions.entry import CaptionedPhoto, read_split
from tpgn_tf.errors import TpgnError


def fits(content: dict[str, Any]) -> bool:
    """Whether the object lists images with their sentences."""
    images = content.get("images")
    return isinstance(images, list) and any(
        isinstance(image, dict) and "sentences" in image for image in images
    )


def read(content: dict[str, Any], path: Path) -> list[CaptionedPhoto]:
    """Gives an entry for each image. Its `filepath` joins its name only to tell two apart."""
    photos = []
    for number, image in enumerate(content["images"]):
        place = f"{path}, images[{number}]"
        if not isinstance(image, dict) or not isinstance(image.get("sentences"), list):
            raise TpgnError(f'{place}: has no list of "sentences". Add it, or remove the image.')
        name = str(identifier(image.get("filename", image.get("file_name")), f"{place}.filename"))
        ids = [image[key] for key in ("cocoid", "imgid") if image.get(key) is not None]
        image_id = identifier(ids[0], place) if ids else name
        captions = texts(list(map(_sentence, image["sentences"])), place)
        photos.append(
            CaptionedPhoto(name, image_id, read_split(image.get("split"), place), captions)
        )

    uses = collections.Counter(photo.name for photo in photos)
    for photo, image in zip(photos, content["images"], strict=True):
        if uses[photo.name] > 1 and image.get("filepath"):
            photo.name = f"{image['filepath']}/{photo.name}"
    return photos


def _sentence(sentence: Any) -> Any:
    tokens = isinstance(sentence, dict) and "raw" not in sentence and sentence.get("tokens")
    return " ".join(map(str, tokens)) if isinstance(tokens, list) else sentence
