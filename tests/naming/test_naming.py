"""The bundled models and nouns, on features that are made from the nouns' own vectors."""

import functools
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import norm

import tpgn_tf
from tests import tiny
from tests.naming import tiny_nouns
from tpgn_tf import TpgnError
from tpgn_tf.api.pipeline import Pipeline
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.experiments.benchmarks.things import names_it
from tpgn_tf.grammar.tree import parse_tree
from tpgn_tf.naming import kinds
from tpgn_tf.naming import nouns as nouns_module
from tpgn_tf.naming.decoder import NamingDecoder
from tpgn_tf.naming.nouns import Nouns
from tpgn_tf.naming.text_vectors import noun_vectors
from tpgn_tf.text import tagger

import tensorflow as tf  # isort: skip

load = functools.cache(tpgn_tf.load)
TPGN, RRNN = "coco_tpgn_siglip", "coco_rrnn_siglip"


def photo_of(*names):
    nouns = Nouns.bundled()
    things = nouns.vectors[[nouns.index[name] for name in names]] - nouns.vectors.mean(axis=0)
    return 20 * (nouns.mean_photo + 0.3 * things.sum(axis=0))


def test_the_bundled_list_and_its_vectors_agree():
    nouns = Nouns.bundled()
    assert len(set(nouns.names)) == len(nouns.vectors) == len(nouns.priors) > 3000
    assert_allclose(np.linalg.norm(nouns.vectors, axis=1), 1, atol=1e-3)
    for a, near, far in [("sofa", "couch", "zebra"), ("zucchini", "cucumber", "abacus")]:
        a, near, far = (nouns.vectors[nouns.index[name]] for name in (a, near, far))
        assert a @ near > a @ far + 0.05
    assert len(nouns.cues.settings) == len(kinds.SETTINGS)
    for noun in nouns.entries:
        assert noun.kind in (*kinds.KINDS, "other") and (noun.use == "mass") == (not noun.plural)
    for kind in kinds.KINDS.values():
        assert set(kind.settings.split()) <= set(kinds.SETTINGS) <= set(nouns.index)
        assert set(f"{kind.stand_ins} {kind.mass_stand_ins}".split()) <= set(nouns.index)


def test_tags_are_a_softmax_of_corrected_cosines():
    nouns, photo = Nouns.bundled(), photo_of("harmonica", "flute")
    scores = nouns.vectors @ (photo / np.linalg.norm(photo) - 0.4 * nouns.mean_photo) + nouns.priors
    shares = softmax(117.3 * scores)
    words, values = zip(*load(TPGN).tags(photo, 3), strict=True)
    assert list(words) == [nouns.names[i] for i in np.argsort(-shares)[:3]]
    assert {"harmonica", "flute"} <= set(words)
    assert_allclose(values, np.sort(shares)[::-1][:3], rtol=1e-3)


@pytest.mark.parametrize("name", [TPGN, RRNN])
def test_things_are_named_with_the_right_article_and_read_back_as_written(name):
    model = load(name)
    things = {"otter": "an otter", "ukulele": "a ukulele", "can opener": "a can opener"}
    photos = np.array([*map(photo_of, things), photo_of("guacamole")])
    captions = [best for [best] in model.caption_features(photos)]
    for photo, caption, (thing, phrase) in zip(photos, captions, things.items(), strict=False):
        assert thing in caption.words or f"{thing}s" in caption.words
        assert not any(f"{a} {thing}" in caption.text for a in {"a", "an"} - {phrase.split()[0]})
        given = [caption, caption.tree or caption.text]
        for score in model.score(photo, given):
            assert score.log_prob == pytest.approx(caption.log_prob, abs=2e-3)
            assert (score.words, score.unknown) == (caption.words, ())
        if caption.tree:
            assert parse_tree(caption.tree).words() == caption.text.split()
    assert "guacamole" in captions[3].words and "a guacamole" not in captions[3].text
    trace = model.trace(photos[2], captions[2])
    assert trace.words == captions[2].words and len(trace.x) == len(trace.words)
    assert "otter" not in model.caption(photos[0], naming=False).text


def test_a_pattern_is_followed_and_the_thing_still_named():
    caption = load(RRNN).caption(photo_of("otter"), pattern="DET ADJ NOUN VERB ADP DET NOUN")
    assert len(caption.words) == 7 and "otter" in (caption.words[2], caption.words[6])


def test_the_default_model_follows_the_rarer_tags_too():
    photos = np.array([photo_of(name, name) for name in ("bus", "cat", "pizza", "horse", "train")])
    pattern = "NUM ADJ NOUN CCONJ DET ADJ NOUN"
    captions = load(TPGN).caption_features(photos, pattern=pattern, naming=False)
    hits = np.array([tagger.tag(best.words) for [best] in captions]) == pattern.split()
    assert hits.mean(axis=0).min() >= 0.6


