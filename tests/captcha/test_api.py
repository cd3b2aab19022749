import contextlib
import datetime
import hashlib
import re
import shutil
import sqlite3

import hypothesis
import hypothesis.strategies as st
import pytest

from tests.captcha import flickr, scenes
from tests.captcha.site import SECRET, SHOP, Site
from tpgn_tf import TpgnError
from tpgn_tf.captcha.grading.grader import Grading
from tpgn_tf.captcha.pool.pool import Pool
from tpgn_tf.captcha.server import ledger, sqlite_store
from tpgn_tf.captcha.server.limits import Limits
from tpgn_tf.captcha.server.renewal import RenewalOptions
from tpgn_tf.captcha.visitors import Visitors


@pytest.fixture
def site(pool, describe, tmp_path):
    return Site(pool, describe, tmp_path)


@pytest.mark.parametrize(
    ("good", "status"),
    [
        ([1], "next"),
        ([1, 1], "passed"),
        ([0, 1, 1], "passed"),
        ([1, 0, 0], "failed"),
        ([0, 0], "failed"),
    ],
)
def test_an_attempt_needs_two_of_three(site, good, status):
    reply = site.play(*good)
    assert reply["status"] == status and ("token" in reply) == (status == "passed")


def test_a_token_works_once_and_says_where_and_when(site):
    token = site.play(1, 1, headers={"Origin": SHOP})["token"]
    fields = {"secret": SECRET, "response": token, "remoteip": "192.0.2.1"}
    reply = site.client.post("/siteverify", json=fields).json
    assert datetime.datetime.fromisoformat(reply.pop("challenge_ts")).tzinfo == datetime.UTC
    assert reply == {"success": True, "hostname": "shop.example", "error-codes": []}
    assert site.verify(token).json == {"success": False, "error-codes": ["timeout-or-duplicate"]}


def test_siteverify_rejects_with_200_and_a_wrong_secret_spends_nothing(site):
    token = site.play(1, 1)["token"]
    replies = [
        ("missing-input-secret", site.verify(token, "")),
        ("invalid-input-secret", site.verify(token, "sesame")),
        ("missing-input-response", site.verify("")),
        ("invalid-input-response", site.verify("made up")),
        ("timeout-or-duplicate", site.verify(site.issue().json["id"])),
        ("bad-request", site.client.post("/siteverify", data="{", mimetype="application/json")),
        ("bad-request", site.client.post("/siteverify", json={"secret": SECRET, "response": [1]})),
    ]
    for code, reply in replies:
        assert (reply.status_code, reply.json) == (200, {"success": False, "error-codes": [code]})
    assert site.verify(token).json["success"]


def test_tokens_and_challenges_expire(site):
    early, late, challenge = site.play(1, 1)["token"], site.play(1, 1)["token"], site.issue().json
    site.now = 299
    assert site.verify(early).json["success"]
    site.now = 300
    assert site.verify(late).json["error-codes"] == ["timeout-or-duplicate"]
    assert site.answer(challenge, scenes.WRONG).json["status"] == "next"
    site.now = 600
    assert site.answer(challenge, scenes.WRONG).status_code == 404


def test_only_the_photo_that_is_due_can_be_seen_or_answered(site):
    challenge = site.issue().json
    assert site.client.get(challenge["image_url"][:-1] + "2").status_code == 409
    assert site.answer(challenge, scenes.WRONG, step=1).json["step"] == 2
    assert site.answer(challenge, scenes.WRONG, step=1).status_code == 409
    assert site.answer(challenge, scenes.WRONG, step=2).json == {"status": "failed"}
    assert site.answer(challenge, scenes.WRONG).status_code == 404
    assert site.client.get(challenge["image_url"]).status_code == 404


