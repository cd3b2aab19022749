import json
import shutil

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest
from PIL import Image

from tests.captcha import scenes
from tpgn_tf import TpgnError
from tpgn_tf.captcha.grading.rank_grader import RankGrader
from tpgn_tf.captcha.pool import attackers, intake, selection
from tpgn_tf.captcha.pool.pool import Pool
from tpgn_tf.data.captions.base import CaptionedPhoto
from tpgn_tf.data.photo_names import PhotoIndex


def add(pool, folder, captions, overwrite=False):
    entries = [CaptionedPhoto(name, name, None, texts) for name, texts in captions.items()]
    return intake.add_photos(pool, entries, PhotoIndex([folder]), overwrite)


def test_the_captioner_that_chose_the_pool_passes_on_no_photo_shown(pool):
    assert pool.shown == list(range(10, len(scenes.SCENES)))
    (chooser,) = attackers.from_pool(pool)
    grader = RankGrader(pool.references, pool.shown, pool.top_share)
    assert not grader.passes(pool.shown, [chooser.answers[i] for i in pool.shown]).any()


def test_copies_are_small_and_upright_and_carry_no_metadata(pool, photo_dir, tmp_path):
    assert (photo_dir / scenes.name(0)).read_bytes().count(b"private-name") == 4
    assert b"private-name" not in pool.path(pool.photos[0]).read_bytes()

    exif = Image.Exif()
    exif[0x0112] = 6  # Lying on its side.
    Image.new("RGB", (1600, 800)).save(tmp_path / "big.jpg", exif=exif)
    (tmp_path / "copy.jpg").write_bytes(intake.display_copy(tmp_path / "big.jpg"))
    with Image.open(tmp_path / "copy.jpg") as copy:
        assert copy.size == (320, 640)
        assert [marker for marker, _ in copy.applist] == ["APP0"]


def test_photos_are_added_and_excluded_later(tpgn, photo_dir, tmp_path):
    folder = tmp_path / "pool"

    def update(indexes, count, *flags):
        captions = scenes.write_captions(tmp_path / "captions.jsonl", indexes, count)
        arguments = f"--captions={captions}", f"--images={photo_dir}", f"--pool_dir={folder}"
        return tpgn("captcha_pool", *arguments, *flags)

    results = scenes.write_results(tmp_path / "old.json", good=[0])
    first = update(range(30), 2, "--top_share=0.05", "--gamma1=1", f"--results={results}")
    assert "29 of 29 photos" in first.stderr and "fewer than 3 references" in first.stderr
    before = Pool.open(folder)

    (tmp_path / "out.txt").write_text(f"{scenes.name(1).upper()}\r\n\r\n", "utf-16")
    tpgn("captcha_pool", f"--pool_dir={folder}", f"--exclude={tmp_path / 'out.txt'}")
    assert not before.path(before.photos[1]).exists()

    last = update(range(1, 40), 3)
    assert "Revision 3" in last.stdout and "shows 38 of 39 photos, with 1 excluded" in last.stdout
    assert "no captioner has tried 10 of 38" in last.stderr
    after = Pool.open(folder)
    assert [after.photos[i].name for i in after.shown] == list(map(scenes.name, range(2, 40)))
    assert after.photos[1].references == scenes.references(2)


def test_a_users_file_stays_and_a_broken_photo_stops_nothing_but_is_status_1(tpgn, tmp_path):
    photos = scenes.write_photos(tmp_path / "photos", range(3))
    (photos / scenes.name(2)).write_text("<html>")
    (tmp_path / "left_out.tsv").write_text("my own notes")
    captions = scenes.write_captions(tmp_path / "captions.jsonl", range(3))
    command = "captcha_pool", f"--pool_dir={tmp_path}", "--top_share=0.5", "--gamma1=1"
    given = f"--captions={captions}", f"--images={photos}"
    assert "is not a pool's" in tpgn(*command, *given, status=1).stderr
    assert (tmp_path / "left_out.tsv").read_text() == "my own notes"
    assert scenes.name(2) in tpgn(*command, *given, "--overwrite", status=1).stderr
    assert len(Pool.open(tmp_path).shown) == 2
    assert "--splits needs --captions" in tpgn(*command, "--splits=val", status=2).stderr


