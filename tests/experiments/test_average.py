import json

import numpy as np
import pytest

from tests import tiny
from tpgn_tf import TpgnError
from tpgn_tf.models import averaging, storage, weights
from tpgn_tf.text.vocabulary import Vocabulary
from tpgn_tf.vision.backbone_spec import BackboneSpec


def saved(folder, *arguments, **changes):
    folder.mkdir()
    storage.save(tiny.model(*arguments, **changes), folder)
    return str(folder)


def test_the_command_writes_the_mean_and_replaces_no_model(tpgn, tmp_path):
    runs = [tmp_path / str(n) for n in range(3)]
    for n, run in enumerate(runs):
        model = tiny.model(length_penalty=n + 1.0)
        start, change = weights.values(model), weights.values(tiny.model(seed=n + 1))
        weights.assign(model, {name: start[name] + 0.3 * change[name] for name in start})
        storage.save(model, run)
    models = [f"--model={run}" for run in runs]
    tpgn("average", *models, f"--run_dir={tmp_path / 'mean'}")
    mean = storage.load(tmp_path / "mean")
    parts = [weights.values(storage.load(run)) for run in runs]
    for name, value in weights.values(mean).items():
        np.testing.assert_allclose(value, np.mean([p[name] for p in parts], axis=0), atol=1e-6)
    assert mean.spec.config.length_penalty == 1

    before = storage.locate(runs[0]).read_bytes()
    refusal = tpgn("average", *models, f"--run_dir={runs[0]}", status=1).stderr
    assert "already holds a model" in refusal and storage.locate(runs[0]).read_bytes() == before


def test_one_model_is_halved_and_given_a_confidence(data, trained, tpgn, tmp_path):
    run = trained("cnn_lstm")
    flags = [f"--model={run}", f"--data_dir={data.folder}", f"--run_dir={tmp_path}", "--float16"]
    assert json.loads(tpgn("average", *flags, "--beam_size=5").stdout)["cider"] > 1
    half, whole = storage.load(tmp_path), weights.values(storage.load(run))
    assert half.confidence.weights.all() and half.spec.config.beam_size == 5
    assert np.load(tmp_path / "model.npz")["word_logits/kernel"].dtype == np.float16
    assert np.load(run / "model.npz")["word_logits/kernel"].dtype == np.float32
    for name, value in weights.values(half).items():
        np.testing.assert_allclose(value, whole[name], rtol=1e-3, atol=1e-6)


def test_runs_with_no_common_start_are_refused(tmp_path):
    with pytest.raises(TpgnError, match="no start in common"):
        averaging.average([saved(tmp_path / str(seed), seed=seed) for seed in (0, 1)])


def test_one_model_is_not_enough(tpgn):
    assert "twice" in tpgn("average", "--model=a", "--run_dir=b", status=2).stderr


@pytest.mark.parametrize(
    ("changes", "part"),
    [
        ({"architecture": "cnn_lstm"}, "architecture"),
        ({"backbone": BackboneSpec("siglip")}, "backbone"),
        ({"vocabulary": Vocabulary.from_sentences([["a", "yak"]], 1)}, "vocabulary"),
        ({"deembedding": "learned"}, "word vectors"),
        ({"d": 4}, "sizes"),
    ],
)
def test_models_of_another_makeup_are_refused(changes, part, tmp_path):
    runs = [saved(tmp_path / "first"), saved(tmp_path / "other", **changes)]
    with pytest.raises(TpgnError, match=f"other: differs from .*first in its {part}"):
        averaging.average(runs)
