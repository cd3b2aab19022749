"""COCO's caption annotations."""

from pathlib import Path
from typing import Any

from tpgn_tf.data.captions.cells import identifier, texts
from tpgn_tf.data.captions.entry import CaptionedPhoto, read_split
from tpgn_tf.data.captions.records import is_rejected
from tpgn_tf.errors import TpgnError


def fits(content: dict[str, Any]) -> bool:
    """Whether the object has COCO's two lists."""
    return all(isinstance(content.get(key), list) for key in ("images", "annotations"))


def read(content: dict[str, Any], path: Path) -> list[CaptionedPhoto]:
    """Gives an entry for each of `images`. One that has no `file_name` is named by its id."""
    photos: dict[str, CaptionedPhoto] = {}
    for number, image in enumerate(content["images"]):
        place = f"{path}, images[{number}]"
        image_id = identifier(_field(image, "id", place), place)
        name = str(identifier(image.get("file_name", image.get("filename", image_id)), place))
        photo = CaptionedPhoto(name, image_id, read_split(image.get("split"), place), [])
        if (first := photos.setdefault(str(image_id), photo)).name != name:
            raise TpgnError(
                f"{place}: {name} and {first.name} both have the id {image_id}. Give each its own."
            )
    for number, annotation in enumerate(content["annotations"]):
        place = f"{path}, annotations[{number}]"
        image_id = identifier(_field(annotation, "image_id", place), place)
        if str(image_id) not in photos:
            raise TpgnError(
                f'{place}: no entry of "images" has the id {image_id}. Add one, or remove this.'
            )
        photo, captions = photos[str(image_id)], texts(_field(annotation, "caption", place), place)
        mention = CaptionedPhoto(photo.name, image_id, None, captions)
        photo.absorb(mention.refusing(place) if is_rejected(annotation) else mention, place)
    return list(photos.values())


def _field(item: Any, key: str, place: str) -> Any:
    if not isinstance(item, dict) or key not in item:
        raise TpgnError(
            f'{place}: has no "{key}". Add it, or check that this is COCO\'s file of captions.'
        )
    return item[key]
