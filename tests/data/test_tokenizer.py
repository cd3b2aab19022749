import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tpgn_tf.text.tokenizer import detokenize, tokenize

TEXTS = st.text(st.characters(codec="utf-8")) | st.text("ants'’.-/1, \"İ\xad\u0301")


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("The man's T-shirt isn't red.", "the man 's t-shirt is n't red"),
        ("The man 's dog .", "the man 's dog"),
        ("It’s “wet” (very)!", 'it \'s " wet " ( very )'),
        ("shouldn't've", "should n't 've"),
        (
            "Mr. Lee pays $1,000.50 at 3:30 in the U.S.",
            "mr. lee pays $ 1,000.50 at 3:30 in the u.s.",
        ),
        ("Cafe\u0301 👩‍💻", "café 👩‍💻"),
        ("Собака бежит. कुत्ता दौड़ता है।", "собака бежит . कुत्ता दौड़ता है"),
        (" . ", ""),
    ],
)
def test_tokens(text, tokens):
    assert tokenize(text) == tokens.split()


@pytest.mark.parametrize(
    "text",
    [
        "the man's t-shirt isn't red",
        'a sign (blue) says "slow down", twice',
        "the dogs' owner pays $5 or 10% for the cats' toys",
        "a rock 'n' roll band 🎸",
        "a sign says 'open' in red",
        "they shouldn't've gone",
    ],
)
def test_a_caption_prints_as_it_was_written(text):
    assert detokenize(tokenize(text)) == text


@given(TEXTS)
@example("a\u200b\u0301")
def test_stored_tokens_are_read_back_unchanged(text):
    tokens = tokenize(text)
    assert " ".join(tokens).split() == tokens
    assert tokenize(" ".join(tokens)) == tokens


@given(st.text("abnst'.-, 1é"))
def test_no_letter_is_lost(text):
    assert list(filter(str.isalnum, "".join(tokenize(text)))) == list(filter(str.isalnum, text))
