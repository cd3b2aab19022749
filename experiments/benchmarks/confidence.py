"""Measures how well a model's confidence sorts its captions, and whether it knows a non-photo.

    tpgn benchmark confidence [--model=M] --data_dir=DIR [--split=test]

It draws its own charts, pages of text, noise and blank frames.
"""

import io
import json
import textwrap
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont

import tpgn_tf
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.evaluation.cider import CiderD, scored_tokens
from tpgn_tf.experiments import command, flags

_MODEL = flags.model()
_DATA_DIR = flags.data_dir()
_SPLIT = flags.split("test")


def chart(kind: str) -> Image.Image:
    figure, file = Figure(), io.BytesIO()
    values = np.random.default_rng(0).uniform(1, 9, 7)
    axes = figure.subplots()
    getattr(axes, kind)(*([values] if kind == "pie" else [range(7), values]))
    axes.set_title("Sales by day")
    figure.savefig(file)
    return Image.open(file)


def page(text: str, ink: str, paper: str, size: int) -> Image.Image:
    image = Image.new("RGB", (900, 640), paper)
    ImageDraw.Draw(image).text((30, 30), text, ink, ImageFont.load_default(size))
    return image


def non_photos() -> dict[str, Image.Image]:
    random, source = np.random.default_rng(0), Path(__file__).read_text("utf-8")
    prose = textwrap.fill(" ".join([__doc__] * 12), 140)
    return {
        **{f"{kind} chart": chart(kind) for kind in ("bar", "plot", "scatter", "pie")},
        "page of prose": page(prose, "black", "white", 16),
        "screen of code": page(source, "lightgreen", "black", 14),
        "message": page("Your order has been sent.\n\nThank you.", "black", "whitesmoke", 48),
        "colour noise": Image.fromarray(random.integers(256, size=(224, 224, 3), dtype=np.uint8)),
        "grey noise": Image.fromarray(random.integers(256, size=(480, 640), dtype=np.uint8)),
        **{
            f"{c} frame": Image.new("RGB", (640, 480), c)
            for c in ("white", "black", "grey", "blue")
        },
    }


def main(_: list[str]) -> None:
    command.need(_DATA_DIR)
    dataset, model = Dataset.open(Path(_DATA_DIR.value)), tpgn_tf.load(_MODEL.value)
    model.keras_model.spec.require_features_of(dataset, _MODEL.value)
    photos = dataset.split(_SPLIT.value)
    captions = [best for [best] in model.caption_features(dataset.features_of(photos))]
    cider = CiderD.of_tokenized([photo.tokens for photo in photos])
    words = (" ".join(caption.words).split() for caption in captions)
    scores = np.array([cider.score(i, scored_tokens(each)) for i, each in enumerate(words)])
    confidences = np.array([caption.confidence for caption in captions])
    thirds = [float(scores[third].mean()) for third in np.array_split(confidences.argsort(), 3)]
    print(json.dumps({"cider_by_third": thirds, "ratio": thirds[2] / thirds[0]}))
    pictures = non_photos()
    for kind, caption in zip(pictures, model.caption_all(pictures.values()), strict=True):
        below = 100 * np.mean(confidences < caption.confidence)
        print(f"{kind:16}{caption.confidence:6.3f}, above {below:4.1f}% of photos: {caption.text}")


if __name__ == "__main__":
    command.run(main)
