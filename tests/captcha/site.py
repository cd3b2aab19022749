"""The CAPTCHA's app in this process, on a clock that tests move."""

from tests.captcha import scenes
from tpgn_tf.captcha.grading.attempts import AttemptRule
from tpgn_tf.captcha.grading.meteor_grader import SentenceMeteor
from tpgn_tf.captcha.grading.rank_grader import RankGrader
from tpgn_tf.captcha.server import api, sqlite_store
from tpgn_tf.captcha.server.challenges import Challenges
from tpgn_tf.captcha.server.limits import Limits
from tpgn_tf.captcha.server.live_pool import LivePool
from tpgn_tf.captcha.server.renewal import Renewal, RenewalOptions
from tpgn_tf.captcha.visitors import PRIVATE_NETWORKS, Visitors

SECRET = "sésame, ouvre-toi"
SHOP = "https://shop.example"


def grader_of(pool):
    return RankGrader(pool.references, pool.shown, pool.top_share)


class Site:
    def __init__(
        self, pool, describe, folder, rate=0, max_work=0, renewal=None, proxies=PRIVATE_NETWORKS
    ):
        self.now, self._describe, self.replies = 0, describe, []
        store = sqlite_store.SqliteStore(folder / "state.sqlite", lambda: self.now)
        self.live = LivePool(pool, grader_of, store)
        renewal = renewal and Renewal(self.live, store, SentenceMeteor(), RenewalOptions(**renewal))
        limits = Limits(rate, max_work=max_work)
        self.challenges = Challenges(self.live, store, SECRET, AttemptRule(), limits, renewal)
        visitors = Visitors(["HTTPS://Shop.example:443/"], proxies)
        app = api.create_app(self.challenges, visitors)
        app.after_request(lambda response: self.replies.append(response) or response)
        self.client = app.test_client()

    def issue(self, **options):
        return self.client.post("/v1/challenges", **options)

    def answer(self, challenge, text, **fields):
        path = f"/v1/challenges/{challenge['id']}/answer"
        return self.client.post(path, json={"answer": text, **fields})

    def play(self, *good, **options):
        reply = challenge = self.issue(**options).json
        for right in good:
            text = self._describe(self.client.get(reply["image_url"]).data)
            reply = self.answer(challenge, text if right else scenes.WRONG).json
        return reply

    def verify(self, token, secret=SECRET):
        return self.client.post("/siteverify", data={"secret": secret, "response": token})

    def attempt(self, address, say):
        """Plays one out, without HTTP. Gives the photos as they were served, and the statuses."""
        challenge, photos, statuses = self.challenges.issue(address, {}).id, [], []
        while statuses[-1:] in ([], ["next"]):
            photos.append(self.challenges.photo(challenge, len(photos) + 1))
            statuses.append(self.challenges.answer(challenge, say(photos[-1])).status)
        return photos, statuses
