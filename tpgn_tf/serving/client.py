"""A client for TF Serving's REST API. Imports no TensorFlow."""

import base64
import contextlib
import io
import itertools
import math
import urllib.parse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import requests
from PIL import Image
from requests.adapters import HTTPAdapter, Retry

from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress
from tpgn_tf.results import Caption
from tpgn_tf.saved_models import DEFAULT_MODEL
from tpgn_tf.serving.contract import MAX_BATCH_SIZE, MAX_BODY_BYTES, MAX_PIXELS
from tpgn_tf.vision.photo_reader import read_photo

_PHOTOS_PER_REQUEST = MAX_BATCH_SIZE // 2
_MOST_BYTES = MAX_BODY_BYTES // 2  # Of photos in a request. Base64 adds a third.
RETRIES = 7  # They take 24 s, in which TF Serving has loaded a model and opened its port.


def predict_url(url: str) -> str:
    """Completes `host:8501`, or a model's address, to its `:predict` route."""
    try:
        parts = urllib.parse.urlsplit(url if "://" in url else f"http://{url}")
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise TpgnError(f"`server={url}` is no URL. Write http://HOST:8501/v1/models/NAME.")
    path = parts.path.rstrip("/").removesuffix(":predict")
    if "/v1/models/" not in path:
        path += f"/v1/models/{DEFAULT_MODEL}"
    return parts._replace(path=f"{path}:predict").geturl()


class Client:
    """Captions photos on a server.

    Args:
      timeout: Seconds to wait for a connection, and then for a reply.
      retries: Further tries after a failed connection, a timeout or a busy server, with pauses that
        double from half a second to eight.
    """

    def __init__(self, url: str, timeout: float = 60, retries: int = RETRIES) -> None:
        self._url, self._timeout, self._retries = predict_url(url), timeout, retries
        self._names_no_model = "/v1/models/" not in url
        policy = _Retry(
            retries,
            allowed_methods=["POST"],
            status_forcelist=[429, 502, 503, 504],
            backoff_factor=0.25,
            backoff_max=8,
            raise_on_status=False,
            respect_retry_after_header=False,
        )
        self._session = requests.Session()
        self._session.mount(self._url.partition(":")[0] + "://", HTTPAdapter(max_retries=policy))

    @property
    def _shown(self) -> str:
        return self._url.rpartition("@")[2]  # Without any password.

    def stream(self, photos: Iterable[Path]) -> Iterator[Caption | TpgnError]:
        """Yields each photo's caption or its own error. Raises if the server fails as a whole."""
        remaining = iter(photos)
        while batch := list(itertools.islice(remaining, _PHOTOS_PER_REQUEST)):
            contents = [_encode(photo) for photo in batch]
            replies = iter(self._predict([c for c in contents if isinstance(c, bytes)]))
            for photo, content in zip(batch, contents, strict=True):
                reply = next(replies) if isinstance(content, bytes) else content
                yield (
                    TpgnError(f"{photo}: the server says: {reply}")
                    if isinstance(reply, str)
                    else reply
                )

    def _predict(self, contents: list[bytes]) -> list[Caption | str]:
        if not contents:
            return []
        if len(contents) > 1 and sum(map(len, contents)) > _MOST_BYTES:
            return [reply for content in contents for reply in self._predict([content])]
        body = {"instances": [{"b64": base64.b64encode(content).decode()} for content in contents]}
        try:
            response = self._session.post(self._url, json=body, timeout=self._timeout)
            if response.status_code == 404 and self._found_the_name():
                response = self._session.post(self._url, json=body, timeout=self._timeout)
        except requests.RequestException as error:
            cause = (
                f"no reply in {self._timeout:g} s" if "timed out" in str(error) else "no connection"
            )
            raise TpgnError(
                f"{self._shown}: {cause}, after {self._retries + 1} tries. Check that the server "
                "runs and that this is its REST port, or raise `timeout`."
            ) from None
        try:
            reply = response.json()
            if response.ok:
                pairs = zip(contents, reply["predictions"], strict=True)
                return [row["error"] or caption_of(row) for _, row in pairs]
            cause = str(reply["error"])
        except (ValueError, KeyError, TypeError):
            cause = f"not the reply of a `tpgn export` model: {response.text[:200]!r}"
        raise TpgnError(f"{self._shown}: HTTP {response.status_code}: {cause}")

    def _found_the_name(self) -> bool:
        """`tpgn serve` tells the name of its model, though TF Serving does not."""
        models = self._url.partition("/v1/models/")[0] + "/v1/models"
        with contextlib.suppress(ValueError, LookupError, TypeError):
            if self._names_no_model:
                name = self._session.get(models, timeout=self._timeout).json()["models"][0]
                self._url = f"{models}/{urllib.parse.quote(name)}:predict"
                return True
        return False


class _Retry(Retry):
    def sleep(self, response: Any = None) -> None:
        if len(self.history) == 3:
            progress.say("The server does not answer yet. Trying again.")
        super().sleep(response)


def caption_of(row: dict[str, Any]) -> Caption:
    text, log_prob = str(row["caption"]), float(row["log_prob"])
    unfitted = math.exp(log_prob / (len(text.split()) + 1))  # For an export that has no confidence.
    return Caption(text, log_prob, (), row.get("tree"), float(row.get("confidence", unfitted)))


def _encode(photo: Path) -> bytes | TpgnError:
    try:
        image = read_photo(photo)
    except TpgnError as error:
        return error
    return for_the_graph(photo.read_bytes(), image)


def for_the_graph(content: bytes, image: Image.Image) -> bytes:
    """A JPEG as it is, and anything else, or anything too large, as a PNG of its `image`."""
    is_jpeg = content.startswith(b"\xff\xd8\xff") and len(content) <= _MOST_BYTES
    if is_jpeg and math.prod(Image.open(io.BytesIO(content)).size) <= MAX_PIXELS:
        return content
    if (excess := image.width * image.height / min(MAX_PIXELS, _MOST_BYTES // 3)) > 1:
        image = image.reduce(math.ceil(math.sqrt(excess)))
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1, exif=b"")
    return buffer.getvalue()
