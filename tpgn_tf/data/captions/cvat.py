"""CVAT's XML for images, in which a caption is an attribute of a tag."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from tpgn_tf.data.captions import records
from tpgn_tf.data.captions.entry import SPLIT_NAMES, CaptionedPhoto
from tpgn_tf.data.captions.reading import Reading
from tpgn_tf.errors import TpgnError


def fits(text: str) -> bool:
    return bool(re.match(r"\s*<(?:\?xml|annotations>)", text))


def read(text: str, path: Path, reading: Reading) -> Iterator[CaptionedPhoto]:
    """Each attribute of each label is a column."""
    if "<!ENTITY" in text:
        raise TpgnError(f"{path}: declares XML entities, as CVAT never does. Export it again.")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise TpgnError(f"{path}: not valid XML ({error}). Export it again.") from None
    found = []
    for image in root.findall("image"):
        record: dict[str, Any] = {"file_name": image.get("name")}
        if image.get("subset", "").lower() in SPLIT_NAMES:
            record["subset"] = image.get("subset")
        for tag in image.findall("tag"):
            for attribute in tag.findall("attribute"):
                key = f"{tag.get('label')}.{attribute.get('name')}"
                record.setdefault(key, []).append(attribute.text)
        found.append(record)
    if not found:
        raise TpgnError(f'{path}: has no <image>. Export it as "CVAT for images".')
    return records.read(records.listed(found, str(path)), path, reading)