def test_a_pattern_does_not_decide_whether_a_thing_is_named():
    model, photo = load(TPGN), photo_of("giraffe")
    plain = model.caption(photo, pattern="NUM ADJ", naming=False)
    assert "giraffe" in model.caption(photo).text and "giraffe" not in plain.text
    assert model.caption(photo, pattern="NUM ADJ").words == plain.words


def test_a_photo_has_the_same_caption_alone_and_among_others():
    model = load(TPGN)
    photos = np.array([photo_of("giraffe"), photo_of("pagoda"), photo_of("pizza")])
    together = [best for [best] in model.caption_features(photos)]
    assert [caption.text for caption in together] == [model.caption(p).text for p in photos]
    plain = model.caption(photos[0], naming=False)
    assert together[0].text == plain.text and "pagoda" in together[1].words

    shares = dict(model.tags(photos[0], 4000))
    gap = -np.log(max(shares.get(word.removesuffix("s"), 0) for word in plain.words))
    sign = (norm.ppf(plain.confidence) - 0.4 * (gap - 2.1) / 1.6) / np.hypot(1, 0.4)
    assert together[0].confidence == pytest.approx(norm.cdf(sign), abs=1e-3)


def test_a_setting_is_said_only_if_the_photo_has_it():
    photos = np.array([photo_of("fox", "fox", "snow"), photo_of("fox", "fox", "grass")])
    in_snow, on_grass = (best.words for [best] in load(TPGN).caption_features(photos))
    assert "snow" in in_snow and "grass" not in in_snow and "snow" not in on_grass


def test_a_person_and_a_number_are_said_only_if_their_cues_are_there():
    model, cues = load(TPGN), Nouns.bundled().cues
    player, otters = photo_of("man", "harmonica", "harmonica"), photo_of("otter", "otter")
    photos = [
        photo + 10 * sign * cue
        for photo, cue in [(player, cues.person), (otters - 10 * cues.person, cues.several)]
        for sign in (1, -1)
    ]
    with_one, without, many, one = (c.words for [c] in model.caption_features(np.array(photos)))
    people = set(kinds.PEOPLE.split())
    assert people & set(with_one) and "harmonica" in with_one
    assert not people & set(without) and "otters" in many and "otter" in one


def test_a_named_thing_is_in_a_sentence_whose_articles_agree():
    nouns = Nouns.bundled()
    things = [noun.text for noun in nouns.entries if noun.kind in kinds.KINDS][::90]
    photos, model = np.array([photo_of(thing, thing) for thing in things]), load(TPGN)
    plain, named = (model.caption_features(photos, naming=naming) for naming in (False, True))
    rewritten = [
        new.words for [old], [new] in zip(plain, named, strict=True) if old.text != new.text
    ]
    assert len(rewritten) > 20
    for words in rewritten:
        assert set(words) & set(kinds.LINKS.split()), words
        for first, second in itertools.pairwise(words):
            assert first not in ("a", "an") or first == kinds.article(second), words


@pytest.mark.parametrize(
    ("marked", "text", "found"),
    [
        ("dog", "a dog on a table", True),
        ("dog", "a man eating a hot dog", False),
        ("hot dog", "a man eating a hot dog", True),
        ("table", "a dog on a table", False),
        ("aardvark", "a dog on a table", False),
    ],
)
def test_a_captions_things_are_whole_nouns_and_no_settings(marked, text, found):
    decoder = load(TPGN).decoder
    among = np.array([[name == marked for name in decoder.nouns.names]])
    words = tf.constant([decoder.model.spec.vocabulary.encode(text.split())])
    assert decoder._lexicon.has_thing(tf.constant(among), words).numpy().tolist() == [found]


@functools.cache
def tiny_model(architecture="cnn_lstm"):
    model = Pipeline("tiny", tiny.model(architecture, max_length=6))
    model.decoder = tiny_nouns.decoder(model.keras_model)
    return model


DOG, _, OTTER, RED_PANDA, *_ = np.eye(tiny.WIDTH, dtype=np.float32)


def test_open_nouns_can_be_required_and_banned_and_steering_comes_first():
    model = tiny_model()
    assert "otter" in model.caption(OTTER).words
    assert "otter" not in model.caption(OTTER, ban=["otter"]).words
    assert "red panda" not in model.caption(RED_PANDA, ban=["panda"]).words
    assert "red panda" in model.caption(DOG, require=["Red panda"]).words
    assert {"owl", "cat"} <= set(model.caption(DOG, require=["owl", "cat"]).words)
    assert "dog" in model.caption(OTTER, require=["dog"]).words
    for options, message in [
        ({"require": ["owl", "otter"]}, "one such noun"),
        ({"require": ["otter"], "ban": ["otter"]}, "Drop one"),
        ({"require": ["otter", "dog"]}, "writes 'dog' for 'otter'"),
        ({"require": ["wombat"]}, "does not know: wombat"),
        ({"require": ["otter"], "naming": False}, "does not know: otter"),
    ]:
        with pytest.raises(TpgnError, match=message):
            model.caption(DOG, **options)


