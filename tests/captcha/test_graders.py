import contextlib
import os
import shutil
import sys

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest

from tests.captcha import scenes
from tpgn_tf import TpgnError
from tpgn_tf.captcha.grading.lexicon import Lexicon
from tpgn_tf.captcha.grading.meteor_grader import MeteorGrader, SentenceMeteor
from tpgn_tf.captcha.grading.rank_grader import RankGrader, photos_needed
from tpgn_tf.captcha.pool import selection
from tpgn_tf.captcha.pool.attackers import Attacker

ALL = range(len(scenes.SCENES))
REFERENCES = list(map(scenes.references, ALL))
GRADER = RankGrader(REFERENCES, ALL, 0.02)
PHOTO = scenes.SCENES.index(("yellow", "elephant", "kitchen"))


@pytest.mark.parametrize(
    ("answer", "passes"),
    [
        ("a yellow elephant in a kitchen", True),
        ("YELLOW Elephants, in KITCHENS!", True),
        ("the yellow éléphant's ｋｉｔｃｈｅｎ", True),
        ("a yelow ellephantt in a kicthen", True),
        ("a yellow elephant in a forest", False),
        ("a yellow elephant", False),  # It fits four photos, and the top holds two.
        ("a yxlxow elephant in a kitchen", False),
        (scenes.WRONG, False),
        ("", False),
    ],
)
def test_case_forms_and_small_typos_are_forgiven_and_wrong_answers_are_not(answer, passes):
    assert GRADER.passes([PHOTO], [answer]).tolist() == [passes]


def test_irregular_forms_share_a_stem_and_short_words_are_not_mended():
    lexicon = Lexicon(["a man runs with a child", "the cat"])
    assert lexicon.stems("men ran children") == lexicon.stems("man running child")
    assert len(lexicon.stems("men ran children")) == 3
    assert lexicon.stems("cot") == []


@hypothesis.given(
    st.lists(st.sampled_from(GRADER.lexicon.spellings) | st.text(max_size=9), max_size=30),
    st.sets(st.sampled_from(ALL), min_size=20),
    st.sampled_from([0.02, 0.05, 0.3]),
)
def test_no_blind_answer_passes_on_more_than_the_top_share(words, shown, share):
    shown = sorted(shown)
    passes = RankGrader(REFERENCES, shown, share).passes(shown, [" ".join(words)] * len(shown))
    assert passes.sum() <= share * len(shown) + 1e-9


def test_ties_count_against_the_answer():
    references = [["a red kite"]] * 2 + [[f"thing {n}"] for n in range(8)]
    assert not RankGrader(references, range(10), 0.1).passes([0], ["red kite"])[0]
    assert RankGrader(references, range(10), 0.2).passes([0], ["red kite"])[0]


def test_photos_that_are_not_shown_still_outrank():
    references = [["a kite"], *[["a red kite"]] * 3, *([f"thing {n}"] for n in range(16))]
    shown = [0, *range(4, 20)]
    assert RankGrader([references[i] for i in shown], range(17), 0.1).passes([0], ["red kite"])[0]
    assert not RankGrader(references, shown, 0.1).passes([0], ["red kite"])[0]


@pytest.mark.parametrize("share", [0.02, 0.03, 0.07, 0.1])
def test_the_size_needed_is_the_least_at_which_anyone_can_pass(share):
    def passes(size):
        return RankGrader(REFERENCES[:size], range(size), share).passes([0], [scenes.answer(0)])[0]

    assert passes(photos_needed(share)) and not passes(photos_needed(share) - 1)


@pytest.fixture(scope="module")
def meteor():
    if not shutil.which("java"):
        pytest.skip("Java is not installed")
    with SentenceMeteor() as scorer:
        yield scorer


def test_the_papers_grader_wants_nearly_a_reference(meteor):
    answers = {
        "A YELLOW elephant\nruns ||| in the kitchen!": True,
        scenes.answer(PHOTO): False,
        "EVAL ||| 1 2 3\r\nSCORE ||| a ||| a \ud800": False,
        "": False,
        REFERENCES[PHOTO][1]: True,
    }
    verdicts = MeteorGrader(REFERENCES, meteor).passes([PHOTO] * len(answers), list(answers))
    assert verdicts.tolist() == list(answers.values())
    assert MeteorGrader(REFERENCES, meteor, 0.1).passes([PHOTO], [scenes.answer(PHOTO)])[0]


def test_gamma1_drops_photos_that_the_rank_grader_would_keep(meteor, tmp_path, monkeypatch):
    monkeypatch.setattr(selection, "SentenceMeteor", lambda: contextlib.nullcontext(meteor))
    pool = scenes.pool_in_memory(tmp_path, gamma1=0.3)
    captions = {
        0: "A black horse runs in the",
        1: "forest then horse then black and so on and on for many more words",
        2: scenes.WRONG,
    }
    assert selection.choose(pool, [Attacker("m", captions)]) == selection.Dropped(1, 1)
    assert pool.shown == list(ALL[2:])

    monkeypatch.setattr(selection, "SentenceMeteor", None)  # The scores are kept.
    pool.gamma1 = 0.9
    assert selection.choose(pool, []) == selection.Dropped(0, 1)


def test_one_java_serves_many_answers_and_another_follows_its_death(tmp_path, monkeypatch):
    (tmp_path / "java").write_text(
        f"#!{sys.executable}\nimport sys\n"
        f"open({str(tmp_path / 'starts')!r}, 'a').write('x')\n"
        "for line in sys.stdin:\n"
        "    assert 'fatal' not in line\n"
        "    print('1 ' * 23, flush=True)\n"
    )
    (tmp_path / "java").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    with SentenceMeteor() as scorer:
        for _ in range(3):
            scorer.scores(["fine"], [["fine"]])
        with pytest.raises(TpgnError, match="Java stopped"):
            scorer.scores(["fatal"], [["fine"]])
        assert (tmp_path / "starts").read_text() == "x"
        scorer.scores(["fine"], [["fine"]])
    assert (tmp_path / "starts").read_text() == "xx"


def test_grading_in_bulk_gives_the_same_verdicts():
    random = np.random.default_rng(0)
    words = random.zipf(1.3, (5000, 3, 8)) % 3000
    references = [[" ".join(f"w{word}" for word in text) for text in photo] for photo in words]
    answers = [" ".join(photo[0].split()[: 1 + at % 3]) for at, photo in enumerate(references)]
    grader, photos = RankGrader(references, range(5000), 0.02), list(range(5000))
    exact = grader.passes(photos, answers)
    assert 0.1 < exact.mean() < 0.9 and (grader.passes_in_bulk(photos, answers) == exact).all()
