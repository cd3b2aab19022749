"""The pages in headless Chromium."""

import threading

import flask
import flask_wtf
import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_server

from tests.captcha import scenes
from tpgn_tf.data.captions.reader import read_captions

expect.set_options(timeout=30_000)


@pytest.fixture
def page(browser):
    """A phone's screen, on which a script error or a blocked resource fails the test."""
    errors = []
    with browser.new_context(viewport={"width": 320, "height": 640}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
        yield page
    assert not errors


@pytest.fixture(scope="module")
def shop():
    """Another origin: a Flask-WTF site, told only where the CAPTCHA is."""

    class SignUp(flask_wtf.FlaskForm):
        captcha = flask_wtf.RecaptchaField()

    app = flask.Flask(__name__)
    app.secret_key = "for CSRF tokens"

    @app.route("/", methods=["GET", "POST"])
    def sign_up():
        if (form := SignUp()).validate_on_submit():
            return "Welcome to the shop"
        return f"<form method=post>{form.csrf_token()}{form.captcha()}<button>Join</button></form>"

    @app.get("/others")
    def others():
        return f"""<script>function done(token) {{ document.title = token }}</script>
            <div class="h-captcha" data-callback="done" data-alternative-url="javascript:0"></div>
            <div class="cf-turnstile" data-alternative-url="/help"></div>
            <script src="{app.config["RECAPTCHA_SCRIPT"]}"></script>"""

    site = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=site.serve_forever, daemon=True).start()
    yield site
    site.shutdown()


@pytest.fixture(scope="module")
def server(start, pool, shop, tmp_path_factory):
    server = start(
        "captcha_serve",
        f"--pool_dir={pool.folder}",
        f"--store={tmp_path_factory.mktemp('store') / 'state.sqlite'}",
        f"--allowed_origins=http://127.0.0.1:{shop.port}",
        "--alternative_url=mailto:help@shop.example",
    )
    shop.app.config.update(
        RECAPTCHA_PUBLIC_KEY="unused",
        RECAPTCHA_PRIVATE_KEY=server.secret,
        RECAPTCHA_SCRIPT=f"{server.url}/api.js",
        RECAPTCHA_VERIFY_SERVER=f"{server.url}/siteverify",
    )
    return server


def type_answers(page, describe, steps=(1, 2)):
    """Uses the keyboard alone, so the focus must already be in the right place."""
    for step in steps:
        expect(page.get_by_text(f"Photo {step} of")).to_be_visible()
        photo = page.get_by_role("img", name="CAPTCHA: a photo to describe").get_attribute("src")
        page.keyboard.insert_text(describe(page.request.get(photo).body()))
        page.keyboard.press("Enter")


def test_the_demo_is_solved_by_keyboard_on_a_phone(page, server, describe):
    page.goto(server.url)
    page.get_by_label("Your name").fill("Ada")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    type_answers(page, lambda _: "a horse", steps=[1])
    expect(page.get_by_text("Write a full sentence")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    page.keyboard.press("ControlOrMeta+a")
    type_answers(page, describe)
    expect(page.get_by_text("The check is complete")).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator("a:focus")).to_have_attribute("href", "mailto:help@shop.example")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Accepted. Welcome, Ada.")).to_be_visible()


def test_the_demo_is_failed(page, server):
    page.goto(server.url)
    page.get_by_role("button", name="Start").click()
    type_answers(page, lambda _: scenes.WRONG)
    expect(page.get_by_text("did not match")).to_be_visible()
    expect(page.get_by_role("button", name="Try again")).to_be_focused()
    page.get_by_role("button", name="Sign up").click()
    expect(page.get_by_text("Rejected (missing-input-response)")).to_be_visible()


def test_a_token_and_a_challenge_expire_and_an_outage_loses_no_typing(page, server, describe):
    page.clock.install()
    page.goto(server.url)
    page.get_by_role("button", name="Start").click()
    page.route("**/answer", lambda route: route.abort(), times=1)
    type_answers(page, describe, steps=[1])
    expect(page.get_by_text("Send it again")).to_be_visible()
    page.keyboard.press("Enter")
    type_answers(page, describe, steps=[2])
    field = page.locator("[name=tpgn-captcha-response]")
    expect(field).not_to_have_value("")

    page.clock.fast_forward(120_000)
    expect(field).to_have_value("")
    page.get_by_role("button", name="Start again").click()
    expect(page.get_by_text("Photo 1 of")).to_be_visible()
    page.clock.fast_forward(600_000)
    expect(page.get_by_text("has expired")).to_be_visible()

    limited = {"status": 429, "json": {"error": "rate-limited"}}
    page.route("**/challenges", lambda route: route.fulfill(**limited))
    page.get_by_role("button", name="Start again").click()
    expect(page.get_by_text("Too many tries")).to_be_visible()


def test_a_flask_wtf_form_on_another_origin_is_solved(page, server, shop, describe):
    page.goto(f"http://127.0.0.1:{shop.port}")
    page.get_by_role("button", name="Start").click()
    type_answers(page, describe)
    expect(page.get_by_text("The check is complete")).to_be_visible()
    page.get_by_role("button", name="Join").click()
    expect(page.get_by_text("Welcome to the shop")).to_be_visible()


def test_each_class_has_its_field_and_the_page_can_listen_and_reset(page, server, shop, describe):
    page.goto(f"http://127.0.0.1:{shop.port}/others")
    expect(page.get_by_role("link")).to_have_attribute("href", "/help")  # The other is no link.
    page.get_by_role("button", name="Start").first.click()
    type_answers(page, describe)
    expect(page.get_by_text("The check is complete")).to_be_visible()
    expect(page.locator("[name=h-captcha-response]")).to_have_value(page.title())
    expect(page.locator("[name=cf-turnstile-response]")).to_have_value("")
    assert page.evaluate("tpgnCaptcha.getResponse()") == page.title()
    assert page.evaluate("tpgnCaptcha.reset(), tpgnCaptcha.getResponse()") == ""
    assert server.verify(page.title()).json()["success"]


def test_a_team_describes_photos(page, start, tmp_path):
    photos, captions = scenes.write_photos(tmp_path / "photos", range(2)), tmp_path / "captions.csv"
    page.goto(start("captcha_collect", f"--images={photos}", f"--captions={captions}").url)
    assert page.get_by_role("img").evaluate("image => image.naturalWidth") == 64
    expect(page.get_by_label("Describe this photo")).to_be_focused()
    page.keyboard.insert_text("Blurred patches of many colours")
    page.keyboard.press("Enter")
    expect(page.get_by_text("You have written 1")).to_be_visible()
    page.get_by_role("button", name="Skip").click()
    expect(page.get_by_text("You have seen every photo")).to_be_visible()
    assert [p.captions for p in read_captions([captions])] == [["Blurred patches of many colours"]]
