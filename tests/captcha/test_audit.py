import itertools
import json

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from tests.captcha import scenes
from tests.captcha.scenes import FEATURES, SeeingModel
from tpgn_tf import TpgnError
from tpgn_tf.captcha.audit import attacks, report
from tpgn_tf.captcha.audit.audit import Audit
from tpgn_tf.captcha.grading.attempts import MAX_CHARACTERS, AttemptRule
from tpgn_tf.captcha.grading.rank_grader import RankGrader
from tpgn_tf.captcha.pool import attackers
from tpgn_tf.captcha.pool.pool import Pool, PoolPhoto
from tpgn_tf.data.captions.reader import read_captions
from tpgn_tf.data.dataset import Dataset, Photo
from tpgn_tf.data.features.feature_store import FeatureStore
from tpgn_tf.text.vocabulary import Vocabulary
from tpgn_tf.vision.backbone_spec import BackboneSpec

ALL = range(len(scenes.SCENES))


def audit_of(pool):
    return Audit(pool, lambda texts: RankGrader(texts, pool.shown, pool.top_share), AttemptRule())


def write_dataset(folder, keys):
    """Another photo of each scene, and after those the photos with these keys, miscaptioned."""
    spec, keys = BackboneSpec("scenes"), [f"{i:040x}" for i in ALL] + keys
    FeatureStore(folder, spec).append(keys, [*FEATURES, *FEATURES][: len(keys)])
    captions = [scenes.references(row) if row in ALL else ["leak"] for row in range(len(keys))]
    photos = [Photo(k, k, "gone.jpg", "train", r, captions[r], [], []) for r, k in enumerate(keys)]
    Dataset(folder, spec, Vocabulary([]), photos).save()
    return folder


def test_the_command_reports_every_kind_of_answer(tpgn, pool, tmp_path):
    arguments = [
        "captcha_audit",
        f"--pool_dir={pool.folder}",
        f"--results={scenes.write_results(tmp_path / 'new $_{.json', range(65), 'no idea')}",
        f"--results={scenes.write_results(tmp_path / 'renamed.json', range(10))}",
        f"--data_dir={write_dataset(tmp_path, [photo.key for photo in pool.photos])}",
        f"--plot={tmp_path / 'plot.png'}",
    ]
    result = tpgn(*arguments, "--json", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "tensorflow" not in result.stderr
    rows = {row["name"]: row for row in json.loads(result.stdout)["rows"]}
    assert rows["People"]["per_photo"]["rate"] == 1
    assert 0 < rows["Best fixed answer of a greedy search"]["per_photo"]["rate"] <= 0.02
    assert rows["Keywords from the most similar of 120 other photos"]["per_photo"]["rate"] == 1
    assert [name for name, row in rows.items() if row["chose_pool"]] == ["chooser", "renamed"]

    newcomer, wilson = rows["new $_{"], stats.binomtest(55, 110).proportion_ci(method="wilson")
    assert list(newcomer["per_photo"].values()) == pytest.approx([0.5, *wilson])
    assert list(newcomer["per_attempt"].values()) == pytest.approx(
        stats.binom.sf(1, 3, [0.5, *wilson])
    )
    with Image.open(tmp_path / "plot.png") as plot:
        assert plot.format == "PNG"

    assert report.is_plot(tmp_path / "plot.png") and not report.is_plot(pool.path(pool.photos[0]))
    assert "--overwrite" in tpgn(*arguments[:2], arguments[-1], status=2).stderr
    table = tpgn(*arguments[:2], arguments[-1], "--overwrite").stdout
    assert "| chooser † " in table and "proves nothing" in table


def test_a_held_out_reference_is_not_graded_against_itself(tmp_path):
    photos = [PoolPhoto("", "", "", [f"{i}x{n}" for n in range(2 + i % 3)]) for i in range(10)]
    photos.append(PoolPhoto("", "", "", ["alone"]))
    people = audit_of(Pool(tmp_path, top_share=0.1, photos=photos)).people(seed=0)[0]
    assert (people.photos, people.per_photo.rate) == (10, 0)


@pytest.mark.parametrize("rule", [AttemptRule(), AttemptRule(1, 1), AttemptRule(4, 3)])
def test_the_rate_of_attempts_is_what_playing_them_out_gives(rule):
    passing = 0
    for verdicts in itertools.product([0, 1], repeat=rule.photos_per_attempt):
        statuses = (
            rule.status(n, sum(verdicts[:n])) for n in range(1, rule.photos_per_attempt + 1)
        )
        if next(status for status in statuses if status != "next") == "passed":
            passing += np.prod([0.3 if verdict else 0.7 for verdict in verdicts])
    assert rule.pass_rate(0.3) == pytest.approx(passing)


def test_a_stuffed_answer_fills_the_limit():
    grader = RankGrader([[f"word{n}"] for n in range(200)], range(200), 0.02)
    assert MAX_CHARACTERS - 8 < len(attacks.stuffed_answer(grader)) <= MAX_CHARACTERS


def test_similar_photos_never_include_the_photo_itself(pool, tmp_path):
    folder = write_dataset(tmp_path, [photo.key for photo in pool.photos])
    assert "leak" not in str(attacks.similar_in_dataset(pool, folder, []).answers)
    pairs = np.repeat(FEATURES[:3], 2, axis=0)
    answers = attacks.nearest_keywords(pairs, pairs, [[f"n{i}"] for i in range(6)], range(6))
    assert answers == ["n1", "n0", "n3", "n2", "n5", "n4"]


def test_a_model_gives_captions_and_the_features_that_a_data_set_lacks(pool, tmp_path):
    model, audit = SeeingModel(pool), audit_of(pool)
    (row,) = audit.attacker(
        attackers.from_models(pool, pool.shown, [attackers.Model("seer", "1", model)])[0]
    )
    assert (row.per_photo.rate, row.chose_pool) == (1, False)

    folder = write_dataset(tmp_path, [])
    with pytest.raises(TpgnError, match="Add a `model` whose backbone is scenes"):
        attacks.similar_in_dataset(pool, folder, [SeeingModel(pool, width=3)])
    assert audit.attacker(attacks.similar_in_dataset(pool, folder, [model]))[0].per_photo.rate == 1
    assert audit.attacker(attacks.similar_in_pool(pool, model))[0].per_photo.rate == 0


def test_on_flickr8k_people_pass_and_fixed_answers_do_not(real_data, tmp_path):
    entries = read_captions([real_data / "flickr8k" / "Flickr8k.token.txt"])
    photos = [PoolPhoto("", e.name, e.name, e.captions) for e in entries if e.split == "test"]
    audit = audit_of(Pool(tmp_path, photos=photos))
    assert audit.people(seed=0)[0].per_attempt.rate >= 0.97
    assert max(row.per_attempt.rate for row in audit.blind()) <= 0.0015
