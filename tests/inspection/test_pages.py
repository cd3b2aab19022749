"""The gallery, the role report and TensorBoard, in headless Chromium."""

import json
import re
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
import requests
from playwright.sync_api import expect

import tpgn_tf
from tests import photo_model, tiny
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.inspection import findings, study
from tpgn_tf.inspection.projector import log_roles

WIDTHS = (1280, 360)
GALLERY = ("--model=model", "--n_best=3", "--html=page.html", "--output=all.jsonl")
expect.set_options(timeout=60_000)


def opened(browser, url, width):
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.goto(url)
    return page


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.fixture(scope="module")
def gallery(tpgn, tmp_path_factory):
    def make(architecture):
        folder = tmp_path_factory.mktemp(architecture)
        photo_model.save(folder / "model", architecture, length_penalty=1.0)
        photo_model.picture(0).save(folder / "a.png")
        photo_model.picture(1).save(folder / "b.png")
        (folder / "<i>.jpg").touch()
        tpgn("caption", *GALLERY, "a.png", "b.png", "<i>.jpg", status=1, cwd=folder)
        return folder

    return make


def test_a_continued_gallery_links_to_each_caption_being_written(browser, gallery, tpgn):
    folder = gallery("tpgn")
    first, *others = (folder / "all.jsonl").read_text().splitlines()
    corrected = json.dumps(json.loads(first) | {"caption": "Rex runs"})
    (folder / "all.jsonl").write_text("\n".join([corrected, *others]))
    tpgn("caption", *GALLERY, "a.png", "<i>.jpg", status=1, cwd=folder)
    model = tpgn_tf.load(folder / "model")
    [score] = model.score(folder / "b.png", [model.caption(folder / "b.png")])
    for width in WIDTHS:
        page = opened(browser, (folder / "page.html").as_uri(), width)
        expect(page.locator(".unreadable")).to_contain_text("the file is empty")
        expect(page.locator(".unreadable")).to_contain_text("<i>.jpg")
        assert fits(page) and not page.locator("li:visible").count()
        page.get_by_role("link", name="See it being written").nth(1).click()
        steps = page.locator("li:visible")
        expect(steps.locator("b")).to_have_text(list(score.words))
        shown = steps.locator("meter").evaluate_all("all => all.map(meter => meter.value)")
        assert shown == pytest.approx(np.exp(score.word_log_probs), abs=2e-3)
        expect(steps.first.locator(".role")).to_have_text(re.compile(r"Role \d+: \S"))
        expect(steps.first.locator("img")).to_have_js_property("naturalWidth", 3)
        assert steps.first.locator("span").count() == 4 and fits(page)
        expect(page.locator("figure:visible")).to_have_count(1)
        page.get_by_role("link", name="All photos").click()
        expect(page.locator("figure:visible")).to_have_count(3)
        page.get_by_role("link", name="See it being written").first.click()
        expect(steps.locator("b")).to_have_text(["rex", "runs"])


def test_each_caption_has_its_own_readable_tree_and_the_scores_are_in_order(browser, gallery):
    url = (gallery("rrnn") / "page.html").as_uri()
    for width in WIDTHS:
        card = (page := opened(browser, url, width)).locator("figure").first
        scores = list(map(float, re.findall(r"score\s(\S+),", card.inner_text())))
        assert len(scores) == 3 and scores == sorted(scores, reverse=True) and fits(page)
        trees = card.locator("p + .tree svg").all()
        assert len(trees) == 3
        assert all(t.bounding_box()["width"] == int(t.get_attribute("width")) for t in trees)


def test_the_role_report_opens_with_its_finding_and_its_charts_can_be_read(
    browser, data, trained, tmp_path
):
    found = study.inspect(trained("tpgn"), None, data, "val", tmp_path, 0)
    for width in WIDTHS:
        page = opened(browser, (tmp_path / "roles.html").as_uri(), width)
        expect(page.locator("h1 + p")).to_have_text(findings.conclusion(found["Interventions"]))
        expect(page.locator("body")).to_contain_text("filler f = S u")
        expect(page.get_by_role("row", name="Masking the vocabulary")).to_be_visible()
        expect(page.get_by_role("row", name="The mean u")).to_be_visible()
        scale = "all => all.map(chart => chart.width / chart.naturalWidth)"
        ten_points = 10 / 72 * 150 * np.array(page.locator(".charts img").evaluate_all(scale))
        assert len(ten_points) == 6 and ten_points.min() >= 11 and fits(page)


@pytest.fixture(scope="module")
def tensorboard(tmp_path_factory):
    """A running TensorBoard over two runs, with its URL, its folder and their data."""
    folder = tmp_path_factory.mktemp("board")
    data = tiny.dataset(folder / "data")
    for photo in data.split("val"):
        photo.path = str(folder / photo.name)
        photo_model.picture(photo.row).save(photo.path)
    data.save()
    for architecture, rate in [("tpgn", 0.0125), ("rnn", 0.0375)]:
        settings = tiny.small(architecture, learning_rate=rate, epochs=1)
        tpgn_tf.train(data.folder, folder / "runs" / architecture, **settings)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = [
        f"--logdir={folder / 'runs'}",
        "--host=127.0.0.1",
        f"--port={port}",
        "--load_fast=false",
    ]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen([sys.executable, "-m", "tensorboard.main", *flags]) as server:
        try:
            while not is_up(url):
                assert server.poll() is None
                time.sleep(0.5)
            yield url, folder / "runs", Dataset.open(data.folder)
        finally:
            server.kill()


def is_up(url):
    try:
        listing = requests.get(f"{url}/data/plugins_listing", timeout=60).json()
        runs = requests.get(f"{url}/data/plugin/images/tags", timeout=60).json()
    except requests.ConnectionError:
        return False
    return len(runs) == 2 and listing["projector"]["enabled"]


def test_tensorboard_compares_two_runs_and_shows_their_photos(browser, tensorboard):
    page = opened(browser, f"{tensorboard[0]}/#hparams", 1280)
    table = page.locator("tf-hparams-table-view")
    for text in ("learning_rate", "0.012500", "0.037500", "rnn", "best/cider"):
        expect(table).to_contain_text(text)
    page = opened(browser, f"{tensorboard[0]}/#images", 1280)
    expect(page.locator("tf-image-loader img").first).to_have_js_property("naturalWidth", 464)


def test_a_running_projector_opens_on_the_newest_u_and_serves_its_new_values(browser, tensorboard):
    url, runs, data = tensorboard

    def opens_on():
        page = browser.new_page()
        with page.expect_response(re.compile(r"projector/tensor\?"), timeout=60_000) as response:
            page.goto(f"{url}/#projector")
        found = response.value.url, response.value.body()
        page.close()
        return found

    assert re.search("epoch_001.+unbinding", opens_on()[0])
    log_roles(data, runs / "tpgn", tiny.model(seed=1), 2)
    name, first = opens_on()
    assert re.search("epoch_002.+unbinding", name)
    log_roles(data, runs / "tpgn", tiny.model(seed=2), 2)
    assert opens_on()[1] != first
