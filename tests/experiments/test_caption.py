"""`tpgn caption` with every output at once. A stand-in server spares it TensorFlow's start."""

import http.server
import json
import subprocess
import sys
import threading

import numpy as np
import pytest
from PIL import Image

from tpgn_tf.writers.caption_files import Table


class Model(http.server.BaseHTTPRequestHandler):
    """Numbers its captions, is unsure of the second, and stalls once it has written `limit`."""

    def do_GET(self):
        self.send_error(404)

    def do_POST(self):
        photos = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["instances"]
        if self.server.written >= self.server.limit:
            self.server.stalled.set()
            self.rfile.read()
            return
        rows = [
            {"caption": f"photo {n}", "log_prob": -1, "confidence": float(n != 1), "error": ""}
            for n in range(self.server.written, self.server.written + len(photos))
        ]
        self.server.written += len(photos)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"predictions": rows}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        server.written, server.limit, server.stalled = 0, 1000, threading.Event()
        server.flag = f"--server=http://me:hunter2@127.0.0.1:{server.server_port}/v1/models/m"
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def add_photos(folder, *names):
    folder.mkdir(exist_ok=True)
    for name in names:
        Image.new("RGB", (8, 8)).save(folder / name, "PNG")


def test_a_killed_run_goes_on_and_a_second_one_is_kept_out(tpgn, server, tmp_path):
    add_photos(tmp_path / "trip", *(f"{number:02}.png" for number in range(40)))
    arguments = ["caption", server.flag, "--output=all.csv", "--html=all.html", "trip", "./trip"]
    server.limit, command = 1, [sys.executable, "-m", "tpgn_tf.experiments.dispatcher"]
    with subprocess.Popen([*command, *arguments], cwd=tmp_path, stdout=subprocess.PIPE) as first:
        try:
            assert server.stalled.wait(120)
            assert "another process" in tpgn(*arguments, status=1, cwd=tmp_path).stderr
        finally:
            first.kill()
    assert "hunter2" not in (tmp_path / "all.csv.unfinished").read_text()

    server.limit = 1000
    assert len(tpgn(*arguments, cwd=tmp_path).stdout.splitlines()) == server.written == 40
    rows = Table(tmp_path / "all.csv").rows
    assert [(row["image"], row["caption"]) for row in rows] == [
        (f"trip/{number:02}.png", f"photo {number}") for number in range(40)
    ]
    page = (tmp_path / "all.html").read_text()
    assert page.count("<img") == 40 and "hunter2" not in page + str(rows)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["all.csv", "all.html", "trip"]


def test_withheld_and_bad_photos_are_named_in_escapes_and_the_rest_are_done(tpgn, server, tmp_path):
    add_photos(tmp_path / "trip", "a\x1b[2J.png", "b\n.png", "c\udcff.png")
    (tmp_path / "trip/d\x1b]0;\a.png").touch()
    flags = [server.flag, "--min_confidence=0.5", "--output=all.csv", "--sidecars", "trip"]
    result = tpgn("caption", *flags, "gone", status=1, cwd=tmp_path)
    assert result.stdout == "trip/a\\x1b[2J.png\tphoto 0\ntrip/c\\udcff.png\tphoto 2\n"
    assert "trip/b\\n.png: withheld, as its confidence, 0, is below 0.5" in result.stderr
    assert "d\\x1b]0;\\x07.png: the file is empty" in result.stderr
    assert "gone: No such file" in result.stderr and len(list(tmp_path.glob("trip/*.txt"))) == 2

    lines = tpgn("caption", *flags, "--json", status=1, cwd=tmp_path).stdout.splitlines()
    withheld = json.loads(lines[1])
    assert (withheld["image"], withheld["caption"]) == ("trip/b\n.png", "")
    assert "below 0.5" in withheld["withheld"] and len(lines) == server.written == 3


def test_a_page_is_continued_only_if_it_is_our_own_and_unedited(tpgn, server, tmp_path):
    add_photos(tmp_path, "a.png", "b.png")
    (page := tmp_path / "index.html").write_text("<!doctype html>mine")

    def caption(*arguments, status=0):
        flags = [server.flag, "--html=index.html"]
        return tpgn("caption", *flags, *arguments, status=status, cwd=tmp_path).stderr

    assert "give --overwrite" in caption("a.png", status=2)
    caption("--overwrite", "gone.png", status=1)
    assert page.read_text() == "<!doctype html>mine"
    caption("--overwrite", "a.png")
    caption("b.png")
    assert page.read_text().count("<img") == 2
    assert "has captions by" in caption("--min_confidence=0.5", "a.png", status=1)
    page.write_text(page.read_text().replace("photo 1", "Rex"))
    assert "give --overwrite" in caption("a.png", status=2)


def test_the_default_models_tags_reach_every_output(tpgn, tmp_path):
    from tests.naming.test_naming import photo_of

    np.savez(tmp_path / "new.npz", **{"zoo/1": photo_of("zebra")})
    flags = ["--features=new.npz", "--tags=2", "--output=all.csv", "--html=all.html"]
    _, caption, tags = tpgn("caption", *flags, cwd=tmp_path).stdout.rstrip().split("\t")
    [row] = Table(tmp_path / "all.csv").rows
    assert (row["image"], row["caption"], row["model"]) == ("zoo/1", caption, "coco_tpgn_siglip")
    assert tags.startswith("zebra ") and len(row["tags"]) == 2 and row["tags"][0][0] == "zebra"
    assert f"Tags: {tags}" in (tmp_path / "all.html").read_text()

    (tmp_path / "words.txt").write_text("okapi")
    refusal = tpgn("caption", *flags, "--words=words.txt", status=1, cwd=tmp_path).stderr
    assert "has captions by coco_tpgn_siglip (tags=2 weights=" in refusal and " words=" in refusal
