"""The commands, as a user runs them."""

import json
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import tpgn_tf
from tests import photo_model, tiny
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.experiments.dispatcher import COMMANDS
from tpgn_tf.grammar.tree import parse_tree
from tpgn_tf.training.run import Run


@pytest.fixture
def without_tensorflow(tmp_path):
    """An environment in which importing TensorFlow fails."""
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('TensorFlow was imported')")
    return {"PYTHONPATH": str(tmp_path)}


@pytest.mark.parametrize("command", COMMANDS)
def test_help_needs_no_tensorflow(command, tpgn, without_tensorflow):
    which = ["models"] if command == "benchmark" else []
    shown = tpgn(command, *which, "--help", env=without_tensorflow).stdout
    assert f"tpgn {command}" in shown and "\n  --" in shown and "--log_dir" not in shown


def test_the_module_is_the_same_binary(tpgn):
    module = [sys.executable, "-m", "tpgn_tf.experiments.caption", "--help"]
    assert subprocess.check_output(module, text=True) == tpgn("caption", "--help").stdout


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["captoin"], 2, "Did you mean `tpgn caption`"),
        (["caption"], 2, "Name photos"),
        (["caption", "--beam_size=0", "x.jpg"], 2, "beam_size"),
        (["caption", "--html", "a.jpg", "b.jpg"], 2, "--html=a.jpg would overwrite a photo"),
        (["caption", "--overwrite", "x.jpg"], 2, "--overwrite needs --output"),
        (["caption", "--retries=1", "x.jpg"], 2, "--retries is for --server"),
        (["train", "--data_dir=x"], 2, "--run_dir must be given"),
        (["train", "--data_dir=x", "--run_dir=x", "--dropout=1"], 2, "--dropout"),
        (["train", "--preset=nope"], 2, "--preset=nope is no file"),
        (["train", "--data_dir=nowhere", "--run_dir=x"], 1, "nowhere: holds no prepared data"),
        (["surprisal", "--tree=(NP (DT a)"], 1, "Close each"),
    ],
)
def test_mistakes_are_explained_at_once(arguments, status, message, tpgn, without_tensorflow):
    assert message in tpgn(*arguments, status=status, env=without_tensorflow).stderr


def test_from_photos_to_captions(tpgn, tmp_path):
    (tmp_path / "photos").mkdir()
    rows = ["image,caption"]
    for index in range(30):
        colour = ["red", "lime", "blue"][index % 3]
        Image.new("RGB", (40 + index, 30), colour).save(tmp_path / "photos" / f"{index:02}.png")
        rows.append(f"{index:02}.png,Ein {colour.replace('lime', 'grünes')} Bild ist's (ja).")
    (tmp_path / "captions.csv").write_text("\n".join(rows))
    backbone = photo_model.save_backbone(tmp_path / "backbone")

    def run(*arguments, **options):
        return tpgn(*arguments, cwd=tmp_path, **options)

    prepare = ["--captions=captions.csv", "--images=photos", "--min_count=1", "--val_share=0.3"]
    run("prepare", *prepare, "--data_dir=data", f"--backbone={backbone}", "--image_size=16")
    small = ["--data_dir=data", "--batch_size=4"]
    scores = json.loads(run("pretrain", *small, "--run_dir=pre", "--d=5", "--epochs=1").stdout)
    assert {"word_accuracy", "word_accuracy_z_shuffled"} <= set(scores)
    small += ["--epochs=12", "--average=0", "--decay=1", "--patience=0", "--image_dropout=0"]
    run("train", *small, "--run_dir=run", "--init_from=pre")
    assert Run.read(tmp_path / "run").model.spec.config.d == 5
    assert (tmp_path / "run" / "projector_config.pbtxt").exists()

    (tmp_path / "photos" / "01b.jpg").touch()
    result = run("caption", "--model=run", "photos", status=1)
    assert result.stdout.splitlines()[:2] == [
        "photos/00.png\tein red bild ist's (ja)",
        "photos/01.png\tein grünes bild ist's (ja)",
    ]
    assert len(result.stdout.splitlines()) == 30
    device, *errors = result.stderr.splitlines()
    assert device.startswith("Running on ")
    assert errors == ["photos/01b.jpg: the file is empty. Copy or download it again."]

    dataset = Dataset.open(tmp_path / "data")
    again = tpgn_tf.load(tmp_path / "run").features([photo.path for photo in dataset.photos])
    assert_allclose(again, dataset.features_of(dataset.photos), atol=1e-6)


