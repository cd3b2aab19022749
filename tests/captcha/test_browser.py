"""The pages in headless Chromium."""

import json
import shutil
import threading

import flask
import flask_wtf
import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_server

from tests.captcha import scenes
from tests.captcha.visitor import type_answers
from tpgn_tf.captcha.pool import intake
from tpgn_tf.captcha.pool.pool import Pool
from tpgn_tf.captcha.server.limits import Alarm
from tpgn_tf.captcha.server.sqlite_store import SqliteStore
from tpgn_tf.data.captions.reader import read_captions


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

    app.get("/page", endpoint="page")(lambda: app.config["PAGE"])
    app.post("/page", endpoint="posted")(lambda: flask.request.form.to_dict())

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
        "--rate_limit=0",
        "--alternative_url=mailto:help@shop.example",
    )
    shop.app.config.update(
        RECAPTCHA_PUBLIC_KEY="unused",
        RECAPTCHA_PRIVATE_KEY=server.secret,
        RECAPTCHA_SCRIPT=f"{server.url}/api.js",
        RECAPTCHA_VERIFY_SERVER=f"{server.url}/siteverify",
    )
    return server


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
    expect(page.get_by_text("did not match")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_text("did not match")).to_be_visible()
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Try again")).to_be_focused()
    page.get_by_role("button", name="Sign up").click()
    expect(page.get_by_text("Rejected: the check has not been done")).to_be_visible()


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

    page.clock.fast_forward(300_000)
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


def visit(page, shop, html):
    shop.app.config["PAGE"] = f"<!doctype html><form id=form method=post>{html}</form>"
    page.goto(f"http://127.0.0.1:{shop.port}/page")


def posted(page):
    return json.loads(page.locator("pre").inner_text())


VENDORS = [
    ("grecaptcha", "g-recaptcha", "/recaptcha/api.js"),
    ("hcaptcha", "h-captcha", "/1/api.js"),
    ("turnstile", "cf-turnstile", "/turnstile/v0/api.js"),
]


@pytest.mark.parametrize(("name", "kind", "path"), VENDORS)
def test_a_page_that_renders_reads_and_resets_for_itself(
    page, server, shop, describe, name, kind, path
):
    target = {"grecaptcha": "'box'", "hcaptcha": "box", "turnstile": "'#box'"}[name]
    visit(
        page,
        shop,
        f"""<div id=box></div><div class={kind}></div><script>
        const options = {{callback: token => document.title = token}}
        function loaded() {{ {name}.ready(() => widget = {name}.render({target}, options)) }}
        </script><script src="{server.url}{path}?onload=loaded&render=explicit" async></script>""",
    )
    page.get_by_role("button", name="Start").click()  # There is only one.
    type_answers(page, describe)
    expect(page.get_by_text("The check is complete")).to_be_visible()
    tag = "input" if name == "turnstile" else "textarea"
    expect(page.locator(f"{tag}#{kind}-response")).to_have_value(token := page.title())
    assert page.evaluate(f"[{name}.getResponse(), {name}.getResponse(widget)]") == [token] * 2
    assert page.evaluate(f"{name}.reset(widget), {name}.getResponse(widget)") == ""
    assert page.evaluate(f"{name}.remove(widget), box.childElementCount") == 0
    assert server.verify(token).json()["success"]


@pytest.mark.parametrize(
    ("name", "kind", "path", "form"),
    [
        (*VENDORS[0], "button"),
        (*VENDORS[1], "implicit"),
        *((*v, "invisible") for v in VENDORS[::2]),
    ],
)
def test_a_vendors_form_posts_a_good_token(page, server, shop, describe, name, kind, path, form):
    own = f"class={kind} data-sitekey=unused data-action=join"
    html = {
        "implicit": f"<div {own}></div><button>Join</button>",
        "button": f"<button {own} data-callback=done>Join</button>",
        "invisible": f"""<div {own} data-callback=done data-size=invisible></div>
            <button onclick="{name}.execute(); return false">Join</button>""",
    }[form]
    done = "<script>function done() { form.submit() }</script>"
    visit(page, shop, f'{html}{done}<script src="{server.url}{path}" defer></script>')
    page.get_by_role("button", name="Start" if form == "implicit" else "Join").click()
    type_answers(page, describe)
    if form == "implicit":
        expect(page.get_by_text("The check is complete")).to_be_visible()
        page.get_by_role("button", name="Join").click()
    assert server.verify(posted(page)[f"{kind}-response"]).json()["action"] == "join"


