"""The role report: one self-contained HTML page, and its pictures in TensorBoard."""

import base64
import collections
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import tensorflow as tf
from PIL import Image

from tpgn_tf.data.dataset import Photo
from tpgn_tf.errors import TpgnError
from tpgn_tf.inspection import clusters, figures, findings
from tpgn_tf.inspection.vectors import Words
from tpgn_tf.io import files
from tpgn_tf.text.tagger import TAGS
from tpgn_tf.vision.photo_reader import thumbnail_url

REPORT_FILE = "roles.html"
CLUSTER_COUNTS = (2, 10)
FILES = (
    REPORT_FILE,
    "map_parts.png",
    *(f"{kind}_k{k}.png" for kind in ("map", "composition") for k in CLUSTER_COUNTS),
)
_SAMPLE_PHOTOS = 12


def write(
    logdir: Path,
    title: str,
    photos: Sequence[Photo],
    words: Words,
    unbinding: np.ndarray,
    labels: Mapping[int, np.ndarray],
    probes: Mapping[str, findings.Table],
    causal: Mapping[str, findings.Table],
) -> None:
    """Reports on one generated caption a photo. `labels` has each word's cluster, by k."""
    points, sections = clusters.principal_components(unbinding, 2), []
    pictures = {"map_parts": figures.role_map(points, "part of speech", words.tag, TAGS)}
    for k, label in labels.items():
        described = [_describe(words.word[label == cluster], len(words)) for cluster in range(k)]
        names = [
            f"{i + 1}: {', '.join(w for w, _ in c['words'][:2])}" for i, c in enumerate(described)
        ]
        own = {
            f"map_k{k}": figures.role_map(points, "cluster", label, names),
            f"composition_k{k}": figures.composition(words, label, k),
        }
        pictures |= own
        encoded = [base64.b64encode(png).decode() for png in own.values()]
        sections.append(
            {"k": k, "clusters": described, "map": encoded[0], "composition": encoded[1]}
        )

    finest = labels[max(labels)]
    samples = [
        {
            "name": photo.name,
            "picture": _picture(photo),
            "words": list(
                zip(words.sentences[index], finest[words.sentence == index], strict=True)
            ),
        }
        for index, photo in enumerate(photos[:_SAMPLE_PHOTOS])
    ]
    pages = jinja2.Environment(loader=jinja2.PackageLoader("tpgn_tf.inspection"), autoescape=True)
    page = pages.get_template(REPORT_FILE).render(
        title=title,
        photos=len(photos),
        words=len(words),
        sections=sections,
        samples=samples,
        probes=probes,
        finding=findings.conclusion(causal["Interventions"]),
        interventions=causal["Interventions"],
        patterns=causal.get("Patterns"),
        parts_map=base64.b64encode(pictures["map_parts"]).decode(),
        colours=figures.COLOURS,
    )
    files.write_text(logdir / REPORT_FILE, page)

    earlier = len(list(logdir.glob("events.out.*")))  # TensorBoard shows the highest step.
    writer = tf.summary.create_file_writer(str(logdir))
    with writer.as_default(step=earlier):
        for name, png in pictures.items():
            tf.summary.image(f"roles/{name}", np.asarray(Image.open(io.BytesIO(png)))[None])
            files.write_bytes(logdir / f"{name}.png", png)
    writer.close()


def _describe(members: np.ndarray, total: int) -> dict[str, Any]:
    common = collections.Counter(members).most_common(10)
    return {"share": len(members) / total, "words": [(w, n / len(members)) for w, n in common]}


def _picture(photo: Photo) -> str | None:
    """None where only features were given, or the photo has moved since it was prepared."""
    try:
        return thumbnail_url(photo.path) if photo.path else None
    except TpgnError:
        return None
