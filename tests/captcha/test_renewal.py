import itertools
import random
import shutil

import pytest

from tests.captcha import flickr, scenes
from tests.captcha.site import Site
from tpgn_tf.captcha.pool import agreement, ledger
from tpgn_tf.captcha.pool.pool import Pool

FIXED = "A man in a blue shirt stands outside"
WORDINGS = [
    "I see some {} {} near that {}",
    "Here a {} {} visits one {}",
    "This {} {} is by the {}",
]
WORDINGS += [
    "{} fur, {} body and {} behind",
    "My {} {} likes every {}",
    "Look how {} our {} gets on {}",
]
NEW = range(100, 104)


@pytest.fixture
def growing(tpgn, photo_dir, tmp_path):
    """100 described scenes and four new ones. A captioner can describe the last."""
    tpgn(
        "captcha_pool",
        f"--captions={scenes.write_captions(tmp_path / 'captions.jsonl', range(100))}",
        f"--images={photo_dir}",
        f"--new_photos={scenes.write_photos(tmp_path / 'new', NEW)}",
        f"--results={scenes.write_results(tmp_path / 'chooser.json', NEW[-1:])}",
        f"--pool_dir={tmp_path / 'pool'}",
        "--gamma1=1",
    )
    return Pool.open(tmp_path / "pool")


def visit(site, pool, addresses):
    every = [*pool.photos, *pool.waiting]
    scene = {pool.path(photo).read_bytes(): scenes.SCENES[n] for n, photo in enumerate(every)}
    wordings = {content: itertools.cycle(WORDINGS) for content in scene}
    for address in addresses:
        site.attempt(str(address), lambda photo: next(wordings[photo]).format(*scene[photo]))


def shown(site):
    return {photo.name for photo in site.live.now().pool.photos if photo.shown}


def test_photos_join_through_the_filter_and_every_replica_and_the_owner_see_it(growing, tpgn):
    renewal, folder = {"share": 1, "showings": 1}, growing.folder
    site, replica = (Site(growing, None, folder, renewal=r) for r in (renewal, None))
    before = shown(site)
    visit(replica, growing, range(30))
    visit(site, growing, ["one client"] * 30)
    assert shown(site) == before and "keeps_words" not in replica.issue().json
    visit(site, growing, range(60))
    assert shown(site) - before == set(map(scenes.name, NEW[:-1])) and len(shown(site)) == 100
    assert shown(replica) == shown(site)

    table = tpgn("captcha_renewal", f"--pool_dir={folder}", f"--remove={scenes.name(100)}").stdout
    states = dict(line.split("\t")[:2] for line in table.splitlines())
    assert [states[scenes.name(n)] for n in NEW] == [
        "removed",
        "joined",
        "joined",
        "easy for a captioner",
    ]
    assert scenes.name(100) not in (now := shown(replica))
    tpgn("captcha_renewal", f"--pool_dir={folder}", "--save")
    tpgn("captcha_pool", f"--pool_dir={folder}")
    saved = Pool.open(folder)
    assert shown(replica) == now == {saved.photos[index].name for index in saved.shown}


def test_a_running_server_follows_its_pool(pool, tpgn, tmp_path):
    folder = shutil.copytree(pool.folder, tmp_path / "pool")
    site = Site(Pool.open(folder), None, tmp_path)
    (tmp_path / "out.txt").write_text(scenes.name(50))
    before = shown(site)
    tpgn("captcha_pool", f"--pool_dir={folder}", f"--exclude={tmp_path / 'out.txt'}")
    assert before - shown(site) == {scenes.name(50)}


def test_neither_copies_nor_a_minority_that_agrees_become_references():
    rivals = [scenes.references(n) for n in range(100)]
    honest = [wording.format(*scenes.SCENES[110]) for wording in WORDINGS]
    planted = ["Buy cheap watches online today", "Cheap watches sold here now"]
    assert agreement.agreed([*planted, *honest], rivals, ()) == honest
    assert agreement.agreed([FIXED, FIXED.upper(), f"{FIXED} now"] * 3, rivals, ()) == []
    assert agreement.agreed(honest, rivals, {agreement.signature(honest[0])}) == honest[1:]


def test_a_reference_is_withdrawn_once_it_is_given_for_another_photo(tmp_path):
    honest = [wording.format(*scenes.SCENES[110]) for wording in WORDINGS]
    pool = flickr.pool(tmp_path, [scenes.references(0)], waiting=2)
    first, second = (photo.key for photo in pool.waiting)
    described = [ledger.event("described", key, client="a", text=FIXED) for key in (first, second)]
    joined = ledger.event("joined", first, references=[*honest, FIXED])
    for events in ([described[0], joined, described[1]], [*described, joined]):
        book = ledger.Ledger(pool)
        for event in events:
            book.apply(event)
        assert book.pool().photos[-1].references == honest


def test_flickr8ks_describers_renew_a_whole_pool_though_a_fifth_give_one_sentence(
    real_data, tmp_path, monkeypatch
):
    """Each photo has five captions. Four describe it, and the fifth is only ever an answer."""
    captions, draw = flickr.captions(real_data), random.Random(0)
    monkeypatch.setattr("secrets.SystemRandom", lambda: draw)
    pool = flickr.pool(tmp_path, [texts[:4] for texts in captions[:150]], waiting=600)
    site = Site(pool, None, tmp_path, renewal={"share": 1, "showings": 8})
    unused = {number: iter(captions[number][:4]) for number in range(150, 750)}

    def say(photo, plants):
        waits = f"{int(photo):040x}" in site.live.ledger.waiting
        text = captions[int(photo)][4]
        if waits:
            text = FIXED if plants else next(unused[int(photo)], "I cannot make this one out")
        return f"{text} a a a a" if len(text.split()) < 6 else text

    clients = itertools.count()
    while any(int(name[:-4]) < 150 for name in shown(site)):
        assert site.live.ledger.waiting
        plants = draw.random() < 0.2
        site.attempt(str(next(clients)), lambda photo, plants=plants: say(photo, plants))
    renewed = site.live.now().pool
    for photo in renewed.photos:
        assert {t.removesuffix(" a a a a") for t in photo.references} <= set(
            captions[photo.image_id]
        )
    after = Site(pool, None, tmp_path)
    ends = [after.attempt("", lambda photo: say(photo, False))[1][-1] for _ in range(500)]
    assert ends.count("passed") >= 450