def test_a_pool_too_small_is_refused_with_the_size_needed(tpgn, pool, tmp_path):
    folder = shutil.copytree(pool.folder, tmp_path / "pool")
    results = scenes.write_results(tmp_path / "strong.json", good=range(71))
    result = tpgn("captcha_pool", f"--pool_dir={folder}", f"--results={results}", status=1)
    assert "would show 49 of 120 photos" in result.stderr and "at least 50" in result.stderr
    assert Pool.open(folder).photos == pool.photos


def test_results_files_of_one_name_are_joined_only_if_they_share_no_photo(tmp_path):
    pool, paths = scenes.pool_in_memory(tmp_path), []
    for split, index in ("val", 0), ("test", 1), ("other", 1):
        paths.append(tmp_path / split / "model.json")
        paths[-1].parent.mkdir()
        paths[-1].write_text(json.dumps([{"image_id": scenes.name(index), "caption": split}]))
    joined = attackers.Attacker("model", {0: "val", 1: "test"})
    assert attackers.from_results(pool, paths[:2]) == [joined]
    assert [m.name for m in attackers.from_results(pool, paths[1:])] == list(map(str, paths[1:]))


def test_without_java_the_message_names_gamma1(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(TpgnError, match=r"need Java.*`gamma1=1`"):
        selection.choose(scenes.pool_in_memory(tmp_path), [attackers.Attacker("m", {0: "a horse"})])


def test_what_cannot_be_used_is_counted_and_twins_are_merged(tmp_path, capsys):
    folder = scenes.write_photos(tmp_path / "photos", range(2))
    shutil.copy(folder / scenes.name(0), folder / "twin.jpg")
    (folder / "broken.jpg").write_text("<html>")
    pool = Pool(tmp_path / "pool")
    captions = {
        scenes.name(0): ["one", "...", "word " * 101],
        scenes.name(1): [],
        "twin.jpg": ["two", "one"],
        "broken.jpg": ["three"],
        "absent.jpg": ["four"],
    }
    assert sorted(add(pool, folder, captions).summary()) == [
        "blank: 2 captions of 2 photos",
        "over 100 words: 1 caption of 1 photo",
        "photo broken: 1 caption of 1 photo",
        "photo missing: 1 caption of 1 photo",
    ]
    assert pool.references == [["one", "two"]]
    assert "broken.jpg: a web page" in capsys.readouterr().err
    with pytest.raises(TpgnError, match=r"such as absent\.jpg, were not found"):
        add(pool, folder, {"absent.jpg": ["four"]})


def test_no_reference_or_photo_is_replaced_without_overwrite(tmp_path):
    folder, pool = scenes.write_photos(tmp_path / "photos", range(2)), Pool(tmp_path / "pool")
    for text, overwrite, kept in [
        ("a", False, ["a"]),
        ("b", False, ["a", "b"]),
        ("c", True, ["c"]),
    ]:
        add(pool, folder, {scenes.name(0): [text]}, overwrite)
        assert pool.references == [kept]
    old = pool.path(pool.photos[0])
    (folder / scenes.name(1)).replace(folder / scenes.name(0))
    with pytest.raises(TpgnError, match=r"has a different photo named private-name-0\.jpg"):
        add(pool, folder, {scenes.name(0): ["after"]})
    assert pool.references == [["c"]]
    add(pool, folder, {scenes.name(0): ["after"]}, overwrite=True)
    pool.save()
    assert pool.references == [["after"]] and not old.exists()


def test_the_answers_are_private_and_an_older_pool_becomes_so(tmp_path):
    scenes.pool_in_memory(tmp_path).save()
    path = tmp_path / "pool.json"
    assert path.stat().st_mode & 0o777 == 0o600
    for given, kept in [(0o644, 0o600), (0o640, 0o640)]:
        path.chmod(given)
        Pool.open(tmp_path).save()
        assert path.stat().st_mode & 0o777 == kept


def choose(pool, model, tags=None, digest="1"):
    photos, models = range(len(pool.photos)), [attackers.Model("m", digest, model)]
    selection.choose(pool, attackers.from_models(pool, photos, models, tags))
    pool.save()
    return Pool.open(pool.folder)


def test_a_model_looks_only_at_new_photos_until_it_is_retrained(tmp_path):
    whole = scenes.pool_in_memory(tmp_path, gamma1=1)
    pool = Pool(tmp_path, gamma1=1, photos=whole.photos[:100])
    pool = choose(pool, scenes.SeeingModel(whole, describes=[0, 110]))
    pool.photos += whole.photos[100:]
    pool = choose(pool, same := scenes.SeeingModel(whole, describes=[0, 110]))
    assert same.seen == list(range(100, 120)) and set(range(120)) - set(pool.shown) == {0, 110}
    pool = choose(pool, retrained := scenes.SeeingModel(whole, describes=[5]), digest="2")
    assert retrained.seen == list(range(120)) and set(range(120)) - set(pool.shown) == {5}


def test_a_photo_that_its_tags_give_away_is_dropped(tmp_path):
    def dropped(tags, **model):
        pool = scenes.pool_in_memory(tmp_path, gamma1=1)
        return set(range(120)) - set(
            choose(pool, scenes.SeeingModel(pool, [0], **model), tags).shown
        )

    assert dropped(None) == dropped(0, tags_of=[7, 8]) == {0}
    assert dropped(None, tags_of=[7, 8]) == {0, 7, 8}
    assert dropped(1, tags_of=[7, 8]) == {0}  # A colour alone singles out no scene.
    with pytest.raises(TpgnError, match="`tags` needs a `model` that has tags"):
        dropped(5)


def test_of_the_bundled_models_only_one_on_siglip_attacks_with_tags(tmp_path, monkeypatch):
    def random_features(pool, photos, model, title):
        shape = len(photos), model.keras_model.spec.feature_width
        return np.random.default_rng(0).normal(size=shape).astype(np.float32)

    monkeypatch.setattr(attackers, "features", random_features)
    models = attackers.load_models(["flickr8k_tpgn", "coco_tpgn_siglip"], None)
    found = attackers.from_models(scenes.pool_in_memory(tmp_path), [3], models)
    names = ["flickr8k_tpgn", "coco_tpgn_siglip", "coco_tpgn_siglip (5 tags)"]
    assert [each.name for each in found] == names and all(each.answers[3] for each in found)
    assert found[2].answers[3].count(", ") == 4 and found[0].digest != found[1].digest


def test_a_misspelt_exclusion_is_an_error(tmp_path):
    (tmp_path / "out.txt").write_text(f"{scenes.name(0)}\nprivate-nmae-1.jpg\n")
    with pytest.raises(TpgnError, match=r"out\.txt, line 2: no photo .* 'private-nmae-1\.jpg'"):
        intake.exclude_photos(scenes.pool_in_memory(tmp_path), tmp_path / "out.txt")


def test_a_later_format_is_refused(pool, tmp_path):
    content = json.loads((pool.folder / "pool.json").read_text())
    (tmp_path / "pool.json").write_text(json.dumps({**content, "format_version": 4}))
    with pytest.raises(TpgnError, match="Upgrade tpgn-tf"):
        Pool.open(tmp_path)


def test_a_damaged_pool_is_named_or_harmless(pool, tmp_path):
    fields = ["top_share", "revision", "excluded", "photos", "key", "references", "extra"]
    values = st.none() | st.floats() | st.text() | st.lists(st.integers()) | st.just("../x")

    @hypothesis.given(st.sampled_from(fields), values)
    def damage(field, value):
        content = json.loads((pool.folder / "pool.json").read_text())
        (content if field in content else content["photos"][0])[field] = value
        (tmp_path / "pool.json").write_text(json.dumps(content))
        try:
            opened = Pool.open(tmp_path)
        except TpgnError as error:
            assert str(error).startswith(str(tmp_path / "pool.json"))
        else:
            assert all(opened.path(photo).parent == tmp_path / "copies" for photo in opened.photos)
            RankGrader(opened.references, opened.shown, opened.top_share).passes([10], ["a horse"])

    damage()
