"""The page of `tpgn serve`, in headless Chromium."""

import contextlib
import csv
import re
import threading
import types

import numpy as np
import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_server

import tpgn_tf
from tests import photo_model
from tpgn_tf.data.captions.reader import read_captions
from tpgn_tf.grammar.tree import parse_tree
from tpgn_tf.serving import endpoint
from tpgn_tf.serving.contract import STEERING

expect.set_options(timeout=30_000)

GIVE = """async ([kind, bytes]) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(bytes)], "image.png"));
  document.body.dispatchEvent(kind === "drop"
    ? new DragEvent(kind, {dataTransfer: data, bubbles: true})
    : new ClipboardEvent(kind, {clipboardData: data, bubbles: true}));
}"""
# What sticks out of the card, and each word that is broken over two lines.
LAYOUT_FAULTS = """card => {
  const edge = card.getBoundingClientRect(), faults = [];
  const texts = document.createTreeWalker(card, NodeFilter.SHOW_TEXT), range = new Range();
  while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(/\\w+/g)) {
    range.setStart(texts.currentNode, word.index);
    range.setEnd(texts.currentNode, word.index + word[0].length);
    const boxes = [...range.getClientRects()];
    if (boxes.some(b => b.top != boxes[0].top || b.left < edge.left || b.right > edge.right))
      faults.push(word[0]);
  }
  return faults;
}"""


class Echo:
    """A servable whose caption repeats how it was steered."""

    def __init__(self, pattern_tags=("DET", "ADJ", "NOUN"), **outputs):
        photo = {"image_bytes": None}
        self.inputs = {"describe": photo, "steer": photo | dict.fromkeys(STEERING)}
        self.current, self.pattern_tags, self.outputs = self, pattern_tags, outputs

    def run(self, signature, rows):
        answers = [self._answer(row) for row in rows]
        columns = {name: np.array([each[name] for each in answers]) for name in answers[0]}
        return {
            name: np.char.encode(x).astype(object) if x.dtype.kind == "U" else x
            for name, x in columns.items()
        }

    def _answer(self, row):
        asked = [f"{name}={row[name].decode()}" for name in STEERING if row.get(name)]
        caption = " ".join(["a dog", *asked])
        return {
            "caption": caption,
            "captions": [caption, "a <b>cat</b>", ""],
            "log_prob": -2.0,
            "log_probs": [-2.0, -2.0 + np.log(0.25), 0],
            "confidence": 0.05 if asked else 0.8,
            "tags": ["dog", "tennis ball"],
            "error": "no such word: zebra" if "zebra" in caption else "",
        } | self.outputs


@pytest.fixture
def visit(browser, tmp_path):
    """Opens the page of a server. No test may end with a script error or an outside request."""
    problems, photo = [], tmp_path / "dog.png"
    photo_model.picture(1).save(photo)
    with contextlib.ExitStack() as stack:

        def open_page(versions, width=1280):
            app = endpoint.create_app("tiny", versions)
            server = make_server("127.0.0.1", 0, app, threaded=True)
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            stack.callback(server.shutdown)
            size, origin = {"width": width, "height": 700}, f"http://127.0.0.1:{server.port}"
            page = stack.enter_context(browser.new_context(viewport=size)).new_page()
            page.on("pageerror", lambda error: problems.append(error))
            page.on("console", lambda line: "Policy" in line.text and problems.append(line.text))
            page.on("request", lambda sent: origin in sent.url or problems.append(sent.url))
            page.goto(origin)
            return page

        yield types.SimpleNamespace(open=open_page, photo=photo)
    assert not problems


def saved_rows(page, path):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download as CSV").click()
    download.value.save_as(path)
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.mark.parametrize(("architecture", "width"), [("tpgn", 320), ("rrnn", 1280)])
def test_photos_are_chosen_dropped_and_pasted_and_their_captions_saved(
    visit, exported, served, tmp_path, architecture, width
):
    page, tiff = visit.open(served(architecture), width), tmp_path / "=<b>1.tif"
    photo_model.picture(0).save(tiff)
    (tmp_path / "empty.jpg").touch()
    model = tpgn_tf.load(exported(architecture)[0])
    first, second = (model.n_best(photo, 3) for photo in (tiff, visit.photo))

    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose photos").focus()
        page.keyboard.press("Enter")
    chooser.value.set_files([tiff, tmp_path / "empty.jpg"])
    expect(page.get_by_role("status")).to_have_text("1 captioned, 1 failed")
    good, bad = page.locator(".card").all()
    expect(bad).to_contain_text("The file is empty")
    expect(good.get_by_role("heading")).to_have_text(
        re.sub("[a-z]", lambda m: m[0].upper(), first[0].text, count=1) + "."
    )
    thumbnail = good.get_by_role("img", name="Your photo =<b>1.tif")  # Chromium reads no TIFF.
    expect(thumbnail).to_have_js_property("naturalWidth", 64)
    if first[0].tree:
        leaves = good.get_by_role("group", name="parse tree").locator("span")
        expect(leaves).to_have_text(list(first[0].words))
    else:
        expect(good.locator("tbody th")).to_have_text(list(first[0].words))
    good.evaluate("card => card.querySelectorAll('details').forEach(part => part.open = true)")
    assert good.evaluate(LAYOUT_FAULTS) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width

    for count, kind in enumerate(["drop", "paste"], start=2):
        page.evaluate(GIVE, [kind, list(visit.photo.read_bytes())])
        expect(page.get_by_role("status")).to_have_text(f"{count} captioned, 1 failed")
    rows = saved_rows(page, saved := tmp_path / "captions.csv")
    assert [row["image"] for row in rows] == [
        "'=<b>1.tif",
        "empty.jpg",
        "image.png",
        "image (2).png",
    ]
    assert [row["error"][:17] for row in rows] == ["", "the file is empty", "", ""]
    others = [caption.text for caption in first if caption.text != first[0].text]
    assert [text for key, text in rows[0].items() if "alternative" in key and text] == others
    read_back = [photo.captions for photo in read_captions([saved]) if photo.captions]
    assert list(map(list, read_back)) == [[first[0].text], [second[0].text], [second[0].text]]


