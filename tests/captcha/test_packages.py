"""The vendors' real React and Vue packages in Chromium. `page` lets no request leave loopback."""

import shutil
import subprocess
import threading
from pathlib import Path

import filelock
import flask
import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_server

from tests.captcha.visitor import type_answers

SOURCE = Path(__file__).with_name("packages")
INSTALLED = Path(__file__).parents[2] / "build" / "npm"

# For each form: the button that begins, and the id of a script tag of ours, if the package has no
# option for its script's URL. It then finds the script loaded, and fetches none.
FORMS = {
    "react-hcaptcha": ("Start", None),
    "react-hcaptcha invisible": ("Join", None),
    "vue3-hcaptcha": ("Start", None),
    "react-google-recaptcha": ("Start", "any"),
    "react-google-recaptcha invisible": ("Join", "any"),
    "react-google-recaptcha-v3": ("Join", "google-recaptcha-v3"),
    "vue3-recaptcha2": ("Start", "any"),
    "vue-recaptcha-v3": ("Join", None),
    "react-turnstile": ("Start", "cf-turnstile-script"),
    "react-turnstile invisible": ("Start", "cf-turnstile-script"),
    "react-turnstile execute": ("Join", "cf-turnstile-script"),
    "vue-turnstile": ("Start", "any"),
}


@pytest.fixture(scope="module")
def bundle():
    if not shutil.which("npm"):
        pytest.skip("npm is not installed")
    INSTALLED.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(INSTALLED / ".lock"):
        wanted, done = (SOURCE / "package.json").read_text(), INSTALLED / "installed.json"
        shutil.copytree(SOURCE, INSTALLED, dirs_exist_ok=True)
        if not done.exists() or done.read_text() != wanted:
            options = ["--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund"]
            subprocess.run(["npm", "install", *options], cwd=INSTALLED, check=True)
            done.write_text(wanted)
        esbuild = ["node", "node_modules/esbuild/bin/esbuild", "forms.js", "--bundle", "--minify"]
        return subprocess.check_output(esbuild, cwd=INSTALLED)


@pytest.fixture(scope="module")
def sites(bundle, start, pool, https_proxy, tmp_path_factory):
    """The server, and for each scheme the site's URL and the URL that it knows the server by."""
    app = flask.Flask(__name__)
    app.get("/", endpoint="page")(lambda: app.config["PAGE"])
    app.get("/forms.js", endpoint="forms")(lambda: (bundle, {"Content-Type": "text/javascript"}))
    plain = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=plain.serve_forever, daemon=True).start()
    origins = f"http://127.0.0.1:{plain.port}", f"https://127.0.0.1:{https_proxy({}, app).port}"
    server = start(
        "captcha_serve",
        f"--pool_dir={pool.folder}",
        f"--store={tmp_path_factory.mktemp('store') / 'state.sqlite'}",
        f"--allowed_origins={','.join(origins)}",
    )
    proxy = https_proxy({"/captcha": {"target": server.url, "remove_prefix": True}})

    def visit(page, name, scheme):
        url = server.url if scheme == "http" else f"https://127.0.0.1:{proxy.port}/captcha"
        tag = FORMS[name][1]
        script = f'<script id={tag} src="{url}/api.js?render=explicit"></script>' if tag else ""
        app.config["PAGE"] = f"""<!doctype html><form></form>{script}<script src=forms.js></script>
            <script>server = "{url}"; show("{name}")</script>"""
        page.goto(origins[scheme == "https"])

    yield server, visit
    plain.shutdown()


@pytest.mark.parametrize(
    ("name", "scheme"),
    [*((name, "https") for name in FORMS), *((name, "http") for name in FORMS if " " not in name)],
)
def test_the_page_gets_a_token_that_verifies(page, sites, describe, name, scheme):
    server, visit = sites
    visit(page, name, scheme)
    if "v3" not in name:  # Some packages drop a call that comes before they have drawn the widget.
        page.wait_for_selector(".box", state="attached")
    page.get_by_role("button", name=FORMS[name][0]).click()
    type_answers(page, describe)
    page.wait_for_function("tokens.length")
    (token,) = page.evaluate("unmount(), [...tokens, ...errors]")
    reply = server.verify(token).json()
    assert reply["success"] and reply.get("action", "") == ("join" if "v3" in name else "")


@pytest.mark.parametrize("name", ["react-hcaptcha", "vue3-hcaptcha"])
def test_a_package_that_resets_on_an_error_hides_no_notice_and_loses_no_words(page, sites, name):
    sites[1](page, name, "http")
    page.route("**/challenges", lambda route: route.abort(), times=1)
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_text("not available")).to_be_visible()
    page.get_by_role("button", name="Try again").click()
    page.route("**/answer", lambda route: route.abort(), times=1)
    type_answers(page, lambda _: "words that must not be lost", steps=[1])
    expect(page.get_by_text("Send it again")).to_be_visible()
    expect(page.get_by_role("textbox")).to_have_value("words that must not be lost")
