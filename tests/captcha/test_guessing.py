"""What guessing costs: the budget of failures, the alarm, and the bot that learns."""

import bisect
import itertools

import pytest

from tests.captcha import flickr, scenes
from tests.captcha.site import SECRET, Site, grader_of
from tpgn_tf.captcha.audit import learning_bot
from tpgn_tf.captcha.grading.attempts import AttemptRule
from tpgn_tf.captcha.server.limits import Limits, solves
from tpgn_tf.captcha.web import Refusal

DAY = 86400


@pytest.fixture
def site(pool, describe, tmp_path):
    return Site(pool, describe, tmp_path, rate=10**6, max_work=160)


def test_replicas_share_a_budget_that_time_refills(site, pool, describe, tmp_path):
    replicas = [site, Site(pool, describe, tmp_path, rate=10**6)]
    assert [replicas[n % 2].play(0, 0)["status"] for n in range(50)] == ["failed"] * 50
    refused = site.issue()
    assert refused.status_code == 429 and "Wait 4 hours" in refused.json["message"]
    assert site.issue(environ_base={"REMOTE_ADDR": "192.0.2.1"}).status_code == 200
    site.now = int(refused.headers["Retry-After"])
    assert site.play(1, 1)["status"] == "passed"


def test_attempts_that_are_opened_ahead_or_left_unfinished_cost_too(site):
    opened = [site.issue().json for _ in range(100)]
    replies = [[site.answer(challenge, scenes.WRONG) for _ in range(2)][-1] for challenge in opened]
    assert sum(reply.status_code == 200 for reply in replies) == 37  # (50 - 100 × 0.2) / 0.8
    site.now = 30 * DAY
    assert [site.play(1, 0)["status"] for _ in range(50)] == ["next"] * 50
    assert site.issue().status_code == 429


def test_an_office_of_200_that_all_start_at_once_is_not_held_up(site, describe):
    for site.now in range(0, 3 * DAY, DAY):
        replies = challenges = [site.issue().json for _ in range(200)]
        for _ in range(2):
            texts = [describe(site.client.get(reply["image_url"]).data) for reply in replies]
            texts[::10] = [scenes.WRONG] * 20
            replies = [site.answer(*pair).json for pair in zip(challenges, texts, strict=True)]
        assert [reply["status"] for reply in replies].count("passed") == 180
        assert not any("work" in challenge for challenge in challenges)


def test_many_failures_raise_the_alarm_and_the_work_until_they_stop(site, capsys):
    def metrics():
        return site.client.get("/metrics").text

    assert "work" not in site.issue().json and "tpgn_captcha_alarm 0.0" in metrics()
    for number in range(60):
        site.play(0, 0, environ_base={"REMOTE_ADDR": f"192.0.2.{number}"})
    assert "has jumped" in capsys.readouterr().err and "tpgn_captcha_alarm 1.0" in metrics()
    assert 'tpgn_captcha_attempts_total{outcome="failed"} 60.0' in metrics()

    challenge = site.issue().json
    solving = (
        n for n in itertools.count() if solves(challenge["id"], n, challenge["work"]["one_in"])
    )
    proof = list(itertools.islice(solving, challenge["work"]["proofs"]))
    wrong = next(n for n in itertools.count() if not solves(challenge["id"], n, 2))
    for bad in (None, proof[:1] * 4, [*proof[1:], wrong], ["1"] * 4):
        assert site.answer(challenge, scenes.WRONG, proof=bad).status_code == 428
    assert site.answer(challenge, scenes.WRONG, proof=proof).json["status"] == "next"
    site.now = 3600
    assert "work" not in site.issue().json and "usual again" in capsys.readouterr().err


def test_metrics_are_for_the_owner(site):
    proxied = {"X-Forwarded-For": "192.0.2.1"}
    for headers in (proxied, {"Host": "captcha.example"}, {"X-Real-IP": "192.0.2.1"}):
        assert site.client.get("/metrics", headers=headers).status_code == 403
    owner = proxied | {"Authorization": f"Bearer {SECRET}"}
    assert site.client.get("/metrics", headers=owner).status_code == 200


def test_the_bot_learns_an_unguarded_pool_and_the_budget_slows_it(pool):
    _, passes = learning_bot.covering_guesses(pool, grader_of(pool))
    free, slowed, spread = (
        learning_bot.simulate(passes, AttemptRule(), limits, many, 0)
        for limits, many in [(Limits(0, max_work=0), False), (Limits(), False), (Limits(), True)]
    )
    assert [each.attempts for each in free] == [each.attempts for each in slowed]
    assert free[1].seconds < 3600 and slowed[0].seconds > 30 * DAY and not slowed[1].work_seconds
    assert spread[1].addresses > 10 and spread[1].work_seconds > 0


def test_on_150_flickr8k_photos_one_address_stays_under_5_percent_for_30_days(real_data, tmp_path):
    pool = flickr.pool(tmp_path, flickr.captions(real_data)[:150])
    guesses, passes = learning_bot.covering_guesses(pool, grader_of(pool))
    site, bot = Site(pool, None, tmp_path, rate=20), learning_bot.LearningBot(passes, AttemptRule())
    failed_at = []
    while site.now < 30 * DAY:
        try:
            photos, statuses = site.attempt(
                "bot", lambda p: guesses[bot.guess(int(p))] + " a a a a"
            )
        except Refusal as refusal:
            site.now += refusal.wait
            continue
        bot.learn(list(map(int, photos)), statuses)
        failed_at += [site.now] * (statuses[-1] == "failed")
    known = sum(passes[bot.guess(photo), photo] for photo in range(150)) / 150
    assert len(failed_at) > 200 and AttemptRule().pass_rate(known) < 0.05
    assert max(bisect.bisect(failed_at, t + 3600) - n for n, t in enumerate(failed_at)) <= 60