def test_n_best_trees_and_a_gallery_in_which_text_stays_text(tpgn, tmp_path):
    model, photo = photo_model.save(tmp_path / "model", "rrnn"), tmp_path / "<i>&.png"
    photo_model.picture(0).save(photo)
    flags = [f"--model={model}", "--n_best=2", "--json", f"--html={tmp_path / 'page.html'}"]
    result = tpgn("caption", *flags, photo)
    first, second = map(json.loads, result.stdout.splitlines())
    assert first["image"] == str(photo) and first["log_prob"] >= second["log_prob"]
    assert parse_tree(first["tree"]).label == "ROOT" and not result.stderr.splitlines()[1:]
    page = (tmp_path / "page.html").read_text()
    assert (
        "&lt;i&gt;&amp;.png" in page
        and "<i>" not in page
        and "<svg" in page
        and "data:image" in page
    )


def test_a_model_of_given_features_captions_features_and_says_so_for_a_photo(
    data, trained, tpgn, tmp_path
):
    photo = data.split("test")[0]
    np.savez(tmp_path / "new.npz", **{"new.jpg": data.features[photo.row]})
    flags = [f"--model={trained('rrnn')}", f"--features={tmp_path / 'new.npz'}", "--tree=draw"]
    line, *drawing = tpgn("caption", *flags).stdout.splitlines()
    assert line.removeprefix("new.jpg\t") in photo.captions and drawing[0].strip() == "ROOT"
    with pytest.raises(tpgn_tf.TpgnError, match="captions features and not photos"):
        tpgn_tf.load(trained("rrnn")).caption(photo_model.picture(0))


def test_paths_bytes_and_pictures_give_one_caption(tmp_path):
    model, path = tpgn_tf.load(photo_model.save(tmp_path)), tmp_path / "photo.png"
    photo_model.picture(0).save(path)
    captions = model.caption_all([path, str(path), path.read_bytes(), Image.open(path)] * 5)
    assert [caption.text for caption in captions] == [model.caption(path).text] * 20
    assert len(model.n_best(path, 5)) == 5
    with pytest.raises(tpgn_tf.TpgnError, match=r"missing\.jpg"):
        model.caption(tmp_path / "missing.jpg")


def test_with_no_network_the_message_names_the_file_and_the_flag(tpgn, tmp_path):
    photo_model.picture(0).save(tmp_path / "photo.png")
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    message = tpgn("caption", tmp_path / "photo.png", status=1, env=offline).stderr
    assert (
        "model.safetensors of google/siglip-base-patch16-224" in message
        and "--backbone_path" in message
    )


def test_surprisal_tells_a_wrong_word_from_a_wrong_rule(data, trained):
    from tpgn_tf.models import storage
    from tpgn_tf.models.rrnn import tree_surprisal

    texts = [
        "(ROOT (S (NP (DT a) (JJ red) (NN dog)) (VP (VBZ runs))))",
        "(ROOT (S (NP (DT a) (JJ red) (NN cat)) (VP (VBZ runs))))",
        "(ROOT (S (NP (JJ red) (DT a) (NN dog)) (VP (VBZ runs))))",
    ]
    model, trees = storage.load(trained("rrnn")), list(map(parse_tree, texts))
    scored = tree_surprisal.choices(model, trees, data.features, [0] * 3)
    right, word, rule = (max(choices, key=lambda choice: choice.bits) for choices in scored)
    assert (word.kind, word.text, word.known) == ("word", "cat", True)
    assert (rule.kind, rule.text, rule.known) == ("rule", "NP → JJ DT NN", False)
    assert right.bits + 2 < min(word.bits, rule.bits)


def test_the_surprisal_command_lists_every_rule_and_word(tpgn, tmp_path):
    from tpgn_tf.models import storage

    storage.save(tiny.model("rrnn", use_image=False), tmp_path)
    result = tpgn("surprisal", f"--model={tmp_path}", "--tree=(NP (DT A) (NN yak))", "--json")
    report = json.loads(result.stdout)
    assert [choice["text"] for choice in report["choices"]] == [
        *("ROOT → NP", "NP → DT NN", "DT → EOP", "a", "NN → EOP", "yak")
    ]
    total = sum(choice["bits"] for choice in report["choices"])
    assert report["rule_bits"] + report["word_bits"] == pytest.approx(total)
