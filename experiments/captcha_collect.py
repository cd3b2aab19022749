"""Serves a page on which your team describes photos, least-described first.

    tpgn captcha_collect --images=photos --captions=captions.csv

Each description is saved at once. Stopped and run again, it goes on from the file.
"""

import secrets
from pathlib import Path

from absl import flags

from tpgn_tf.captcha import web
from tpgn_tf.captcha.collect import collect_page
from tpgn_tf.captcha.collect.collection import PhotoCollection
from tpgn_tf.experiments import captcha_flags, command, shared_flags

_IMAGES = shared_flags.images()
_CAPTIONS = flags.DEFINE_string(
    "captions", "", "The file to add to: a table if it ends in .csv or .tsv, and else JSON Lines."
)
_HOST = captcha_flags.host()
_PORT = captcha_flags.port(8081)


def main(_: list[str]) -> None:
    command.need(_IMAGES, _CAPTIONS)
    collection = PhotoCollection(list(map(Path, _IMAGES.value)), Path(_CAPTIONS.value))
    with web.listen(_HOST.value, _PORT.value) as listener:
        # Where other machines can connect, only people who are given the link get in.
        local = listener.getsockname()[0] in ("127.0.0.1", "::1")
        key = "" if local else secrets.token_urlsafe(16)
        link = f"{web.url(listener)}/{key}{'/' * bool(key)}"
        print(f"Describe {len(collection.counts):,} photos at {link}", flush=True)
        web.serve(collect_page.create_app(collection, key), listener)


if __name__ == "__main__":
    command.run(main)
