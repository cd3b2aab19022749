"""The real server, in processes of its own."""

import concurrent.futures
import contextlib
import http.client
import importlib.metadata
import os
import resource
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import flask
import flask_wtf
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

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
    assert [reply.status_code for reply in replies] == [200, 503, 503]
    assert replies[0].json()["error-codes"] == ["internal-error"]
    metrics = server.get("/metrics")
    assert metrics.ok and "tpgn_captcha_healthy 0.0" in metrics.text
    assert 'attempts_total{outcome="passed"} 1.0' in metrics.text and "alarm NaN" in metrics.text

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


def test_it_needs_a_long_secret_and_a_free_port_and_no_tensorflow(tpgn, pool):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = "captcha_serve", f"--pool_dir={pool.folder}", f"--port={taken.getsockname()[1]}"
        result = tpgn(*arguments, status=1, env={"TPGN_CAPTCHA_SECRET": "x" * 15})
        assert "TPGN_CAPTCHA_SECRET has under 16 characters" in result.stderr
        env = {"TPGN_CAPTCHA_SECRET": "x" * 16, "PYTHONPROFILEIMPORTTIME": "1"}
        result = tpgn(*arguments, status=1, env=env)
    assert "Choose another --port" in result.stderr
    assert "flask" in result.stderr and "tensorflow" not in result.stderr


@pytest.mark.parametrize(("open_files", "idle"), [(128, 300), (4096, 905)])
def test_idle_connections_shut_nobody_out(start, pool, tmp_path, capfd, open_files, idle):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 4096), hard))
    server = start(
        "captcha_serve",
        f"--pool_dir={pool.folder}",
        f"--store={tmp_path / 'state.sqlite'}",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, open_files),) * 2),
    )
    address = "127.0.0.1", int(server.url.rpartition(":")[2])
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_connection(address, 20)) for _ in range(idle)]
        assert server.post("/v1/challenges").ok
        assert held[0].recv(1) == b""  # It made way, and did not time out: the last is still open.
        held[-1].sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        assert b"200 OK" in held[-1].recv(100)
    assert "Traceback" not in capfd.readouterr().err


def test_django_recaptcha_needs_only_its_domain(server, describe, https_proxy):
    """It insists on HTTPS, so a TLS proxy stands in front, as it would on a real site."""
    proxy = https_proxy({"/recaptcha": {"target": server.url}})
    script = f"""if True:
        import sys, django, django.conf
        django.conf.settings.configure(
            INSTALLED_APPS=["django_recaptcha"],
            RECAPTCHA_DOMAIN="127.0.0.1:{proxy.port}",
            RECAPTCHA_PUBLIC_KEY="unused",
            RECAPTCHA_PRIVATE_KEY="{server.secret}",
        )
        django.setup()
        from django_recaptcha.fields import ReCaptchaField
        form = type("SignUp", (django.forms.Form,), {{"captcha": ReCaptchaField()}})
        print([form({{"g-recaptcha-response": sys.argv[1]}}).is_valid() for _ in range(2)])"""
    env = os.environ | {"SSL_CERT_FILE": str(proxy.authority), "no_proxy": "*"}
    command = [sys.executable, "-c", script, earn_token(server, describe)]
    assert subprocess.check_output(command, env=env, text=True).strip() == "[True, False]"


def test_the_captchas_own_requirements_are_all_that_its_server_imports(start, pool, tmp_path):
    """Every other installed package is made to look absent."""
    setup = "import runpy, setuptools as s; s.setup = lambda **k: print(*k['install_requires'])"
    command = [sys.executable, "-c", f"{setup}; runpy.run_path('setup.py')"]
    root, env = Path(__file__).parents[2], os.environ | {"TPGN_ONLY": "captcha"}
    wanted, allowed = (
        subprocess.check_output(command, cwd=root, env=env, text=True).split(),
        set(),
    )
    while wanted:
        need = Requirement(wanted.pop().strip())
        if (not need.marker or need.marker.evaluate({"extra": ""})) and need.name not in allowed:
            allowed.add(need.name)
            wanted += importlib.metadata.requires(need.name) or []
    allowed = {canonicalize_name(name) for name in [*allowed, "tpgn-tf"]}
    owners = importlib.metadata.packages_distributions().items()
    absent = [m for m, names in owners if allowed.isdisjoint(map(canonicalize_name, names))]
    assert {"tensorflow", "keras", "sklearn"} <= set(absent)
    blocker = f"import sys; sys.modules.update(dict.fromkeys({absent!r}))"
    (tmp_path / "sitecustomize.py").write_text(blocker)
    slim, copy = {"PYTHONPATH": str(tmp_path)}, shutil.copytree(pool.folder, tmp_path / "copy")
    tpgn = [sys.executable, "-m", "tpgn_tf.experiments.dispatcher"]
    for name in ("captcha_pool", "captcha_renewal"):
        subprocess.run([*tpgn, name, f"--pool_dir={copy}"], env=env | slim, check=True)
    server = start("captcha_serve", f"--pool_dir={copy}", "--renew", env=slim)
    assert server.post("/v1/challenges").ok and server.get("/metrics").ok and server.get("/").ok
