"""The page on which people try photos. The server keeps none of them."""

import threading
from collections.abc import Callable
from typing import Any

import flask
from flask import request
from flask.typing import ResponseReturnValue

from tpgn_tf.errors import TpgnError
from tpgn_tf.serving import client, predict_json
from tpgn_tf.serving.batcher import Batcher
from tpgn_tf.serving.contract import MAX_BODY_BYTES, STEERING, ServingError
from tpgn_tf.serving.request_body import Bodies
from tpgn_tf.serving.versions import Versions
from tpgn_tf.vision.photo_reader import read_photo, thumbnail_url

_PATTERNS = {
    "Just the thing": "DET ADJ NOUN",
    "What it does": "DET NOUN VERB ADP DET NOUN",
    "Where it is": "DET NOUN ADP DET ADJ NOUN",
    "Two things": "DET NOUN CCONJ DET NOUN",
    "In detail": "DET ADJ NOUN VERB ADP DET ADJ NOUN ADP DET NOUN",
}
_PHOTOS_AT_ONCE = 2  # A small file can grow into a large PNG, which its body's room does not cover.


def routes(name: str, versions: Versions, batcher: Batcher, bodies: Bodies) -> flask.Blueprint:
    page, turn = flask.Blueprint("page", __name__), threading.Semaphore(_PHOTOS_AT_ONCE)

    @page.get("/")
    def show() -> ResponseReturnValue:
        servable = versions.current
        tags = servable.pattern_tags
        return flask.render_template(
            "index.html",
            name=name,
            takes_photos="image_bytes" in servable.inputs["describe"],
            steers="steer" in servable.inputs,
            pattern_tags=tags,
            patterns={label: p for label, p in _PATTERNS.items() if set(p.split()) <= set(tags)},
            max_bytes=MAX_BODY_BYTES,
        )

    @page.post("/describe")
    def describe() -> ResponseReturnValue:
        """The body is a photo in any format that `tpgn caption` reads. The query steers."""
        servable = versions.current
        steering = {key: request.args.get(key, "").encode() for key in STEERING}
        signature, inputs = ("steer", steering) if any(steering.values()) else ("describe", {})
        if "image_bytes" not in servable.inputs.get(signature, ()):
            raise ServingError(409, "The server now has another model. Reload this page.")
        with turn, bodies.parsed(request, _photo) as (content, thumbnail):
            outputs = batcher(servable.run, signature, [{"image_bytes": content, **inputs}])
        [row] = predict_json.reply(outputs, row_format=True)["predictions"]
        if row["error"]:
            raise ServingError(400, row["error"])
        return _described(row) | {"thumbnail": thumbnail}

    return page


def _photo(read: Callable[[], bytes]) -> tuple[bytes, str]:
    """The photo as the graph reads it, and a thumbnail for a browser that cannot show the file."""
    content = read()
    try:
        image = read_photo(content)
    except TpgnError as error:
        raise ServingError(400, str(error).removeprefix("the photo: ")) from None
    return client.as_jpeg_or_png(content, image), thumbnail_url(image)


def _described(row: dict[str, Any]) -> dict[str, Any]:
    """An R-RNN gives a tree in place of words, and only a model that names things gives tags."""
    beam = zip(row["captions"], row["log_probs"], strict=True)
    columns = ("words", "word_probabilities", "likeliest", "likeliest_probabilities")
    steps = zip(*(row.get(name, ()) for name in columns), strict=True)
    return {
        "caption": row["caption"],
        "log_prob": round(row["log_prob"], 4),
        "confidence": round(row["confidence"], 4),
        "alternatives": [pair for pair in beam if pair[0] not in ("", row["caption"])],
        "steps": [
            {
                "word": word,
                "probability": probability,
                "others": [pair for pair in zip(*others, strict=True) if pair[0] != word][:3],
            }
            for word, probability, *others in steps
            if word
        ],
        "tree": row.get("tree"),
        "tags": [tag for tag in row.get("tags", ()) if tag],
    }