def test_a_button_with_no_callback_submits_and_its_dialog_can_be_cancelled(
    page, server, shop, describe
):
    button = "<button class=g-recaptcha name=go value=1>Join</button>"
    visit(page, shop, f'{button}<script src="{server.url}/api.js"></script>')
    page.get_by_role("button", name="Join").click()
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Join").click()
    type_answers(page, describe)
    assert posted(page)["go"] == "1" and posted(page)["g-recaptcha-response"]


def test_calls_of_execute_that_overlap_each_earn_a_token_for_their_action(
    page, server, shop, describe
):
    visit(page, shop, f'<script src="{server.url}/recaptcha/enterprise.js?render=key"></script>')
    ask = "grecaptcha.enterprise.execute('key', {action}).catch(String).then(t => got[action] = t)"
    page.evaluate(f"() => {{ got = {{}}; for (const action of 'abc') {ask} }}")
    for action in "ab":
        type_answers(page, describe)
        reply = server.verify(page.wait_for_function(f"got.{action}").json_value()).json()
        assert (reply["action"], reply["score"]) == (action, 1)
    expect(page.get_by_text("Photo 1 of")).to_be_visible()
    page.keyboard.press("Escape")
    assert page.wait_for_function("got.c").json_value() == "challenge-closed"


def test_a_hidden_turnstile_shows_itself(page, server, shop):
    html = """<div class=cf-turnstile style="display: none"></div>
        <div hidden><div id=later class=cf-turnstile></div></div>"""
    visit(page, shop, f'{html}<script src="{server.url}/turnstile/v0/api.js"></script>')
    expect(page.get_by_role("button", name="Start")).to_be_visible()
    page.evaluate("void turnstile.execute(later)")
    expect(page.get_by_role("dialog").get_by_text("Photo 1 of")).to_be_visible()


def test_a_pages_shortcuts_take_nothing_that_the_visitor_types(page, server, shop):
    shortcuts = """<script>
        const steal = event => event.preventDefault();
        addEventListener("keydown", event => event.target.isContentEditable || steal(event), true);
        for (const capture of [true, false]) {
            document.addEventListener("keydown", steal, capture);
            document.addEventListener("keypress", steal, capture);
        }</script>"""
    widget = f'<div class=tpgn-captcha></div><script src="{server.url}/api.js"></script>'
    visit(page, shop, shortcuts + widget)
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_text("Photo 1 of")).to_be_visible()
    page.keyboard.type("a b c d / e")
    expect(page.get_by_role("textbox")).to_have_value("a b c d / e")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Photo 2 of")).to_be_visible()


@pytest.fixture(scope="module")
def renewing(start, pool, tmp_path_factory):
    """A server on which every pass ends with a photo that is not graded, under an alarm."""
    folder = tmp_path_factory.mktemp("renewing")
    growing = Pool.open(shutil.copytree(pool.folder, folder / "pool"))
    intake.add_waiting(growing, scenes.write_photos(folder / "new", [500]))
    growing.save()
    Alarm(SqliteStore(folder / "state.sqlite"), 100).excess(110)
    flags = f"--pool_dir={growing.folder}", f"--store={folder / 'state.sqlite'}", "--max_work=100"
    return start("captcha_serve", *flags, "--renew", "--renew_share=1")


@pytest.mark.parametrize("way", ["other photos", "no photo", "no time"])
def test_the_work_is_done_and_a_pass_outlasts_a_photo_that_is_not_graded(
    page, renewing, describe, way
):
    page.clock.install()
    page.goto(renewing.url)
    if way == "no photo":
        page.route("**/photos/3*", lambda route: route.abort())
    with page.expect_response("**/challenges") as issued:
        page.get_by_role("button", name="Start").click()
    assert issued.value.json()["work"]["one_in"] > 1
    expect(page.get_by_text("may keep your words")).to_be_visible()
    type_answers(page, describe)
    if way == "no photo":
        for notice in ("did not arrive", "not available"):
            expect(page.get_by_text(notice)).to_be_visible()
            page.get_by_role("button", name="Try again").click()
    else:
        expect(page.get_by_text("Photo 3 of")).to_be_visible()
        if way == "no time":
            page.clock.fast_forward(600_000)
        else:
            page.get_by_role("button", name="Other photos").click()
    expect(page.get_by_text("The check is complete")).to_be_visible()
    assert renewing.verify(page.evaluate("tpgnCaptcha.getResponse()")).json()["success"]


