"""A client for TF Serving's REST API. Imports no TensorFlow."""

import base64
import contextlib
import functools
import io
import itertools
import math
import re
import time
import urllib.parse
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import requests
from PIL import Image
from requests.adapters import HTTPAdapter, Retry

from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.io import progress
from tpgn_tf.results import Caption
from tpgn_tf.serving.contract import (
    LOADING,
    MAX_BATCH_SIZE,
    MAX_BODY_BYTES,
    MAX_PIXELS,
    WEIGHTS_HEADER,
)
from tpgn_tf.vision.photo_reader import read_photo

_PHOTOS_PER_REQUEST = MAX_BATCH_SIZE // 2
_MAX_PHOTO_BYTES = MAX_BODY_BYTES // 2  # In one request. Base64 adds a third.
RETRIES = 7  # They take 24 s, in which TF Serving has loaded a model and opened its port.


def without_password(url: str) -> str:
    """The URL without its user, password and query, even if it is malformed."""
    return re.sub(r"^(\w+://)?.*@", r"\1", url, flags=re.DOTALL).partition("?")[0]


class Client:
    """Captions photos on a server.

    Args:
      url: A model's, or for `tpgn serve` only `HOST:PORT`. It may hold a user and a password.
      timeout: Seconds to wait for a connection, and then for a reply.
      retries: Further tries after a failed connection, a timeout or a busy server, with pauses that
        double from half a second to eight. A server that is loading gets `timeout` for each try.
    """

    def __init__(self, url: str, timeout: float = 60, retries: int = RETRIES) -> None:
        self._url, self._timeout, self._retries = _split(url), timeout, retries
        policy = _Retry(
            retries,
            allowed_methods=["GET", "POST"],
            status_forcelist=[429, 502, 503, 504],
            backoff_factor=0.25,
            backoff_max=8,
            raise_on_status=False,
            respect_retry_after_header=False,
        )
        self._session = requests.Session()
        self._session.mount(f"{self._url.scheme}://", HTTPAdapter(max_retries=policy))

    @property
    def address(self) -> str:
        """The model's URL, with no password in it."""
        return self._url_of(self._model_path)

    @functools.cached_property
    def version(self) -> str:
        """The served version's number and, from `tpgn serve`, a digest of its weights; or ""."""
        response = self._send("GET", self._model_path)
        try:
            statuses = response.json()["model_version_status"]
            number = max(int(s["version"]) for s in statuses if s["state"] == "AVAILABLE")
        except (ValueError, KeyError, TypeError):
            return ""
        return f"{number} {response.headers.get(WEIGHTS_HEADER, '')}".strip()

    def stream(
        self,
        photos: Iterable[Path],
        pattern: str = "",
        like: str = "",
        ban: Sequence[str] = (),
        require: Sequence[str] = (),
    ) -> Iterator[Caption | TpgnError]:
        """Yields each photo's caption or its own error. Raises if the server fails as a whole."""
        if any("," in phrase for phrase in (*ban, *require)):
            raise UsageError(
                "A server takes no comma in `ban` or `require`. Give each phrase apart."
            )
        steering = {"pattern": pattern, "like": like}
        steering |= {"ban": ",".join(ban), "require": ",".join(require)}
        remaining = iter(photos)
        while batch := list(itertools.islice(remaining, _PHOTOS_PER_REQUEST)):
            contents = [_encode(photo) for photo in batch]
            replies = iter(self._predict([c for c in contents if isinstance(c, bytes)], steering))
            for photo, content in zip(batch, contents, strict=True):
                reply = next(replies) if isinstance(content, bytes) else content
                if isinstance(reply, str):
                    reply = TpgnError(f"{photo}: the server says: {reply}")
                yield reply

    @functools.cached_property
    def _model_path(self) -> str:
        """`tpgn serve` tells the name of its model. TF Serving does not."""
        path = self._url.path.rstrip("/").removesuffix(":predict")
        if "/v1/models/" in path:
            return path
        models = path.removesuffix("/v1/models") + "/v1/models"
        response = self._send("GET", models)
        if response.status_code not in (200, 400, 404):
            raise self._refusal(models, response)
        with contextlib.suppress(ValueError, LookupError, TypeError):
            return f"{models}/{urllib.parse.quote(response.json()['models'][0])}"
        raise TpgnError(
            f"{self._url_of(path)} does not tell its model's name. Give "
            f"`server={self._url_of(models)}/NAME`."
        )

    def _predict(self, contents: list[bytes], steering: dict[str, str]) -> list[Caption | str]:
        if not contents:
            return []
        if len(contents) > 1 and sum(map(len, contents)) > _MAX_PHOTO_BYTES:
            return [reply for content in contents for reply in self._predict([content], steering)]
        photos = [{"b64": base64.b64encode(content).decode()} for content in contents]
        body: dict[str, Any] = {"instances": photos}
        if any(steering.values()):
            rows = [{"image_bytes": photo, **steering} for photo in photos]
            body = {"signature_name": "steer", "instances": rows}
        path = f"{self._model_path}:predict"
        response = self._send("POST", path, body)
        with contextlib.suppress(ValueError, KeyError, TypeError):
            pairs = zip(contents, response.json()["predictions"], strict=True)
            return [row["error"] or _caption(row) for _, row in pairs]
        raise self._refusal(path, response)

    def _send(self, method: str, path: str, body: Any = None) -> requests.Response:
        url, tries = self._url._replace(path=path).geturl(), self._retries + 1
        deadline = time.monotonic() + tries * self._timeout
        while True:
            try:
                response = self._session.request(method, url, json=body, timeout=self._timeout)
            except requests.RequestException as error:
                timed_out = "timed out" in str(error)
                cause = f"no reply in {self._timeout:g} s" if timed_out else "no connection"
                raise TpgnError(
                    f"{self._url_of(path)}: {cause}, after {tries} tries. Check that the server "
                    "runs and that this is its REST port, or raise `timeout`."
                ) from None
            loading = response.status_code == 503 and LOADING in response.text
            if not loading or time.monotonic() > deadline:
                return response
            time.sleep(0.5)

    def _refusal(self, path: str, response: requests.Response) -> TpgnError:
        try:
            cause = str(response.json()["error"])
        except (ValueError, KeyError, TypeError):
            cause = f"not the reply of a `tpgn export` model: {response.text[:200]!r}"
        return TpgnError(f"{self._url_of(path)}: HTTP {response.status_code}: {cause}")

    def _url_of(self, path: str) -> str:
        return without_password(f"{self._url.scheme}://{self._url.netloc}") + path


