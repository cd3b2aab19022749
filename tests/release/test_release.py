"""Programs written against the first release, and files that it stored, still work."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import requests

from tests.release import probes

RELEASE = Path(__file__).with_name("version_1")
EXPECTED = json.loads((RELEASE / "expected.json").read_text())


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(RELEASE / "stored.zip", tmp_path)
    return tmp_path


def assert_same_captions(found, expected):
    assert [row[:2] for row in found] == [row[:2] for row in expected]
    assert [row[2] for row in found] == pytest.approx([row[2] for row in expected], abs=1e-4)


def test_every_command_keeps_its_flags():
    today = probes.flags()
    for command, flags in EXPECTED["flags"].items():
        assert flags and set(flags) <= set(today[command]), command


def test_every_public_name_keeps_its_parameters_and_new_ones_are_optional(stored):
    today = probes.signatures(stored / "rrnn")
    for name, old in EXPECTED["signatures"].items():
        named = [parameter for parameter in old if not parameter.startswith("**")]
        assert today[name][: len(named)] == named and set(old) <= set(today[name]), name
        assert all("=" in new or "*" in new for new in today[name][len(named) :]), name


def test_the_bundled_models_give_the_same_captions_and_log_probabilities():
    for name, captions in probes.bundled_captions().items():
        assert_same_captions(captions, EXPECTED["bundled"][name])


@pytest.mark.parametrize("run", ["tpgn", "rrnn"])
def test_a_stored_run_gives_the_same_captions(run, stored):
    features = np.stack(list(np.load(stored / "features.npz").values()))[::20]
    assert_same_captions(probes.captions(stored / run, features), EXPECTED["captions"][run])


def test_a_run_killed_within_an_epoch_resumes_to_the_same_scores(stored):
    best, *epochs = probes.resumed(stored)
    assert len(epochs) == 4 and set(best) >= set(EXPECTED["resumed"][0])
    # It was killed in the third. At its high rate, a further epoch makes rounding errors large.
    for found, expected in zip(epochs[:3], EXPECTED["resumed"][1:4], strict=True):
        assert {key: found[key] for key in expected} == pytest.approx(expected, rel=2e-3)


@pytest.mark.skipif(not shutil.which("java"), reason="Java is not installed")
def test_every_report_keeps_its_keys_and_the_stored_data_gives_the_same_scores(stored):
    today, old = probes.reports(stored), EXPECTED["reports"]
    assert set(probes.keys(old)) <= set(probes.keys(today))
    for command, key in [
        *(("evaluate", key) for key in ("CIDEr", "METEOR", "photos", "joint_perplexity")),
        *(("surprisal", key) for key in ("rule_bits", "word_bits")),
        *(("captcha_audit", key) for key in ("photos", "shown", "threshold")),
    ]:
        assert today[command][key] == pytest.approx(old[command][key], rel=1e-4)


def test_an_export_keeps_its_signatures(stored):
    assert set(EXPECTED["serving"]) <= set(probes.keys(probes.serving_signatures(stored)))


def test_a_stored_challenge_can_be_finished_and_a_stored_token_spent_once(stored):
    old = EXPECTED["captcha"]
    with probes.captcha_server(stored / "pool", os.environ) as url:

        def verify(token):
            fields = {"secret": probes.SECRET, "response": token}
            return requests.post(f"{url}/siteverify", data=fields, timeout=60).json()

        reply = verify(old["passed"]["token"])
        assert reply["success"] and {"challenge_ts", "hostname", "error-codes"} <= set(reply)
        assert verify(old["passed"]["token"])["error-codes"] == ["timeout-or-duplicate"]

        passed = probes.answer(url, stored / "pool", old["issued"]["id"], old["next"]["image_url"])
        assert set(old["passed"]) <= set(passed) and verify(passed["token"])["success"]

        issued = requests.post(f"{url}/v1/challenges", timeout=60).json()
        assert set(old["issued"]) <= set(issued)
        following = probes.answer(url, stored / "pool", issued["id"], issued["image_url"])
        assert set(old["next"]) <= set(following)
        for route in ("/", "/api.js", "/healthz"):
            assert requests.get(url + route, timeout=60).ok