def test_patterns_tags_and_the_form_steer_a_caption(visit, tmp_path):
    page = visit.open(Echo())
    page.locator("#files").set_input_files(visit.photo)
    caption, confidence = page.get_by_role("heading", level=2), page.locator(".confidence")
    expect(confidence).to_have_text("Sure")
    page.get_by_text("Other captions").click()
    expect(page.locator(".alternatives li")).to_contain_text(["A <b>cat</b>.25% as likely"])
    expect(page.locator(".patterns button")).to_have_text(["Just the thing"])  # It lacks a VERB.

    page.get_by_role("button", name="Just the thing").click()
    expect(caption).to_have_text("A dog pattern=DET ADJ NOUN.")
    page.get_by_role("button", name="dog", exact=True).click()
    expect(caption).to_have_text("A dog pattern=DET ADJ NOUN require=dog.")
    page.get_by_role("button", name="tennis ball").click()
    expect(caption).to_have_text("A dog pattern=DET ADJ NOUN require=tennis ball.")
    expect(page.get_by_role("button", pressed=True)).to_have_text(["Just the thing", "tennis ball"])
    expect(confidence).to_contain_text("Only a guess")
    page.get_by_role("button", name="Just the thing").click()
    expect(caption).to_have_text("A dog require=tennis ball.")

    page.get_by_text("Steer it yourself").click()
    page.get_by_label("Must not say").fill("zebra")
    page.keyboard.press("Enter")
    expect(page.locator(".problem")).to_contain_text("No such word: zebra.")
    expect(caption).to_have_text("A dog require=tennis ball.")
    expect(page.get_by_role("status")).to_have_text("1 captioned")
    page.get_by_label("Must not say").fill("a&b, é")
    page.keyboard.press("Enter")
    expect(caption).to_have_text("A dog ban=a&b, é require=tennis ball.")
    [row] = saved_rows(page, tmp_path / "captions.csv")
    assert (row["ban"], row["require"], row["tags"]) == (
        "a&b, é",
        "tennis ball",
        "dog, tennis ball",
    )
    page.get_by_label("Or follow a pattern").fill("DET NOUN")
    page.get_by_label("Follow the grammar").fill("a bus")
    page.get_by_role("button", name="Caption again").click()
    expect(caption).to_have_text("A dog like=a bus ban=a&b, é require=tennis ball.")
    page.get_by_role("button", name="Reset").click()
    expect(caption).to_have_text("A dog.")


def test_a_long_tree_fits_a_phone_and_no_pattern_is_offered_to_a_model_that_follows_none(visit):
    tree = "(NP (DT a) (NN motorcycle))"
    for _ in range(5):
        tree = f"(NP (NP (DT the) (JJ professional) (NN skateboarder)) (PP (IN underneath) {tree}))"
    words = list(parse_tree(tree).words())
    page = visit.open(Echo((), tree=tree, caption=" ".join(words)), 320)
    page.locator("#files").set_input_files(visit.photo)
    expect(page.locator(".tree span")).to_have_text(words)
    assert page.locator(".card").evaluate(LAYOUT_FAULTS) == []
    expect(page.locator(".patterns, [name=pattern], [name=like]")).to_have_count(0)


def test_the_servers_faults_are_called_its_own_and_a_photo_is_tried_again_or_removed(visit):
    page, held = visit.open(Echo()), []
    status, problem = page.get_by_role("status"), page.locator(".problem")
    page.route("**/describe*", lambda route: route.abort(), times=1)
    page.locator("#files").set_input_files(visit.photo)
    expect(problem).to_contain_text("The server cannot be reached.")
    expect(status).to_have_text("1 failed")

    page.route("**/describe*", lambda route: route.fulfill(status=502, body="<html>"), times=1)
    page.get_by_role("button", name="Try again").click()
    expect(problem).to_contain_text("The server answered 502.")

    page.evaluate("() => { real = AbortSignal.timeout.bind(AbortSignal) }")
    page.evaluate("() => { AbortSignal.timeout = () => real(500) }")
    page.route("**/describe*", lambda route: held.append(route))
    page.get_by_role("button", name="Try again").click()
    expect(problem).to_contain_text("The server took too long.")
    page.evaluate("() => { AbortSignal.timeout = real }")

    page.locator("#files").set_input_files(visit.photo)
    expect(status).to_have_text("1 failed, 1 waiting")
    page.get_by_role("button", name="Remove dog (2).png").click()
    expect(status).to_have_text("1 failed")
    page.unroute("**/describe*")
    page.route("**/describe*", lambda route: route.fulfill(status=503), times=1)
    page.get_by_role("button", name="Try again").click()
    expect(status).to_have_text("1 captioned")
    page.get_by_role("button", name="Remove dog.png").click()
    expect(page.locator(".card")).to_have_count(0)
    expect(page.get_by_role("button", name="Choose photos")).to_be_focused()
