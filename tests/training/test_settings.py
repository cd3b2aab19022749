"""Presets, and settings that cannot apply."""

import pytest

import tpgn_tf
from tpgn_tf import TpgnError
from tpgn_tf.models import registry
from tpgn_tf.training import presets
from tpgn_tf.training.config import TrainConfig, require_applicable
from tpgn_tf.training.run import Run


@pytest.mark.parametrize("name", presets.names())
def test_every_setting_of_a_preset_has_an_effect(name):
    settings = presets.read(name)
    assert presets.locate(name).read_text().startswith("# ") and settings
    require_applicable(settings, registry.config(settings), TrainConfig.pick(settings))


def test_the_paper_preset_adds_no_loss():
    config = registry.config(presets.read("paper"))
    assert (config.deembedding, config.dropout, config.interchange) == ("tied", 0, 0)


def test_given_settings_override_a_preset_file_and_may_change_its_kind(data, tmp_path):
    (preset := tmp_path / "mine.flags").write_text("# Mine\n--d=4\n--epochs=9\n--nouse_image\n")
    tpgn_tf.train(data.folder, tmp_path / "run", preset=preset, architecture="rnn", epochs=1)
    run = Run.read(tmp_path / "run")
    assert (run.model.name, run.model.spec.config.use_image, run.config.epochs) == ("rnn", False, 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("--epoch=1", "mine.flags: Unknown .* 'epoch'"),
        ("epochs=1", "is no flag"),
        ("--units=8", "`units` has no effect"),
    ],
)
def test_a_mistake_in_a_preset_is_named(text, cause, data, tmp_path):
    (tmp_path / "mine.flags").write_text(text)
    with pytest.raises(TpgnError, match=cause):
        tpgn_tf.train(data.folder, tmp_path / "run", preset=tmp_path / "mine.flags")


@pytest.mark.parametrize(
    "settings",
    [
        {"units": 8},
        {"d": 4, "architecture": "rrnn"},
        {"interchange": 0.3, "architecture": "rnn"},
        {"glove": "glove.txt", "architecture": "cnn_lstm"},
        {"word_classes": "clusters"},
        {"samples": 3},
        {"decay": 0.5, "schedule": "halving"},
        {"image_dropout": 0.1, "use_image": False},
        {"gain": 2, "deembedding": "learned"},
        {"context_width": 10, "deembedding": "tied"},
        {"text_share": 0.5},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_a_setting_that_cannot_apply_is_an_error(settings, data, tmp_path):
    with pytest.raises(TpgnError, match=f"`{next(iter(settings))}` has no effect"):
        tpgn_tf.train(data.folder, tmp_path, **settings)
