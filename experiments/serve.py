"""Serves a model over TF Serving's REST routes, with a page at / on which to try photos.

    tpgn serve [--model=M] [--port=8501] [--host=127.0.0.1]

M is a bundled model, a run, an export, or a folder of numbered exports, whose newest is followed.
There is no authentication. On SIGTERM or Ctrl-C, it finishes the requests that have begun.
"""

import functools
import re
import threading
from pathlib import Path

import flask

from tpgn_tf import runtime, saved_models
from tpgn_tf.api.export import export
from tpgn_tf.experiments import command, flags
from tpgn_tf.io import progress, web_server
from tpgn_tf.litert import folder
from tpgn_tf.serving import contract, endpoint
from tpgn_tf.serving.versions import Servable, Versions, given_export

_MODEL = flags.ensemble("an export")
_NAME = flags.DEFINE_string("model_name", None, "Its name in URLs. (default: its folder's)")
_BACKBONE_PATH = flags.backbone_path()
_WORDS = flags.words()
_PRECISION = flags.precision()
_HOST = flags.host()
_PORT = flags.port(8501)
_ALLOWED_HOSTS = flags.DEFINE_multi_string(
    "allowed_host", [], "The name of a proxy in front, as in example.org. May be repeated."
)

# Enough for a full batch and a full queue of single photos, and some to refuse the rest at once.
_THREADS = contract.MAX_BATCH_SIZE + contract.MAX_QUEUED_ROWS + 8


def main(_: list[str]) -> None:
    hosts, stop = [host.lower() for host in _ALLOWED_HOSTS.value], threading.Event()
    if not all(re.fullmatch(r"[\w.-]+", host) for host in hosts):
        raise flags.Error("--allowed_host takes a bare name, with no scheme, port or wildcard")
    if re.search("[/:]", _NAME.value or ""):
        raise flags.Error("--model_name stands in URLs, so it can have no / and no :")

    with web_server.listen(_HOST.value, _PORT.value) as listener:
        address, is_local = web_server.url(listener), web_server.is_local(listener)
        any_host = not (is_local or hosts)
        if not is_local:
            progress.warn("anyone who can reach this port can use it. Put a proxy in front.")

        def load() -> flask.Flask:
            progress.say(f"Loading the model. Until it is ready, {address} answers 503.")
            name, versions = _open_model()
            name = _NAME.value or name
            threading.Thread(target=versions.follow, args=[stop]).start()
            print(f"Serving {name} at {address}, and {address}/v1/models/{name}", flush=True)
            return endpoint.create_app(name, versions, hosts, any_host)

        try:
            web_server.serve(
                endpoint.create_loading_app(hosts, any_host),
                listener,
                load,
                contract.MAX_BYTES_IN_HAND,
                threads=_THREADS,
                max_request_body_size=contract.MAX_BODY_BYTES + 1,
                inbuf_overflow=2**16,  # A larger body waits in a temporary file.
                recv_bytes=2**16,
            )
        finally:
            stop.set()


def _open_model() -> tuple[str, Versions]:
    models = _MODEL.value
    if given := given_export(models):
        flags.refuse(["backbone_path", "words", "import"], "cannot change an export")
        return given[0], Versions(given[1], _load_version)

    name = "+".join(map(saved_models.name_of, models))
    runtime.start_tensorflow()
    from tpgn_tf.naming.nouns import read_words
    from tpgn_tf.serving import export_cache

    words = read_words(_WORDS.value) if _WORDS.value else None
    write = functools.partial(export, models, backbone_path=_BACKBONE_PATH.value, words=words)
    if flags.given(["import"]):
        version = export_cache.temporary(write)
    else:
        version = export_cache.cached(write, models, [_BACKBONE_PATH.value, words])
    with version as path:
        return name, Versions(path, _load_version)


def _load_version(path: Path, number: int) -> Servable:
    if folder.is_export(path):
        from tpgn_tf.serving.litert_servable import LiteRTServable

        flags.refuse(["precision"], folder.IS_FIXED)
        return LiteRTServable(path, number)
    runtime.start_tensorflow()
    from tpgn_tf.serving.servable import SavedModelServable

    return SavedModelServable(path, number, runtime.uses_bfloat16(_PRECISION.value))


if __name__ == "__main__":
    command.run(main)