class _Retry(Retry):
    def sleep(self, response: Any = None) -> None:
        if len(self.history) == 3:
            progress.say("The server does not answer yet. Trying again.")
        super().sleep(response)


def _split(url: str) -> urllib.parse.SplitResult:
    """A password with a bare / ? or # would end the host early, and be sent to the wrong one."""
    with contextlib.suppress(ValueError):
        parts = urllib.parse.urlsplit(url if "://" in url else f"http://{url}")
        has_host = parts.hostname and parts.port != 0 and url.count("@") == parts.netloc.count("@")
        if parts.scheme in ("http", "https") and has_host:
            return parts
    hint = " In a password, write / as %2F, ? as %3F and # as %23." if "@" in url else ""
    raise UsageError(
        f"`server={without_password(url)}` is no URL. Write http://HOST:8501/v1/models/NAME.{hint}"
    )


def _caption(row: dict[str, Any]) -> Caption:
    log_prob, confidence = float(row["log_prob"]), float(row["confidence"])
    return Caption(str(row["caption"]), log_prob, tree=row.get("tree"), confidence=confidence)


def _encode(photo: Path) -> bytes | TpgnError:
    try:
        image = read_photo(photo)
        return as_jpeg_or_png(photo.read_bytes(), image)
    except TpgnError as error:
        return error
    except OSError as error:  # It was deleted between the two reads.
        return TpgnError(f"{photo}: {error.strerror}. Check the path.")


def as_jpeg_or_png(content: bytes, image: Image.Image) -> bytes:
    """A JPEG as it is, and anything else, or anything too large, as a PNG of its `image`."""
    is_jpeg = content.startswith(b"\xff\xd8\xff") and len(content) <= _MAX_PHOTO_BYTES
    if is_jpeg and math.prod(Image.open(io.BytesIO(content)).size) <= MAX_PIXELS:
        return content
    if (excess := image.width * image.height / min(MAX_PIXELS, _MAX_PHOTO_BYTES // 3)) > 1:
        image = image.reduce(math.ceil(math.sqrt(excess)))
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1, exif=b"")
    return buffer.getvalue()
