"""Serves a model over TF Serving's REST routes, with a page at / on which to try photos.

    tpgn serve [--model=M] [--port=8501] [--host=127.0.0.1]

M is a bundled model, a run, or a folder of `tpgn export`, whose newest version is followed. There
is no authentication. On SIGTERM or Ctrl-C, it finishes the requests that have begun.
"""

import threading

from tpgn_tf import runtime
from tpgn_tf.experiments import command, flags
from tpgn_tf.io import progress, web_server
from tpgn_tf.serving import contract

_MODEL = flags.ensemble()
_NAME = flags.DEFINE_string("model_name", None, "Its name in URLs. (default: its folder's)")
_BACKBONE_PATH = flags.backbone_path()
_PRECISION = flags.precision()
_HOST = flags.host()
_PORT = flags.port(8501)

# Enough for a full batch and a full queue of single photos, and some to refuse the rest at once.
_THREADS = contract.MAX_BATCH_SIZE + contract.MAX_QUEUED_ROWS + 8


def main(_: list[str]) -> None:
    with web_server.listen(_HOST.value, _PORT.value) as listener:
        runtime.start_tensorflow()
        from tpgn_tf.serving import endpoint, source
        from tpgn_tf.serving.servable import Versions

        name, folder = source.export_of(_MODEL.value, flags.optional_path(_BACKBONE_PATH))
        name, versions = (
            _NAME.value or name,
            Versions(folder, runtime.uses_bfloat16(_PRECISION.value)),
        )
        if not web_server.is_local(listener):
            progress.warn("anyone who can reach this port can use it. Put a proxy in front.")
        follower = threading.Thread(target=versions.follow, args=[stop := threading.Event()])
        follower.start()
        try:
            address = web_server.url(listener)
            print(f"Serving {name} at {address}, and {address}/v1/models/{name}", flush=True)
            app, most = endpoint.create_app(name, versions), contract.MAX_BODY_BYTES
            web_server.serve(app, listener, threads=_THREADS, max_request_body_size=most + 1)
        finally:
            stop.set()


if __name__ == "__main__":
    command.run(main)