def test_a_refused_answer_does_not_spend_the_photo(site):
    challenge = site.issue().json
    assert site.answer(challenge, "a black horse").json["error"] == "answer-too-short"
    assert site.answer(challenge, "a " * 250 + "a").json["error"] == "answer-too-long"
    assert site.answer(challenge, scenes.WRONG, padding="x" * 16384).status_code == 413
    assert site.answer(challenge, None).status_code == 400
    assert site.answer(challenge, "a " * 250).json["step"] == 2


def test_nothing_gives_away_a_name_a_reference_or_a_score(site, pool):
    site.verify(site.play(1, 0, 1)["token"])
    site.play(0, 0)
    site.answer(site.issue().json, "a horse")
    fields = set()
    for reply in site.replies:
        fields |= set(reply.json or ())
        text = str(reply.headers) + reply.data.decode("latin-1")
        assert not re.search(rf"private-name|ETag|Last-Modified|{'|'.join(scenes.ANIMALS)}", text)
        assert not any(photo.key in text for photo in pool.photos)
    assert fields == {
        *("id", "image_url", "step", "max_steps", "expires_in", "status", "token"),
        *("success", "challenge_ts", "hostname", "error-codes", "error", "message"),
    }
    after_right, after_wrong = site.play(1), site.play(0)
    assert after_right | {"image_url": ""} == after_wrong | {"image_url": ""}


def test_only_allowed_origins_get_challenges_and_the_log_names_the_others(site, capsys):
    allowed = site.client.options("/v1/challenges", headers={"Origin": SHOP})
    assert allowed.headers["Access-Control-Allow-Origin"] == SHOP
    assert site.issue(headers={"Origin": "http://localhost"}).status_code == 200  # The demo.
    for origin in ("https://other.example", SHOP + ".other.example", "http://shop.example", "null"):
        refused = site.issue(headers={"Origin": origin})
        assert refused.status_code == 403 and "Access-Control-Allow-Origin" not in refused.headers
        assert f"refused a page of '{origin}'" in capsys.readouterr().err
    for number in range(50):
        site.client.options("/v1/challenges", headers={"Origin": f"https://{number // 2}.example"})
    assert len(capsys.readouterr().err.splitlines()) == 6  # Ten a minute.


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (("192.0.2.1", ""), ("192.0.2.2", ""), False),
        (("127.0.0.1", "198.51.100.1"), ("127.0.0.1", "198.51.100.2"), False),
        (("172.17.0.1", "192.168.0.7"), ("172.17.0.1", "192.168.0.8"), False),
        (("127.0.0.1", ""), ("127.0.0.1", ""), True),
        (("10.0.0.1", "192.0.2.1"), ("10.0.0.1", "192.0.2.2"), False),
        (("10.0.0.1", "198.51.100.1, 192.0.2.1"), ("10.0.0.2", "192.0.2.1:443, 10.0.0.3"), True),
        (("2001:db8::1", ""), ("10.0.0.1", "[2001:db8::2]:443"), True),
        (("::ffff:192.0.2.1", ""), ("::ffff:192.0.2.2", ""), False),
    ],
)
def test_by_default_each_visitor_behind_a_private_proxy_is_a_client(
    pool, describe, tmp_path, first, second, same
):
    site = Site(pool, describe, tmp_path, rate=2)

    def issue(peer, forwarded):
        return site.issue(
            environ_base={"REMOTE_ADDR": peer}, headers={"X-Forwarded-For": forwarded}
        )

    assert [issue(*first).status_code for _ in range(3)] == [200, 200, 429]
    assert issue(*second).status_code == (429 if same else 200)
    site.now = int(issue(*first).headers["Retry-After"])
    assert issue(*first).status_code == 200


