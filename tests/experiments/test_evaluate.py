import json
import shutil

import pytest

from tests import tiny
from tpgn_tf import TpgnError
from tpgn_tf.evaluation.model_scores import run_model
from tpgn_tf.text.vocabulary import Vocabulary
from tpgn_tf.vision.backbone_spec import BackboneSpec

needs_java = pytest.mark.skipif(not shutil.which("java"), reason="needs Java")


@needs_java
def test_a_model_is_scored_saved_and_compared(data, trained, tpgn, tmp_path):
    photos = data.split("test")
    (tmp_path / "same.json").write_text(
        json.dumps([{"image_id": p.name, "caption": "a dog"} for p in photos])
    )
    flags = [f"--data_dir={data.folder}", f"--write_results={tmp_path / 'own.json'}", "--json"]
    result = tpgn(
        "evaluate", f"--model={trained('rrnn')}", f"--against={tmp_path / 'same.json'}", *flags
    )
    report = json.loads(result.stdout)
    assert report["Bleu_4"] > 0.85 and report["photos"] == 9 and report["distinct_share"] > 0.85
    assert report["intervals"]["CIDEr"][0] <= report["CIDEr"] <= report["intervals"]["CIDEr"][1]
    assert (
        report["against"]["CIDEr"]["difference"] > 1
        and report["against"]["CIDEr"]["p_value"] < 0.01
    )
    assert (
        1 < report["tag_perplexity"] < 1.5
        and 1 < report["word_perplexity"] < report["joint_perplexity"]
    )
    written = json.loads((tmp_path / "own.json").read_text())
    assert [row["image_id"] for row in written] == [photo.image_id for photo in photos]


@needs_java
def test_results_for_some_photos_need_no_tensorflow_and_one_caption_for_all_gets_a_warning(
    tpgn, tmp_path
):
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('TensorFlow was imported')")
    (tmp_path / "c.csv").write_text(
        "image,caption\na.jpg,A dog runs.\nb.jpg,A cat runs.\nc.jpg,A bird."
    )
    results = [{"image_id": name, "caption": "a dog runs"} for name in ("a.jpg", "b.jpg")]
    (tmp_path / "r.json").write_text(json.dumps(results))
    result = tpgn("evaluate", "--results=r.json", "--captions=c.csv", cwd=tmp_path)
    table = dict(line.split()[:2] for line in result.stdout.splitlines())
    assert (table["photos"], table["Bleu_1"], table["distinct_share"]) == ("2", "0.833", "0.500")
    assert "only 1 distinct caption" in result.stderr


def test_another_vocabulary_is_encoded_again_and_another_backbone_is_named(data, trained, tmp_path):
    reordered = tiny.dataset(tmp_path / "words")
    reordered.vocabulary = Vocabulary(reversed(data.vocabulary.words))
    photos, model = data.split("test"), str(trained("rnn"))
    assert run_model(model, reordered, photos, {}) == run_model(model, data, photos, {})
    other = tiny.dataset(tmp_path / "other", backbone=BackboneSpec("siglip"))
    with pytest.raises(TpgnError, match=r"from external.*from siglip"):
        run_model(model, other, photos, {})
