"""Serves a page on which your team describes photos, least-described first.

    tpgn captcha_collect --images=photos --captions=captions.csv

Each description is saved at once. Stopped and run again, it goes on from the file.
"""

from pathlib import Path

from tpgn_tf.captcha import web
from tpgn_tf.captcha.collect import page
from tpgn_tf.captcha.collect.collection import PhotoCollection
from tpgn_tf.experiments import command, flags
from tpgn_tf.io import web_server

_IMAGES = flags.images()
_CAPTIONS = flags.DEFINE_string(
    "captions", "", "The file to add to: a table if it ends in .csv or .tsv, and else JSON Lines."
)
_HOST = flags.host()
_PORT = flags.port(8081)


def main(_: list[str]) -> None:
    command.need(_IMAGES, _CAPTIONS)
    collection = PhotoCollection(list(map(Path, _IMAGES.value)), Path(_CAPTIONS.value))
    with web_server.listen(_HOST.value, _PORT.value) as listener:
        # Where other machines can connect, only people who are given the link get in.
        key = "" if web_server.is_local(listener) else collection.team.key
        link = web_server.url(listener) + (f"/{key}/" if key else "/")
        print(f"Describe {len(collection.counts):,} photos at {link}", flush=True)
        web.serve(page.create_app(collection, key), listener)


if __name__ == "__main__":
    command.run(main)
