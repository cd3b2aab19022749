"""No command writes over an input or another kind of file, and a failed run replaces nothing."""

import json

import pytest
from matplotlib.figure import Figure

import tpgn_tf
from tests import photo_model
from tpgn_tf import TpgnError
from tpgn_tf.io import outputs


def test_a_glob_after_html_leaves_the_first_photo_and_a_failed_run_the_old_page(tpgn, tmp_path):
    for name in ("a.jpg", "b.jpg"):
        photo_model.picture(0).save(tmp_path / name)
    before = (tmp_path / "a.jpg").read_bytes()
    message = tpgn("caption", "--html", "a.jpg", "b.jpg", status=2, cwd=tmp_path).stderr
    assert "--html=a.jpg would overwrite" in message and (tmp_path / "a.jpg").read_bytes() == before

    (tmp_path / "page.html").write_text("<!doctype html>good")
    flags = [f"--model={photo_model.save(tmp_path / 'model')}", "--html=page.html"]
    tpgn("caption", *flags, "missing.jpg", status=1, cwd=tmp_path)
    assert (tmp_path / "page.html").read_text() == "<!doctype html>good"


def test_results_replace_neither_the_references_nor_what_is_being_scored(tmp_path):
    results, references = tmp_path / "results.json", tmp_path / "references.json"
    for path in (results, references):
        path.write_text(json.dumps([{"image_id": "a.jpg", "caption": "a dog"}]))
    for path in (results, references):
        with pytest.raises(TpgnError, match="would overwrite an input"):
            tpgn_tf.evaluate(results=results, captions=references, write_results=path)


def test_each_kind_replaces_only_itself(tmp_path):
    photo_model.picture(0).save(tmp_path / "photo.png")
    for suffix in ("png", "svg", "pdf"):
        Figure((1, 1)).savefig(tmp_path / f"chart.{suffix}")
    texts = {
        "page.html": "<!doctype html>\n<html>",
        "results.json": '[\n{"image_id": 1, "caption": "a dog"}\n]',
        "trees.tsv": "1.jpg#0\t(ROOT (NN dog))\n",
        "captions.tsv": "1.jpg#0\t(Two) dogs\n",
        "coco.json": '{"annotations": [{"image_id": 1, "caption": "a dog"}]}',
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    kinds = {"page": outputs.PAGE, "results": outputs.RESULTS, "trees": outputs.TREES}
    for stem, kind in (kinds | {"chart": outputs.CHART}).items():
        for path in tmp_path.iterdir():
            if path.stem == stem:
                outputs.require_replaceable(path, "output", kind)
            else:
                with pytest.raises(TpgnError, match=f"is not {kind.name}"):
                    outputs.require_replaceable(path, "output", kind)
