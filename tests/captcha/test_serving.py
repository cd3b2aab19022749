"""The real server, in processes of its own."""

import concurrent.futures
import http.client
import socket
import threading

import flask
import flask_wtf
import pytest

from tests.captcha import scenes


@pytest.fixture(scope="module")
def serve(start, pool):
    def run(store):
        return start(
            "captcha_serve", f"--pool_dir={pool.folder}", f"--store={store}", "--rate_limit=0"
        )

    return run


@pytest.fixture(scope="module")
def server(serve, tmp_path_factory):
    return serve(tmp_path_factory.mktemp("store") / "state.sqlite")


def last_answer(server, describe):
    """Describes one photo. Returns the path and the body of the request that will pass."""
    challenge = server.post("/v1/challenges").json()
    path = f"/v1/challenges/{challenge['id']}/answer"
    text = describe(server.get(challenge["image_url"]).content)
    following = server.post(path, json={"answer": text}).json()
    return path, {"answer": describe(server.get(following["image_url"]).content)}


def earn_token(server, describe):
    path, body = last_answer(server, describe)
    return server.post(path, json=body).json()["token"]


def at_once(replicas, send):
    barrier = threading.Barrier(50)

    def run(number):
        barrier.wait()
        return send(replicas[number % 2])

    with concurrent.futures.ThreadPoolExecutor(50) as threads:
        return list(threads.map(run, range(50)))


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_once_means_once_across_replicas_and_a_restart(kind, serve, describe, tmp_path, request):
    store = f"sqlite://{tmp_path}/state"
    if kind == "redis":
        store = request.getfixturevalue("redis_server").url
    with concurrent.futures.ThreadPoolExecutor() as threads:
        replicas = list(threads.map(serve, [store, store]))

    first = f"/v1/challenges/{replicas[0].post('/v1/challenges').json()['id']}/answer"
    replies = at_once(replicas, lambda r: r.post(first, json={"answer": scenes.WRONG, "step": 1}))
    assert sorted(reply.status_code for reply in replies) == [200] + [409] * 49

    path, body = last_answer(replicas[0], describe)
    replies = at_once(replicas, lambda replica: replica.post(path, json=body))
    assert {reply.status_code for reply in replies} <= {200, 404, 409}
    (spent,) = [reply.json()["token"] for reply in replies if reply.ok]
    replies = at_once(replicas, lambda replica: replica.verify(spent))
    assert sorted(reply.json()["success"] for reply in replies) == [False] * 49 + [True]

    unspent = earn_token(replicas[1], describe)
    open_path, open_body = last_answer(replicas[1], describe)
    for replica in replicas:
        replica.kill()
    restarted = serve(store)
    assert restarted.post(path, json=body).status_code == 404
    assert restarted.post(open_path, json=open_body).json()["status"] == "passed"
    verdicts = [restarted.verify(token).json()["success"] for token in (spent, unspent, unspent)]
    assert verdicts == [False, True, False]


def test_with_redis_down_it_fails_closed_and_then_recovers(serve, describe, redis_server):
    redis_server.stop()
    server = serve(redis_server.url)
    assert server.get("/healthz").status_code == 503
    redis_server.start()
    token, (path, body) = earn_token(server, describe), last_answer(server, describe)

    redis_server.stop()
    replies = server.verify(token), server.post(path, json=body), server.post("/v1/challenges")
    assert [reply.status_code for reply in replies] == [503] * 3
    assert replies[0].json()["success"] is False

    redis_server.start()
    assert server.verify(earn_token(server, describe)).json()["success"]


def test_flask_wtf_accepts_a_good_token_and_rejects_a_spent_one(server, describe):
    class SignUp(flask_wtf.FlaskForm):
        captcha = flask_wtf.RecaptchaField()

    app = flask.Flask(__name__)  # Not in testing mode, where Flask-WTF would skip the check.
    app.config.update(
        WTF_CSRF_ENABLED=False,
        RECAPTCHA_PRIVATE_KEY=server.secret,
        RECAPTCHA_VERIFY_SERVER=f"{server.url}/siteverify",
    )
    app.post("/")(lambda: str(SignUp().validate_on_submit()))
    fields = {"g-recaptcha-response": earn_token(server, describe)}
    assert [app.test_client().post("/", data=fields).text for _ in range(2)] == ["True", "False"]


def test_a_large_body_is_refused_and_a_huge_one_before_it_is_sent(server):
    assert server.post("/siteverify", data=b"x" * 16384).status_code == 200
    assert server.post("/siteverify", data=b"x" * 16385).status_code == 413
    assert server.post("/v1/challenges", data=iter([b"x" * 9000] * 2)).status_code == 413
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=60)
    connection.request("POST", "/siteverify", headers={"Content-Length": str(10**10)})
    assert connection.getresponse().status == 413
    connection.close()


def test_it_needs_a_secret_and_a_free_port_and_no_tensorflow(tpgn, pool):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = "captcha_serve", f"--pool_dir={pool.folder}", f"--port={taken.getsockname()[1]}"
        result = tpgn(*arguments, status=1, env={"TPGN_CAPTCHA_SECRET": ""})
        assert "TPGN_CAPTCHA_SECRET is not set" in result.stderr
        env = {"TPGN_CAPTCHA_SECRET": "short", "PYTHONPROFILEIMPORTTIME": "1"}
        result = tpgn(*arguments, status=1, env=env)
    assert "Choose another --port" in result.stderr and "short enough to guess" in result.stderr
    assert "flask" in result.stderr and "tensorflow" not in result.stderr
