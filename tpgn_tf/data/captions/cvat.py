"""Makes a table of CVAT's XML for images, in which a caption is an attribute of a tag."""

import re
from pathlib import Path
from xml.etree import ElementTree

from tpgn_tf.data.captions.base import Cells, Table
from tpgn_tf.errors import TpgnError


def fits(text: str) -> bool:
    return bool(re.match(r"\s*<(?:\?xml|!--|annotations>)", text))


def read(text: str, path: Path) -> Table:
    """Each attribute of each label is a column."""
    if "<!ENTITY" in text:
        raise TpgnError(f"{path}: declares XML entities, as CVAT never does. Export it again.")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise TpgnError(f"{path}: not valid XML ({error}). Export it again.") from None
    rows = []
    for number, image in enumerate(root.findall("image"), start=1):
        row: Cells = {"file_name": image.get("name"), "subset": image.get("subset")}
        for tag in image.findall("tag"):
            for attribute in tag.findall("attribute"):
                heading = f"{tag.get('label')}.{attribute.get('name')}"
                row.setdefault(heading, []).append(attribute.text)
        rows.append((f"image {number}", row))
    if not rows:
        raise TpgnError(f'{path}: has no <image>. Export it as "CVAT for images".')
    return Table(path, rows)
