import itertools
import random
import shutil

import pytest

from tests.captcha import flickr, scenes
from tests.captcha.site import SECRET, Site
from tpgn_tf import TpgnError
from tpgn_tf.captcha.pool import agreement
from tpgn_tf.captcha.pool.pool import Pool
from tpgn_tf.captcha.server import ledger, moderation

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


@pytest.fixture(autouse=True)
def draw(monkeypatch):
    """The server's random choices, seeded."""
    seeded = random.Random(0)
    monkeypatch.setattr("secrets.SystemRandom", lambda: seeded)
    return seeded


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
    renewal, folder = {"renew_share": 1, "max_showings": 1}, growing.folder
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


def small_site(folder, showings=100):
    """50 scenes, the fewest that work, and scene 50 to be described."""
    pool = flickr.pool(folder, [scenes.references(n) for n in range(50)], waiting=1)
    renewal = {"renew_share": 1, "max_showings": showings}
    return pool, Site(pool, lambda photo: scenes.answer(int(photo)), folder, renewal=renewal)


def describe_the_new_photo(site):
    for number, wording in enumerate(WORDINGS[:4]):
        site.attempt(f"192.0.2.{number}", lambda p, w=wording: w.format(*scenes.SCENES[int(p)]))
    assert "50.jpg" in shown(site)


def files_with(folder, text):
    return [p.name for p in folder.iterdir() if p.is_file() and text.encode() in p.read_bytes()]


def test_a_removal_that_would_let_nobody_pass_is_refused_whole(tmp_path):
    pool, site = small_site(tmp_path)
    describe_the_new_photo(site)
    with pytest.raises(TpgnError, match=r"would show 49 photos.* nothing was removed"):
        moderation.remove(pool, site.challenges.store, ["1.jpg", "2.jpg"])
    assert len(shown(site)) == 51
    moderation.remove(pool, site.challenges.store, ["1.jpg"])
    assert len(shown(site)) == 50 and site.client.get("/healthz").status_code == 200


@pytest.mark.parametrize("saved", [False, True])
def test_erased_words_leave_every_file_and_replica_and_a_retired_photo_stands_in(tmp_path, saved):
    pool, site = small_site(tmp_path, showings=1)
    before, store = shown(site), site.challenges.store
    describe_the_new_photo(site)
    site.play(1, 1)
    assert len(before - shown(site)) == 1
    if saved:
        ledger.Ledger.read(pool, store).pool().save()
    assert files_with(tmp_path, "visits one")

    assert moderation.erase(Pool.open(tmp_path), store, lambda _, text: "visits" in text) == 1
    assert not files_with(tmp_path, "visits one") and files_with(tmp_path, "is by the")
    assert len(site.live.now().pool.photos[-1].references) == 3

    assert moderation.erase(Pool.open(tmp_path), store, lambda *_: True) == 3
    assert not files_with(tmp_path, "is by the")
    assert shown(site) == before and list(site.live.ledger.waiting) == [pool.waiting[0].key]
    describe_the_new_photo(site)


def test_the_command_erases_by_text_and_by_address(tmp_path, tpgn):
    _, site = small_site(tmp_path)
    describe_the_new_photo(site)
    command = "captcha_renewal", f"--pool_dir={tmp_path}", "--erase_address=192.0.2.0"
    result = tpgn(*command, status=1, env={"TPGN_CAPTCHA_SECRET": "not the server's secret"})
    assert "none was erased" in result.stderr
    result = tpgn(*command, "--erase=VISITS ONE", env={"TPGN_CAPTCHA_SECRET": SECRET})
    rows = [f"50.jpg\twaiting\tno\t{w.format(*scenes.SCENES[50])}" for w in WORDINGS[2:4]]
    assert result.stdout.splitlines()[1:] == rows and "erased: 2" in result.stderr


def test_the_words_for_a_photo_that_has_left_the_pool_are_still_listed(tmp_path):
    pool, site = small_site(tmp_path)
    describe_the_new_photo(site)
    moderation.remove(pool, store := site.challenges.store, ["50.jpg"])
    ledger.Ledger.read(pool, store).pool().save()
    rows = list(moderation.table(Pool.open(tmp_path), store))[1:]
    assert [row[:3] for row in rows] == [["50.jpg", "removed", "no"]] * 4


@pytest.mark.parametrize(
    ("good", "status"), [([1, 1], "passed"), ([1, 0], "failed"), ([], "failed")]
)
def test_leaving_gives_a_token_only_for_a_pass_and_only_once(tmp_path, good, status):
    _, site = small_site(tmp_path)
    reply = site.play(*good)
    path = reply["image_url"].partition("/photos/")[0] + "/leave"
    left = site.client.post(path).json
    assert left["status"] == status and site.client.post(path).status_code == 404
    assert site.verify(left.get("token", "")).json["success"] == (status == "passed")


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
    real_data, tmp_path, draw
):
    """Each photo has five captions. Four describe it, and the fifth is only ever an answer."""
    captions = flickr.captions(real_data)
    pool = flickr.pool(tmp_path, [texts[:4] for texts in captions[:150]], waiting=600)
    site = Site(pool, None, tmp_path, renewal={"renew_share": 1, "max_showings": 8})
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
    ends = [after.attempt(None, lambda photo: say(photo, False))[1][-1] for _ in range(500)]
    assert ends.count("passed") >= 450
