import pytest

from tpgn_tf.errors import TpgnError
from tpgn_tf.text.vocabulary import SPECIAL_TOKENS, UNKNOWN, Vocabulary
from tpgn_tf.text.vocabulary_file import read_vocabulary


def test_words_are_ordered_by_count_and_then_by_spelling():
    vocabulary = Vocabulary.from_sentences([list("ccba"), list("cabd")], min_count=2)
    assert vocabulary.tokens == (*SPECIAL_TOKENS, "c", "a", "b")
    assert vocabulary.encode("bdc") == [6, UNKNOWN, 4]


@pytest.mark.parametrize(
    "text",
    [
        "<start>\nDog\r\n\n,\n1,000\ndog\n",
        "dog 41\n, 7\n1,000\t5\n",
        '["<unk>", "dog", ",", "1,000"]',
        '{"dog": 1, ",": 2, "1,000": 3}',
        '{"1": "dog", "2": ",", "3": "1,000"}',
        '{"format": "tpgn-tf dataset", "words": ["dog", ",", "1,000"]}',
    ],
)
def test_every_form_of_file_gives_the_same_words(tmp_path, text):
    (tmp_path / "words").write_text(text)
    assert read_vocabulary(tmp_path / "words").words == ("dog", ",", "1,000")


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "no words"), ("a\nwet dog", "line 2"), ('["a"', "not valid JSON"), ('["a", 1]', "list")],
)
def test_other_files_are_refused(tmp_path, text, message):
    (tmp_path / "words").write_text(text)
    with pytest.raises(TpgnError, match=message):
        read_vocabulary(tmp_path / "words")