@pytest.mark.parametrize(
    ("peer", "headers", "proxies", "fix"),
    [
        ("127.0.0.1", {"Origin": SHOP}, "127.0.0.1", "append to X-Forwarded-For"),
        ("127.0.0.1", {"Host": "captcha.example"}, "127.0.0.1", "append to X-Forwarded-For"),
        ("10.0.0.1", {"X-Real-IP": "192.0.2.1"}, "10.0.0.0/8", "append to X-Forwarded-For"),
        ("10.0.0.1", {"X-Forwarded-For": "unknown"}, "10.0.0.0/8", "append to X-Forwarded-For"),
        ("10.0.0.1", {"X-Forwarded-For": "192.0.2.1", "Origin": SHOP}, "::1", "`trusted_proxies`"),
    ],
)
def test_behind_a_proxy_that_hides_addresses_a_bot_locks_nobody_out(
    pool, describe, tmp_path, capsys, peer, headers, proxies, fix
):
    site = Site(pool, describe, tmp_path, rate=2, proxies=[proxies])
    request = {"environ_base": {"REMOTE_ADDR": peer}, "headers": headers}
    for _ in range(3):
        assert site.play(0, 0, **request)["status"] == "failed"
    assert site.play(1, 1, **request)["status"] == "passed"
    assert fix in capsys.readouterr().err and not site.challenges.store.keys("budget:")


def test_no_client_escapes_its_limit_by_posing_as_a_proxy(pool, describe, tmp_path, capsys):
    site = Site(pool, describe, tmp_path, rate=2, proxies=["10.0.0.1"])

    def statuses(peer, header):
        sent = [{header: f"198.51.100.{number}"} for number in range(3)]
        return [site.issue(environ_base={"REMOTE_ADDR": peer}, headers=h).status_code for h in sent]

    assert statuses("192.0.2.1", "X-Real-IP") == [200, 200, 429]
    assert statuses("10.0.0.2", "X-Forwarded-For") == [200, 200, 429]
    assert statuses("192.0.2.2", "X-Forwarded-For") == [403] * 3
    assert "192.0.2.2 forwarded. If that is your proxy" in capsys.readouterr().err


def test_the_store_names_a_client_only_under_the_secret(pool, describe, tmp_path):
    site = Site(pool, describe, tmp_path, rate=20)
    site.play(0, 0, environ_base={"REMOTE_ADDR": "192.0.2.1"})
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    for text in ("192.0.2.1", hashlib.sha256(b"192.0.2.1").hexdigest()[-24:], SECRET):
        assert text.encode() not in stored
    site.challenges.secret = "another secret"
    site.play(0, 0, environ_base={"REMOTE_ADDR": "192.0.2.1"})
    assert len(site.challenges.store.keys("budget:")) == 2


@pytest.mark.parametrize("fault", ["shows 49 photos", "No such file", "references do not pass"])
def test_health_fails_whenever_nobody_can_pass(tmp_path, capsys, fault):
    pool = flickr.pool(tmp_path, [scenes.references(n) for n in range(50)])
    site = Site(pool, None, tmp_path)
    assert site.client.get("/healthz").status_code == 200
    assert "tpgn_captcha_healthy 1.0" in site.client.get("/metrics").text
    if fault == "shows 49 photos":
        site.challenges.store.append(ledger.KEY, ledger.event("removed", pool.photos[0].key))
        assert site.issue().status_code == 503
    elif fault == "No such file":
        shutil.rmtree(tmp_path / "copies")
        assert site.client.get(site.issue().json["image_url"]).status_code == 503
    else:
        alike = Pool.open(tmp_path)
        for photo in alike.photos:
            photo.references = scenes.references(0)
        alike.save()
    assert site.client.get("/healthz").status_code == 503 and fault in capsys.readouterr().err
    assert "tpgn_captcha_healthy 0.0" in site.client.get("/metrics").text


