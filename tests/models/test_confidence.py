import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import tpgn_tf
from tests import photo_model, tiny
from tpgn_tf.models.confidence import Confidence


def test_confidence_is_the_normal_distribution_of_two_standardised_signs():
    random = np.random.default_rng(0)
    train, val = (random.normal(3, 1, (rows, 6)).astype(np.float32) for rows in (50, 400))
    fluency = random.normal(-1, 0.3, 400).astype(np.float32)
    got = Confidence.around(train).fitted(val, fluency)(val, fluency[:, None]).numpy()[:, 0]

    centred = [x - train.mean(axis=0) for x in (val, train)]
    ours, theirs = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in centred)
    familiarity = np.sort(ours @ theirs.T)[:, -10:].mean(axis=1)
    want = stats.norm.cdf(stats.zscore(stats.zscore(fluency) + stats.zscore(familiarity)))
    assert_allclose(got, want, atol=0.005)
    assert (got < 0.25).mean() == pytest.approx(0.25, abs=0.05)


@pytest.mark.parametrize("architecture", ["tpgn", "rrnn"])
def test_a_run_stores_its_fit_and_is_unsure_of_what_it_never_saw(architecture, data, trained):
    model = tpgn_tf.load(trained(architecture))
    usual = data.features_of(data.split("test"))
    strange = usual.mean(axis=0) + np.eye(tiny.WIDTH)[-2:]
    found = [best.confidence for [best] in model.caption_features(np.vstack([usual, strange]))]
    assert 0 <= max(found[-2:]) < min(found[:-2]) <= max(found) <= 1
    assert max(found[-2:]) < 0.05


def test_without_a_fit_it_is_the_geometric_mean_of_the_probabilities(data, trained):
    model = tpgn_tf.load(trained("tpgn"))
    model.keras_model.confidence = None
    [[caption]] = model.caption_features(data.features[:1])
    assert caption.confidence == pytest.approx(np.exp(caption.log_prob / (len(caption.words) + 1)))


def test_min_confidence_withholds_captions_and_counts_them(tpgn, tmp_path):
    pipeline = tpgn_tf.load(photo_model.save(tmp_path / "run"))
    paths = [tmp_path / f"{seed}.png" for seed in range(4)]
    for seed, path in enumerate(paths):
        photo_model.picture(seed).save(path)
    want = [caption.confidence for caption in pipeline.caption_all(paths)]

    flags = [f"--min_confidence={np.median(want)}", "--json", f"--html={tmp_path / 'page.html'}"]
    result = tpgn("caption", f"--model={tmp_path / 'run'}", *flags, *paths)
    kept = [
        row["confidence"] for row in map(json.loads, result.stdout.splitlines()) if row["caption"]
    ]
    assert sorted(kept) == pytest.approx(sorted(want)[2:], abs=1e-3)
    assert "Withheld the captions of 2 of 4" in result.stderr
    page = (tmp_path / "page.html").read_text()
    assert page.count("Withheld") == 2 and f"confidence&nbsp;{max(want):.2f}" in page
