import base64
import json
import socket
import threading

import pytest
from werkzeug import Response
from werkzeug.serving import make_server

import tpgn_tf
from tests import photo_model
from tpgn_tf import TpgnError
from tpgn_tf.serving import client, endpoint
from tpgn_tf.serving.client import Client


@pytest.fixture
def server(exported, served):
    """Our own endpoint, behind a proxy that first does whatever is in its `script`."""
    model, app = exported("rrnn")[0], endpoint.create_app("tiny", served("rrnn"))

    def proxy(environ, start_response):
        server.requests += environ["REQUEST_METHOD"] == "POST"
        server.authorization = environ.get("HTTP_AUTHORIZATION")
        if not server.script:
            return app(environ, start_response)
        if (reply := server.script.pop(0)) == "hang":
            released.wait(30)
            reply = 504, b""
        body = reply[1] if isinstance(reply[1], bytes) else json.dumps(reply[1])
        return Response(body, reply[0])(environ, start_response)

    server, released = make_server("127.0.0.1", 0, proxy, threaded=True), threading.Event()
    server.model, server.script, server.requests = model, [], 0
    server.url = f"http://127.0.0.1:{server.port}/v1/models/tiny"
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    yield server
    released.set()
    server.shutdown()


@pytest.fixture
def photo(tmp_path):
    photo_model.picture(0).save(tmp_path / "photo.jpg")
    return tmp_path / "photo.jpg"


def test_the_command_sends_any_format_and_names_a_broken_photo(server, tpgn, tmp_path):
    for index, kind in enumerate(["jpg", "png", "webp", "bmp", "gif", "tif"] * 2):
        photo_model.picture(index).save(tmp_path / f"{index:02}.{kind}")
    want = tpgn_tf.load(server.model).caption_all(sorted(tmp_path.iterdir()))
    (tmp_path / "03b.jpg").write_text("<html>")
    result = tpgn("caption", f"--server={server.url}", "--json", tmp_path, status=1)
    got = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(row["caption"], row["tree"]) for row in got] == [(c.text, c.tree) for c in want]
    assert [row["log_prob"] for row in got] == pytest.approx([c.log_prob for c in want], abs=2e-3)
    assert "03b.jpg: a web page" in result.stderr and server.requests == 2


def test_steering_is_sent_with_each_photo(server, photo):
    options = {"ban": ["red"], "require": ["the grass", "dog"]}
    want = tpgn_tf.load(server.model).caption(photo, **options)
    assert [c.tree for c in Client(server.url).stream([photo] * 2, **options)] == [want.tree] * 2
    assert "not NUON" in str(next(Client(server.url).stream([photo], pattern="DET NUON")))
    with pytest.raises(TpgnError, match="no comma"):
        next(Client(server.url).stream([photo], ban=["red, white"]))


def test_a_photo_too_large_for_the_graph_is_scaled_down_first(photo, monkeypatch):
    monkeypatch.setattr(client, "MAX_PIXELS", 1000)
    assert client._encode(photo)[16:24] == (32).to_bytes(4) + (24).to_bytes(4)


def test_a_bare_host_is_asked_for_its_models_name(server, served, photo):
    host = f"127.0.0.1:{server.port}"
    assert next(Client(host).stream([photo])).text
    assert Client(host).version == f"1 {served('rrnn').current.digest}"
    server.script = [(400, {"error": "Missing model name"})]  # As TF Serving answers.
    with pytest.raises(TpgnError, match=f"Give `server=http://{host}/v1/models/NAME`"):
        list(Client(host).stream([photo]))


def test_a_password_is_sent_and_never_shown(server, photo):
    locked = Client(server.url.replace("//", "//ann:s3%2Fcr@t@") + "?key=s3", retries=0)
    assert next(locked.stream([photo])).text and locked.address == server.url
    assert server.authorization == "Basic " + base64.b64encode(b"ann:s3/cr@t").decode()
    server.script = [(401, {"error": "who?"})]
    with pytest.raises(TpgnError, match="HTTP 401") as refusal:
        list(locked.stream([photo]))
    assert "s3" not in str(refusal.value)


@pytest.mark.parametrize("url", ["ftp://ann:s3@h", "ann:s3/x@h", "http://ann:1#s3@h", "ann:s3@h:x"])
def test_nor_is_it_shown_when_the_url_is_malformed(url):
    with pytest.raises(TpgnError, match="is no URL") as refusal:
        Client(url)
    assert "s3" not in str(refusal.value) and "ann" not in str(refusal.value)


def test_a_busy_server_is_tried_again_a_bounded_number_of_times(server, photo):
    server.script = [(503, {"error": "queue is full"})] * 4
    with pytest.raises(TpgnError, match="HTTP 503: queue is full"):
        list(Client(server.url, retries=2).stream([photo]))
    assert server.requests == 3
    [caption] = Client(server.url, retries=1).stream([photo])
    assert caption.text and server.requests == 5


def test_the_servers_own_error_is_shown_and_not_retried(server, photo):
    with pytest.raises(TpgnError, match="HTTP 404: Servable not found"):
        list(Client(server.url.replace("tiny", "other")).stream([photo]))
    assert server.requests == 1
    server.script = [(200, {"predictions": [{"caption": "", "log_prob": 0, "error": "too dark"}]})]
    assert str(next(Client(server.url).stream([photo]))) == f"{photo}: the server says: too dark"


@pytest.mark.parametrize("body", [b"<html>proxy</html>", {"predictions": []}, {"predictions": [1]}])
def test_another_kind_of_server_is_recognised(body, server, photo):
    server.script = [(200, body)]
    with pytest.raises(TpgnError, match="not the reply of"):
        list(Client(server.url).stream([photo]))


def test_a_silent_or_absent_server_is_given_up(server, photo):
    server.script = ["hang"]
    with pytest.raises(TpgnError, match=r"no reply in 0\.2 s"):
        list(Client(server.url, timeout=0.2, retries=0).stream([photo]))
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(TpgnError, match="no connection, after 2 tries"):
            list(Client(f"127.0.0.1:{unused.getsockname()[1]}", retries=1).stream([photo]))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("localhost:8501/v1/models/m", "http://localhost:8501/v1/models/m"),
        ("https://h/v1/models/m/", "https://h/v1/models/m"),
        ("http://h/v1/models/m/versions/2:predict", "http://h/v1/models/m/versions/2"),
    ],
)
def test_urls_as_people_type_them(typed, meant):
    assert Client(typed).address == meant
