import gzip
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tpgn_tf.errors import TpgnError
from tpgn_tf.word_vectors.glove import MAX_LINE_BYTES, read_glove

TEXT = ". . . 9 9\nDog 8 8\n. 1 2\n\x85 7 7\ndog 3 -4e-1\nParis 5 6\ndog 0 0\n".encode()
WORDS = [".", "dog", "paris", "zebra"]
EXPECTED = {".": [1, 2], "dog": [3, np.float32(-0.4)], "paris": [5, 6]}


def read(path, words=WORDS):
    return {word: vector.tolist() for word, vector in read_glove(path, words).items()}


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        b"7 2\n" + TEXT.replace(b"\n", b" \n"),
        b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n\r\n"),
        TEXT.replace(b" ", b"\t"),
        gzip.compress(TEXT),
    ],
    ids=["plain", "word2vec", "windows", "tabs", "gzip"],
)
def test_every_form_gives_the_same_vectors(tmp_path, capsys, content):
    (tmp_path / "vectors").write_bytes(content)
    assert read(tmp_path / "vectors") == EXPECTED
    assert "3 of the 4 words (75.0%)" in capsys.readouterr().err


@given(
    st.dictionaries(
        st.text("ab1.,é\x85\xa0", min_size=1, max_size=4),
        st.lists(
            st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=3, max_size=3
        ),
        min_size=1,
    )
)
def test_reads_back_what_was_written(tmp_path_factory, vectors):
    path = tmp_path_factory.getbasetemp() / "vectors.txt"
    path.write_bytes("\n".join(f"{w} {a} {b} {c}" for w, (a, b, c) in vectors.items()).encode())
    assert read(path, list(vectors)) == vectors


def test_one_of_several_zipped_files_must_be_chosen(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "glove.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("2d.txt", TEXT)
        archive.writestr("__MACOSX/._2d.txt", "")
    assert read(path) == EXPECTED
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("3d.txt", "dog 1 2 3")
    for unclear in (path, path / "4d.txt"):
        with pytest.raises(TpgnError, match=r"glove\.zip/2d\.txt"):
            read(unclear)
    assert read(path / "3d.txt") == {"dog": [1, 2, 3]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"<html>Not found</html>", "line 1: not a word and its vector"),
        (b"cat 1 2\n", "none of the 4 words"),
        (b"dog 1 2\ncat 1", "line 2: has 1 values where the file began with 2"),
        (b"dog 1 2\ncat 0.1 0.2 0.3", "line 2: has 3 values"),
        (b"dog 1 2\n. 1 nan", "line 2: .* not a finite number"),
        (b"dog 1 2\rcat 3 4\r", "carriage return"),
        ("dog 1 2".encode("utf-16"), "UTF-16"),
        (b"a" * 2 * MAX_LINE_BYTES, "over 1 MiB"),
        (gzip.compress(TEXT)[:-12], "cut short"),
        (b"PK\x03\x04 and no more", "cut short"),
    ],
    ids=range(11),
)
def test_refusals_name_the_place(tmp_path, content, message):
    (tmp_path / "vectors").write_bytes(content)
    with pytest.raises(TpgnError, match=message):
        read(tmp_path / "vectors")


@pytest.mark.parametrize("token", [" ", "\t"])
def test_the_vector_of_a_space_is_passed_over(tmp_path, token):
    (path := tmp_path / "vectors.txt").write_text(f"{token} 1 2 3\ncat 4 5 6\n{token} 1 2 3\n")
    assert read_glove(path, ["cat"])["cat"].tolist() == [4, 5, 6]


def test_binary_vectors_are_called_so(tmp_path):
    for seed in range(20):
        vector = np.random.default_rng(seed).normal(size=20).astype("<f4").tobytes()
        (path := tmp_path / "vectors.bin").write_bytes(b"1 20\na " + vector + b"\n")
        with pytest.raises(TpgnError, match=r"binary form.*gensim"):
            read_glove(path, ["a"])
