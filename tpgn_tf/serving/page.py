"""The page on which people try photos. It keeps none."""

import threading
from typing import TYPE_CHECKING, Any

import flask
from flask.typing import ResponseReturnValue

from tpgn_tf.errors import TpgnError
from tpgn_tf.grammar.brackets import parse_tree
from tpgn_tf.grammar.drawing import draw_svg
from tpgn_tf.serving import client, predict_json
from tpgn_tf.serving.batcher import Batcher
from tpgn_tf.serving.contract import MAX_BODY_BYTES, ServingError
from tpgn_tf.vision.photo_reader import read_photo, thumbnail_url

if TYPE_CHECKING:
    from tpgn_tf.serving.servable import Versions


def routes(name: str, versions: "Versions", batcher: Batcher) -> flask.Blueprint:
    page, readers = flask.Blueprint("page", __name__), threading.Semaphore(2)

    @page.get("/")
    def show() -> ResponseReturnValue:
        takes_photos = versions.current.inputs["serving_default"].shape.rank == 1
        settings = {"name": name, "takes_photos": takes_photos, "most_bytes": MAX_BODY_BYTES}
        return flask.render_template("index.html", **settings)

    @page.post("/describe")
    def describe() -> ResponseReturnValue:
        """Takes the bytes of a photo in any format that `tpgn caption` reads."""
        servable, content = versions.current, flask.request.get_data(cache=False)
        signature = "describe" if "describe" in servable.inputs else "serving_default"
        if servable.inputs[signature].shape.rank != 1:
            raise ServingError(400, "This model takes features, and not photos.")
        try:
            with readers:  # Each holds a photo at full size.
                image = read_photo(content)
                content, thumbnail = client.for_the_graph(content, image), thumbnail_url(image)
                del image
        except TpgnError as error:
            raise ServingError(400, str(error).removeprefix("the photo: ")) from None
        outputs = batcher(servable.run, signature, [content])
        [row] = predict_json.reply(outputs, in_rows=True)["predictions"]
        if row["error"]:
            raise ServingError(400, row["error"])
        return _described(row) | {"thumbnail": thumbnail}

    return page


def _described(row: dict[str, Any]) -> dict[str, Any]:
    """An export of an earlier release has no alternatives and no steps."""
    caption = client.caption_of(row)
    others = zip(row.get("captions", ()), row.get("log_probs", ()), strict=True)
    columns = ("words", "word_probabilities", "likeliest", "likeliest_probabilities")
    steps = [
        {
            "word": word,
            "probability": chance,
            "others": [pair for pair in zip(*rivals, strict=True) if pair[0] != word][:3],
        }
        for word, chance, *rivals in zip(*(row.get(name, ()) for name in columns), strict=True)
        if word
    ]
    return {
        "caption": caption.text,
        "log_prob": round(caption.log_prob, 4),
        "confidence": round(caption.confidence, 4),
        "alternatives": [(text, value) for text, value in others if text not in ("", caption.text)],
        "steps": steps,
        "tree": caption.tree,
        "drawing": caption.tree and draw_svg(parse_tree(caption.tree)),
    }
