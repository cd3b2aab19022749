"""Gives a LiteRT export the signatures with which a SavedModel captions. Imports no TensorFlow."""

import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tpgn_tf.decoding.captions import Written
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.litert.decoder import LiteRTDecoder
from tpgn_tf.litert.folder import BACKBONE_FILE, Folder
from tpgn_tf.serving import contract
from tpgn_tf.serving.predict_json import Inputs
from tpgn_tf.serving.versions import Servable
from tpgn_tf.text.vocabulary import END, PAD
from tpgn_tf.vision.backbone_spec import EXTERNAL
from tpgn_tf.vision.litert_backbone import LiteRTBackbone

_DESCRIBING = ("describe", "steer")


class LiteRTServable(Servable):
    """It has serving_default, from_features, describe and steer."""

    def __init__(self, path: Path, version: int) -> None:
        folder = Folder.open(path)
        self.version, self.digest, self._decoder = version, folder.digest, LiteRTDecoder(folder)
        self.pattern_tags, self._options = self._decoder.pattern_tags, self._decoder.options(1)
        features: Inputs = {"features": self._decoder.spec.feature_width}
        photo = features
        if self._decoder.spec.backbone.name != EXTERNAL:
            photo, self._backbone = {"image_bytes": None}, LiteRTBackbone(path / BACKBONE_FILE)
        self.inputs = {
            "serving_default": photo,
            "from_features": features,
            "describe": photo,
            "steer": {**photo, **dict.fromkeys(contract.STEERING)},
        }
        self.signature_defs = {name: self._definition(name) for name in self.inputs}

    def run(self, signature: str, rows: list[dict[str, Any]]) -> dict[str, np.ndarray]:
        outputs = self._blank(signature, len(rows))
        for index, (row, features) in enumerate(zip(rows, self._features(rows), strict=True)):
            try:
                if isinstance(features, TpgnError):
                    raise features
                options = self._steered(row) if signature == "steer" else self._options
                answer = self._answer(features, options, signature in _DESCRIBING)
            except TpgnError as error:
                answer = {"error": str(error).removeprefix("the photo: ")}
            for name in answer.keys() & outputs.keys():
                values = _encoded(answer[name]) if outputs[name].dtype == object else answer[name]
                place: Any = (index, *map(slice, np.shape(values)))
                outputs[name][place] = values
        return outputs

    def _features(self, rows: list[dict[str, Any]]) -> Iterator[np.ndarray | TpgnError]:
        if "features" in rows[0]:
            for vector in (row["features"] for row in rows):
                yield vector if np.isfinite(vector).all() else TpgnError(contract.NOT_FINITE)
            return
        photos = [_checked(row["image_bytes"]) for row in rows]
        found = self._backbone.extract([photo for photo in photos if isinstance(photo, bytes)])
        for photo in photos:
            yield next(found) if isinstance(photo, bytes) else photo

    def _steered(self, row: dict[str, Any]) -> DecodingOptions:
        given: dict[str, Any] = {}
        for name in contract.STEERING:
            if len(row[name]) > contract.MAX_TEXT_BYTES:
                raise UsageError(f"`{name}` takes up to {contract.MAX_TEXT_BYTES} bytes")
            given[name] = row[name].decode(errors="replace").strip()
        for name in ("ban", "require"):
            given[name] = [phrase for phrase in given[name].split(",") if phrase.strip()]
        if len(given["ban"]) > contract.MAX_BANNED:
            raise UsageError(f"`ban` takes up to {contract.MAX_BANNED} words or phrases")
        return self._decoder.options(1, **given)

    def _answer(self, features: Any, options: DecodingOptions, describe: bool) -> dict[str, Any]:
        """One row of outputs, without its padding."""
        decoder = self._decoder
        written = decoder.write(features[None], options)
        [beam] = decoder.captions(written, options.beam_size)
        if not beam:
            raise TpgnError(contract.NO_CAPTION)
        answer = {
            "caption": beam[0].text,
            "log_prob": beam[0].log_prob,
            "confidence": beam[0].confidence,
            "tree": beam[0].tree,
            "captions": [caption.text for caption in beam],
            "log_probs": [caption.log_prob for caption in beam],
        }
        if describe and decoder.open_nouns:
            [places], [answer["tag_scores"]] = decoder.tags(features[None], contract.TAGS)
            answer["tags"] = [decoder.open_nouns.tags[place] for place in places]
        if describe and not decoder.spec.grammar:
            answer |= self._word_by_word(written)
        return answer

    def _word_by_word(self, written: Written) -> dict[str, Any]:
        """An open noun has its stand-in's probability, and takes its place. "" is the end token."""
        is_word = written.words[0, 0] != PAD
        words, own = written.words[0, 0, is_word, None], written.actions[0, 0, is_word, None]
        probabilities = self._decoder.word_probabilities(written.features[0], own[:, 0])
        likeliest = np.argsort(-probabilities, 1, "stable")[:, : contract.LIKELIEST_WORDS]
        tokens = np.array([""] * (END + 1) + list(self._decoder.tokens[END + 1 :]), object)
        return {
            "words": tokens[words[:, 0]],
            "word_probabilities": np.take_along_axis(probabilities, own, 1)[:, 0],
            "likeliest": tokens[np.where(likeliest == own, words, likeliest)],
            "likeliest_probabilities": np.take_along_axis(probabilities, likeliest, 1),
        }

    def _blank(self, signature: str, rows: int) -> dict[str, np.ndarray]:
        """A signature's outputs, as empty strings and zeros."""
        texts: dict[str, tuple[int, ...]] = {"caption": (), "error": ()}
        numbers: dict[str, tuple[int, ...]] = {"log_prob": (), "confidence": ()}
        options, describes = self._options, signature in _DESCRIBING
        if describes or options.decoder == "diverse_beam":
            texts["captions"] = numbers["log_probs"] = (options.beam_size,)
        if describes and (nouns := self._decoder.open_nouns):
            texts["tags"] = numbers["tag_scores"] = (min(contract.TAGS, len(nouns.tags)),)
        if self._decoder.spec.grammar:
            texts["tree"] = ()
        elif describes:
            texts["words"] = numbers["word_probabilities"] = (options.max_length,)
            each = options.max_length, contract.LIKELIEST_WORDS
            texts["likeliest"] = numbers["likeliest_probabilities"] = each
        blank = {name: np.full((rows, *shape), b"", object) for name, shape in texts.items()}
        return blank | {name: np.zeros((rows, *shape), "f4") for name, shape in numbers.items()}

    def _definition(self, signature: str) -> dict[str, Any]:
        widths, outputs = self.inputs[signature].items(), self._blank(signature, 1).items()
        return {
            "inputs": {n: _tensor_info(n, not w, [w] if w else []) for n, w in widths},
            "outputs": {n: _tensor_info(n, x.dtype == object, x.shape[1:]) for n, x in outputs},
            "method_name": "tensorflow/serving/predict",
        }


def _checked(content: bytes) -> bytes | TpgnError:
    """It takes the photos that a SavedModel does, which bounds the memory for decoding them."""
    try:
        size = Image.open(io.BytesIO(content), formats=["JPEG", "PNG"]).size
    except Image.DecompressionBombError:
        return TpgnError(contract.TOO_LARGE)
    except Exception:  # Each of Pillow's parsers has its own.
        return TpgnError(contract.NOT_A_PHOTO)
    return content if math.prod(size) <= contract.MAX_PIXELS else TpgnError(contract.TOO_LARGE)


def _tensor_info(name: str, is_text: bool, shape: Any) -> dict[str, Any]:
    sizes = [{"size": str(size), "name": ""} for size in (-1, *shape)]
    return {
        "name": f"{name}:0",
        "dtype": "DT_STRING" if is_text else "DT_FLOAT",
        "tensor_shape": {"dim": sizes, "unknown_rank": False},
    }


_encoded = np.frompyfunc(lambda text: text.encode(errors="replace"), 1, 1)