def test_a_graph_writes_what_python_does_and_takes_nouns_for_each_photo():
    model = tiny_model()
    decoder, options = model.decoder, DecodingOptions(max_length=6)

    @tf.function(input_signature=[tf.TensorSpec([None, tiny.WIDTH])], autograph=False)
    def write(features):
        name, banned = tf.constant([0, 0, *decoder.encode(["owl"])]), tf.constant([[-1], [2], [-1]])
        return decoder.write(features, options, name=name, banned=banned).words[:, 0]

    found = [[decoder.tokens[i] for i in row if i] for row in write([OTTER] * 3).numpy()]
    assert tuple(found[0]) == model.caption(OTTER).words
    assert "otter" not in found[1] + found[2] and "owl" in found[2]


def test_a_caption_with_a_word_of_the_users_own_field_is_left_alone():
    model, nouns = tiny.model("cnn_lstm", max_length=6), tiny_nouns.nouns()
    options = DecodingOptions(max_length=6)
    [plain] = NamingDecoder(model, nouns).best(
        OTTER[None], DecodingOptions(max_length=6, naming=False)
    )
    [strange, *_] = (word for word in plain.words if word not in nouns.index)
    ordinary = [word for word in nouns.ordinary_words if word != strange]
    nouns = Nouns(*list(vars(nouns).values())[:5], ordinary)
    assert NamingDecoder(model, nouns).best(OTTER[None], options) == [plain]


def test_a_users_words_are_tagged_named_and_given_their_grammar(tmp_path, monkeypatch):
    bundled = Nouns.bundled()

    def between(texts, backbone_path):
        like = {"quokka": ("wombat", "wallaby"), "jollof rice": ("paella", "biryani")}
        sums = np.array([sum(bundled.vectors[bundled.index[n]] for n in like[t]) for t in texts])
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    monkeypatch.setattr(nouns_module, "noun_vectors", between)
    (tmp_path / "words.txt").write_text("Quokka\n\njollof  rice\npandas\nquokka\n")
    nouns = bundled.with_words(tmp_path / "words.txt")
    assert nouns.entries[len(bundled.entries) :] == [
        ("quokka", "quokkas", "count", "animal"),
        ("jollof rice", "", "mass", "food"),
    ]
    assert nouns.priors[nouns.index["panda"]] == 0 > bundled.priors[nouns.index["panda"]]
    [[best]], _ = nouns.tags(photo_of("wombat", "wallaby")[None], 1)
    assert nouns.names[best] == "quokka"
    (tmp_path / "words.txt").write_text("quokka\nkiwi, emu\n")
    with pytest.raises(TpgnError, match=r"words.txt, line 2"):
        bundled.with_words(tmp_path / "words.txt")


def test_a_model_on_other_features_refuses_tags_words_and_naming():
    model = tiny.model("cnn_lstm")
    with pytest.raises(TpgnError, match="`words` needs a model on siglip"):
        Pipeline("tiny", model, words=["quokka"])
    with pytest.raises(TpgnError, match="`tags` needs a model on siglip"):
        Pipeline("tiny", model).tags(DOG)
    with pytest.raises(TpgnError, match="`naming` needs siglip"):
        Pipeline("tiny", model).caption(DOG, naming=True)


def test_the_text_tower_is_loaded_only_for_nouns_that_are_not_cached(tmp_path, monkeypatch):
    class Tower:
        def __init__(self, backbone_path):
            asked.append([])

        def vectors(self, texts):
            asked[-1] += texts
            return np.float32([[len(text)] for text in texts])

    asked = []
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.setattr("tpgn_tf.vision.siglip_text.TextTower", Tower)
    for nouns in (["emu", "../kea"], ["../kea", "quokka"], ["quokka", "emu"]):
        assert noun_vectors(nouns).tolist() == [[len(f"a photo of a {noun}")] for noun in nouns]
    assert asked == [["a photo of a emu", "a photo of a ../kea"], ["a photo of a quokka"]]


def test_the_benchmark_counts_whole_names_and_their_plurals():
    for text in ("two chainsaws", "a Chain-Saw", "some puppies"):
        assert names_it(text, "chain saw,puppy")
    assert not names_it("a chain on a seesaw", "chain saw,saw")