@pytest.mark.parametrize(
    ("settings", "given", "name"),
    [
        (Grading, {"gamma2": 0.5}, "gamma2"),
        (Limits, {"rate_limit": 0, "failures_a_day": 6}, "failures_a_day"),
        (RenewalOptions, {"renew_share": 0.5}, "renew_share"),
        (RenewalOptions, {"max_showings": 5}, "max_showings"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(settings, given, name):
    with pytest.raises(TpgnError, match=f"`{name}` (applies only|does not apply)"):
        settings.pick(given)


def test_with_no_rate_limit_there_is_no_work_unless_it_is_asked_for():
    given = [{}, {"rate_limit": 0}, {"rate_limit": 0, "max_work": 9}]
    assert [Limits.pick(each).max_work for each in given] == [4000, 0, 9]


@pytest.mark.parametrize("origin", ["*", "shop.example", "https://*.example", f"{SHOP}/form"])
def test_a_malformed_origin_is_named(origin):
    with pytest.raises(TpgnError, match="`allowed_origins`"):
        Visitors([origin])


def test_a_locked_database_fails_closed(pool, describe, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite_store, "TIMEOUT_SECONDS", 0.01)
    site = Site(pool, describe, tmp_path)
    token = site.play(1, 1)["token"]
    with contextlib.closing(sqlite3.connect(tmp_path / "state.sqlite")) as other:
        other.execute("BEGIN EXCLUSIVE")
        replies = site.verify(token), site.issue(), site.client.get("/healthz")
    assert [reply.status_code for reply in replies] == [200, 503, 503]
    assert (replies[0].json["success"], replies[0].json["error-codes"]) == (
        False,
        ["internal-error"],
    )
    assert site.verify(token).json["success"]


def test_the_demo_shows_a_name_as_text(site):
    fields = {"name": '"><b>Ada', "tpgn-captcha-response": site.play(1, 1)["token"]}
    page = site.client.post("/", data=fields).text
    assert "Accepted" in page and "<b>" not in page
    assert "was used before" in site.client.post("/", data=fields).text


def test_no_request_breaks_the_server_or_earns_a_token(site):
    text = st.text(st.characters(), max_size=600)
    value = text | st.integers() | st.floats() | st.none() | st.lists(st.booleans())
    names = st.sampled_from(
        ["answer", "step", "secret", "response", "request_id", "proof", "idempotency_key"]
    )

    @hypothesis.given(st.dictionaries(names, value), st.binary(), text)
    @hypothesis.example({"secret": "\ud800", "answer": "a b c d \ud800"}, b"[" * 16000, "\0")
    def send(fields, raw, token):
        challenge = f"/v1/challenges/{site.issue().json['id']}"
        for path in f"{challenge}/answer", f"{challenge}/leave", "/siteverify":
            for body in (
                {"json": fields},
                {"data": raw},
                {"json": {"secret": SECRET, "response": token}},
            ):
                reply = site.client.post(path, **body)
                assert reply.status_code < 500
                assert "token" not in reply.json and not reply.json.get("success")

    send()


@pytest.mark.parametrize("path", ["/siteverify", "/recaptcha/api/siteverify"])
@pytest.mark.parametrize("method", ["GET", "POST"])
def test_siteverify_takes_a_query_string(site, path, method):
    query = {"secret": SECRET, "response": site.play(1, 1)["token"]}
    replies = [site.client.open(path, method=method, query_string=query) for _ in range(2)]
    assert [reply.json["success"] for reply in replies] == [True, False]


def test_only_the_same_idempotency_key_verifies_a_token_again(site):
    fields = {"secret": SECRET, "response": site.play(1, 1, json={"action": "join"})["token"]}
    replies = [
        site.client.post("/turnstile/v0/siteverify", json=fields | {"idempotency_key": key}).json
        for key in ("a", "a", "b", "")
    ]
    assert replies[0] == replies[1] and replies[0]["action"] == "join"
    assert [reply["success"] for reply in replies] == [True, True, False, False]


def test_a_repeated_request_gets_its_reply_again_and_no_second_token(site, describe):
    reply = challenge = site.issue().json
    for step in (1, 2):
        text, fields = describe(site.client.get(reply["image_url"]).data), {"step": step}
        reply, again = (
            site.answer(challenge, text, request_id=f"r{step}", **fields).json for _ in "12"
        )
        assert reply | {"expires_in": 0} == again | {"expires_in": 0}
    assert [site.verify(each["token"]).json["success"] for each in (reply, again)] == [True, False]
