"""The page of `tpgn serve`, in headless Chromium."""

import threading

import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_server

import tpgn_tf
from tests import photo_model
from tpgn_tf.data.captions.reader import read_captions
from tpgn_tf.serving import endpoint
from tpgn_tf.serving.servable import Versions

expect.set_options(timeout=30_000)

GIVE = """async ([kind, bytes]) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(bytes)], `${kind}.png`));
  document.body.dispatchEvent(kind === "drop"
    ? new DragEvent(kind, {dataTransfer: data, bubbles: true})
    : new ClipboardEvent(kind, {clipboardData: data, bubbles: true}));
}"""


@pytest.mark.parametrize(
    ("architecture", "width", "part"), [("tpgn", 320, "Word by word"), ("rrnn", 1280, "Tree")]
)
def test_photos_are_chosen_dropped_and_pasted_and_their_captions_saved(
    browser, exported, tmp_path, architecture, width, part
):
    folder, session = exported(architecture)
    app = endpoint.create_app("tiny", Versions(session.version, False))
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    photos = [tmp_path / "=<b>1.tif", tmp_path / "2.png"]
    for seed, photo in enumerate(photos):
        photo_model.picture(seed).save(photo)
    (tmp_path / "empty.jpg").touch()
    want, problems = [c.text for c in tpgn_tf.load(folder).caption_all(photos)], []

    with browser.new_context(viewport={"width": width, "height": 700}) as context:
        page, origin = context.new_page(), f"http://127.0.0.1:{server.port}"
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: "Policy" in line.text and problems.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(origin) or problems.append(sent.url))
        page.goto(origin)
        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name="Choose photos").focus()
            page.keyboard.press("Enter")
        chooser.value.set_files([photos[0], tmp_path / "empty.jpg"])
        expect(page.get_by_role("status")).to_contain_text("1 captioned, 1 failed")
        expect(page.get_by_role("listitem").last).to_contain_text("the file is empty")
        expect(page.get_by_role("img", name="Your photo =<b>1.tif")).to_be_visible()

        page.get_by_text("Alternatives").focus()
        for key in ("Enter", "Tab", "Enter"):
            page.keyboard.press(key)
        expect(page.get_by_text(part, exact=True)).to_be_focused()
        expect(page.locator("details[open] :is(table, svg)")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= width

        for count, kind in enumerate(["drop", "paste"], start=2):
            page.evaluate(GIVE, [kind, list(photos[1].read_bytes())])
            expect(page.get_by_role("status")).to_contain_text(f"{count} captioned")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download as CSV").click()
        download.value.save_as(saved := tmp_path / "captions.csv")
    server.shutdown()
    assert not problems and '"\'=<b>1.tif"' in saved.read_text()
    rows = [(photo.name, *photo.captions) for photo in read_captions([saved])]
    assert rows == [("=<b>1.tif", want[0]), ("drop.png", want[1]), ("paste.png", want[1])]
