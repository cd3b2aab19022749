import io

import numpy as np
from matplotlib.colors import to_rgb
from PIL import Image

from tests import photo_model
from tpgn_tf.inspection import figures
from tpgn_tf.text.tagger import TAGS
from tpgn_tf.text.tokenizer import tokenize

RGB = np.array(list(map(to_rgb, figures.COLOURS)))


def pixels_of_each_colour(png):
    pixels = np.asarray(Image.open(io.BytesIO(png)).convert("RGB")).reshape(-1, 3)
    return np.array([(pixels == colour).all(axis=1).sum() for colour in (255 * RGB).round()])


def test_every_colour_has_the_contrast_against_white_that_wcag_asks_of_graphics():
    linear = np.where(RGB <= 0.04045, RGB / 12.92, ((RGB + 0.055) / 1.055) ** 2.4)
    assert (1.05 / (linear @ [0.2126, 0.7152, 0.0722] + 0.05)).min() >= 3


def test_the_dots_of_a_crowded_map_have_their_keys_own_colours():
    points = np.random.default_rng(0).random((8000, 2))
    png = figures.role_map(points, "tag", np.arange(8000) % 10, TAGS)
    assert pixels_of_each_colour(png).min() > 1000  # A key alone has about 100.


def test_illustrate_draws_each_word_in_its_tags_colour_and_replaces_nothing(tpgn, tmp_path):
    photo_model.save(tmp_path / "model", "rrnn")
    photo_model.picture(0).save(tmp_path / "a.png")
    flags = ["--model=model", "--pattern=det adj noun verb", "--credit=$^$ me", "a.png"]
    said = tpgn("illustrate", *flags, "--picture=roles.png", cwd=tmp_path).stdout
    tags, caption = said.strip().split("\t")
    assert tags == "DET ADJ NOUN VERB" and len(tokenize(caption)) == 4
    drawn = pixels_of_each_colour((tmp_path / "roles.png").read_bytes()) > 10
    assert [tag for tag, is_there in zip(TAGS, drawn, strict=True) if is_there] == tags.split()
    assert (
        "exists" in tpgn("illustrate", *flags, "--picture=roles.png", cwd=tmp_path, status=2).stderr
    )