def test_a_reply_that_is_lost_comes_again(page, server, describe):
    page.goto(server.url)
    page.get_by_role("button", name="Start").click()
    for step in (1, 2):
        page.route("**/answer", lambda route: (route.fetch(), route.abort()), times=1)
        type_answers(page, describe, steps=[step])
        expect(page.get_by_text("Send it again")).to_be_visible()
        page.get_by_role("button", name="Send" if step == 1 else "Other photos").click()
    expect(page.get_by_text("The check is complete")).to_be_visible()
    assert server.verify(page.evaluate("tpgnCaptcha.getResponse()")).json()["success"]


def test_a_photo_that_stalls_can_be_asked_for_again(page, server):
    page.clock.install()
    page.goto(server.url)
    stalled = []
    page.route("**/photos/1", lambda route: stalled.append(route), times=1)
    with page.expect_request("**/photos/1"):
        page.get_by_role("button", name="Start").click()
    page.clock.fast_forward(20_000)
    expect(page.get_by_text("The photo did not arrive")).to_be_visible()
    page.get_by_role("button", name="Try again").click()
    expect(page.get_by_text("Photo 1 of")).to_be_visible()


def test_a_server_that_is_down_is_said_to_be(page, server, shop):
    page.route("**/api.js", lambda route: route.abort(), times=1)
    page.goto(server.url)
    expect(page.get_by_text("The check has not loaded")).to_be_visible()
    page.route("**/v1/**", lambda route: route.abort())
    script = f"""<script>oops = e => {{ document.title = e; setTimeout(grecaptcha.reset) }}</script>
        <script src="{server.url}/api.js"></script>"""
    visit(page, shop, f"<div class=g-recaptcha data-error-callback=oops></div>{script}")
    page.get_by_role("button", name="Start").click()
    expect(page).to_have_title("unavailable")
    page.evaluate("new Promise(done => setTimeout(done))")
    expect(page.get_by_text("not available")).to_be_visible()


@pytest.mark.parametrize("width", [320, 1280])
@pytest.mark.parametrize("box", ["width: 240px", "width: 304px; height: 78px"])
def test_the_widget_keeps_inside_its_box_and_off_the_forms_button(page, server, shop, box, width):
    page.set_viewport_size({"width": width, "height": 800})
    html = f'<div id=box style="{box}"><div class=g-recaptcha></div></div><button>Join</button>'
    visit(page, shop, f'{html}<script src="{server.url}/api.js"></script>')
    for button in ("Start", "Other photos"):
        page.get_by_role("button", name="Join").click(trial=True)
        own, join = (
            page.get_by_role(*r[:1], name=r[1]).bounding_box()
            for r in [("group", "Check"), ("button", "Join")]
        )
        assert own["y"] + own["height"] <= join["y"] + 1
        assert page.evaluate("box.scrollWidth <= box.clientWidth")
        page.get_by_role("button", name=button).click()
        expect(page.get_by_text("Photo 1 of")).to_be_visible()


def test_no_description_is_lost_to_a_second_tab_a_restart_or_a_removed_photo(page, start, tmp_path):
    photos, captions = scenes.write_photos(tmp_path / "photos", [0]), tmp_path / "captions.csv"
    command = "captcha_collect", f"--images={photos}", f"--captions={captions}"
    server, texts = (
        start(*command),
        ["-5 degrees; +2 people in snow", "Two people stand in the snow"],
    )
    tabs = [page, page.context.new_page(), page.context.new_page()]
    for tab in tabs:
        tab.goto(server.url)

    def send(tab, text, reply):
        tab.get_by_label("Describe this photo").fill(text)
        tab.get_by_role("button", name="Save").click()
        expect(tab.get_by_text(reply)).to_be_visible()

    send(page, "snow", "Use 5 words or more")
    send(page, texts[0], "You have written 1")
    page.go_back()
    expect(page.get_by_role("heading", name="Describe photos")).to_be_visible()
    server.kill()
    send(tabs[1], texts[1], "the server does not answer")
    start(*command, f"--port={server.url.rpartition(':')[2]}")
    send(tabs[1], texts[1], "as a further description")
    (photos / scenes.name(0)).unlink()
    send(tabs[2], "A third view of the snow", "has been removed")
    assert read_captions([captions])[0].captions == texts
