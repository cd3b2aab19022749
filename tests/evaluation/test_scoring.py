import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer import ptbtokenizer

from tpgn_tf import TpgnError
from tpgn_tf.evaluation import java, meteor, ptb
from tpgn_tf.evaluation.scoring import METRICS, score

needs_java = pytest.mark.skipif(not shutil.which("java"), reason="Java is not installed")

CORPUS = [
    ("The man's t-shirt isn't red.", ["A man's T-shirt isn't blue.", "The guy wears a red shirt"]),
    ("", ["A cat sleeps on a sofa.", "A sleeping kitten"]),
    ("two dogs run on the grass", ["Two dogs run on the grass.", "Dogs are running in a field"]),
    ("a child (small) at a café 🙂", ["A kid (very small) sits at the café", "A child eats 🙂"]),
    ("a big automobile next to a house", ["A large car beside a home.", 'A "car", parked']),
    ("...", ["Snow covers 3.5 km of road in the U.S.", "A snowy road"]),
    ("people walking", ["Several people walk down a busy street at night", "A crowd walks by"]),
    ("", ["An empty room", "Nobody is in the room"]),
]
CANDIDATES, REFERENCES = map(list, zip(*CORPUS, strict=True))
RESAMPLE = [0, 0, 2, 2, 2, 4, 5, 6]


@pytest.fixture(scope="module")
def direct(tmp_path_factory):
    """pycocoevalcap's own figures for the corpus and for RESAMPLE, and METEOR for each photo."""
    folder = tmp_path_factory.mktemp("tokenizer")  # It writes beside its jar.
    jar = ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR
    (folder / jar).symlink_to(java.jar("tokenizer", jar))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ptbtokenizer, "__file__", str(folder / "ptbtokenizer.py"))
        truths, guesses = (
            ptbtokenizer.PTBTokenizer().tokenize(
                {i: [{"caption": text} for text in group] for i, group in enumerate(groups)}
            )
            for groups in (REFERENCES, [[text] for text in CANDIDATES])
        )
    guesses.setdefault(len(CORPUS) - 1, [""])
    aligner = Meteor()

    def figures(photos):
        pair = [dict(enumerate(texts[i] for i in photos)) for texts in (truths, guesses)]
        others = [scorer.compute_score(*pair)[0] for scorer in (aligner, Rouge(), Cider())]
        return [*Bleu(4).compute_score(*pair, verbose=0)[0], *others]

    return figures(range(len(CORPUS))), figures(RESAMPLE), aligner.compute_score(truths, guesses)[1]


@pytest.fixture(scope="module")
def scores():
    """Ours, under a German locale, and with separators that would shift or hang the pipes."""
    separators = ["\n", "\r\n", "\t", "\v", "\f", "\x85", "\u2028", "|||"]

    def spoil(text, photo):
        return text.replace(" ", separators[photo], 1)

    folder = Path(ptbtokenizer.__file__).parent
    modified = folder.stat().st_mtime_ns
    with pytest.MonkeyPatch.context() as patch:
        for variable in ("JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS"):
            patch.setenv(variable, "-Duser.language=de -Duser.country=DE -Dfile.encoding=ASCII")
        result = score(
            [spoil(text, i) for i, text in enumerate(CANDIDATES)],
            [[spoil(text, i) for text in group] for i, group in enumerate(REFERENCES)],
        )
    assert folder.stat().st_mtime_ns == modified, "a read-only install would have failed"
    return result


@needs_java
def test_equals_pycocoevalcap(scores, direct):
    assert scores.values == pytest.approx(dict(zip(METRICS, direct[0], strict=True)), abs=1e-9)


@needs_java
def test_reweighting_equals_scoring_the_resampled_corpus(scores, direct):
    weights = np.array([np.ones(len(CORPUS)), np.bincount(RESAMPLE, minlength=len(CORPUS))])
    whole, resampled = scores.reweighted(weights)
    assert whole == pytest.approx(direct[0], abs=1e-9)
    assert resampled[:-1] == pytest.approx(direct[1][:-1], abs=1e-9)  # CIDEr keeps its frequencies.


@needs_java
def test_each_photo_has_its_meteor_and_an_empty_caption_scores_zero(scores, direct):
    each = meteor.from_counts(scores.meteor_counts)
    assert each == pytest.approx(direct[2], abs=1e-9)
    for values in (each, scores.rouge, scores.cider):
        assert list(np.flatnonzero(values == 0)) == [1, 5, 7]


@needs_java
def test_no_character_or_markup_shifts_later_captions():
    odd = [f"a{chr(code)}b" for code in [*range(0x180), *range(0x2000, 0x2070), 0xD800, 0xFEFF]]
    odd += ['<a href="x', 'y">', "<b", "c>", "<!-- a", "b -->", "", "(555)", "123-4567", "end"]
    lines = ptb.tokenize([text for n, caption in enumerate(odd) for text in (caption, f"w{n}")])
    assert lines[1::2] == [f"w{n}" for n in range(len(odd))]


@pytest.fixture
def fake_java(tmp_path, monkeypatch):
    def install(code):
        (tmp_path / "java").write_text(f"#!{sys.executable}\nimport sys, time\n{code}\n")
        (tmp_path / "java").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    return install


def test_without_java_the_message_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(TpgnError, match="apt install default-jre-headless"):
        score(CANDIDATES, REFERENCES)


def test_a_java_that_dies_is_quoted(fake_java):
    fake_java("sys.exit('Could not reserve enough space')")
    with pytest.raises(TpgnError, match=r"Java stopped .*Could not reserve enough space"):
        score(CANDIDATES, REFERENCES)


def test_a_java_that_hangs_with_its_input_unread_is_stopped(fake_java, monkeypatch):
    fake_java("time.sleep(600)")
    monkeypatch.setattr(java, "TIMEOUT_SECONDS", 0.2)
    with pytest.raises(TpgnError, match=r"no answer for 0\.2 seconds"):
        score(CANDIDATES * 500, REFERENCES * 500)  # More than a pipe holds.


def test_a_java_that_prints_no_numbers_is_quoted_and_a_single_photo_warns(fake_java, capsys):
    fake_java("for line in sys.stdin: print(line.strip(), flush=True)")
    with pytest.raises(TpgnError, match="METEOR: Java printed 'SCORE"):
        score(["a dog"], [["a cat"]])
    assert "CIDEr needs a corpus" in capsys.readouterr().err


@pytest.mark.parametrize(("candidates", "references"), [([], []), (["a dog"], [[]])])
def test_nothing_to_score_is_an_error(candidates, references):
    with pytest.raises(TpgnError, match="reference"):
        score(candidates, references)


@needs_java
def test_no_letter_or_mark_is_dropped_and_unspaced_scripts_are_split():
    captions = ["ಕಪ್ಪು ನಾಯಿ, ಓಡುತ್ತಿದೆ.", "Собака бежит।", "一只猫，在TV上。", "แมวนั่ง"]
    expected = ["ಕಪ್ಪು ನಾಯಿ ಓಡುತ್ತಿದೆ", "собака бежит", "一 只 猫 在 tv 上", "แ ม ว นั่ ง"]
    assert ptb.tokenize(captions) == expected
