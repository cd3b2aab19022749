// The describe-the-photo widget. The server sends it as /api.js, with its settings filled in.
(() => {
  "use strict";
  if (window.tpgnCaptcha) return;

  const settings = SERVER_SETTINGS;
  const server = new URL(".", document.currentScript.src);
  // Client libraries hard-code these classes, and look for a field named CLASS-response.
  const CLASSES = ["tpgn-captcha", "g-recaptcha", "h-captcha", "cf-turnstile"];
  const PATIENCE_MS = 20000;
  const widgets = new WeakMap();

  // What each state says, and the label of its button.
  const STATES = {
    idle: ["Show that you are a person by describing a few photos.", "Start"],
    loading: ["Loading a photo…"],
    asking: [""],
    passed: ["Thank you. The check is complete."],
    failed: ["Those descriptions did not match. Add more detail this time.", "Try again"],
    expired: ["The check has expired.", "Start again"],
    limited: ["Too many tries. Wait a minute, then try again.", "Try again"],
    unavailable: ["The check is not available just now.", "Try again"],
  };

  function make(tag, properties, ...children) {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  }

  // The server's paths start at its own root, which a proxy may have put under a prefix.
  const locate = (path) => new URL(path.slice(1), server);

  async function post(path, body) {
    try {
      const response = await fetch(locate(path), {
        method: "POST",
        headers: { "Content-Type": "application/json" },
        body: JSON.stringify(body),
        credentials: "omit",
        signal: AbortSignal.timeout(PATIENCE_MS),
      });
      return await response.json();
    } catch {
      console.warn(`tpgn-captcha: no reply. Is ${location.origin} in --allowed_origins?`);
      return { error: "unavailable" };
    }
  }

  function alternative(host) {
    const link = make("a", { href: host.dataset.alternativeUrl || settings.alternativeUrl });
    if (link.getAttribute("href") && /^(https?|mailto|tel):$/.test(link.protocol)) {
      link.append("Cannot see photos or write English? Use another way");
      return link;
    }
    console.warn("tpgn-captcha: set data-alternative-url, for people who cannot see photos.");
    return "Cannot see photos or write English? Please contact this site.";
  }

  class Widget {
    constructor(host) {
      this.host = host;
      const kind = CLASSES.find((name) => host.classList.contains(name)) ?? CLASSES[0];
      this.field = make("input", { type: "hidden", name: `${kind}-response` });
      const frame = make("div", {});
      host.replaceChildren(frame, this.field);
      // A shadow root keeps the page's styles out, and our text box out of the page's form.
      this.root = frame.attachShadow({ mode: "open" });
      this.root.append(make("link", { rel: "stylesheet", href: locate("/static/widget.css") }));
      this.root.append(this.build());
      this.enter("idle");
    }

    build() {
      const button = (rest, onclick) => make("button", { type: "button", onclick, ...rest });
      this.status = make("p", { id: "status", role: "status", tabIndex: -1 });
      this.begin = button({}, () => this.start());
      this.progress = make("progress", { ariaHidden: "true" });
      this.photo = make("img", {
        alt: "CAPTCHA: a photo to describe, to show that you are a person. " +
          "If you cannot see it, use the link at the end of this check.",
        referrerPolicy: "no-referrer",
        onload: () => this.ask(),
        onerror: () => this.enter("unavailable"),
      });
      this.answer = make("textarea", {
        id: "answer",
        rows: 2,
        maxLength: settings.maxCharacters,
        autocomplete: "off",
        enterKeyHint: "send",
        onkeydown: (event) => {
          if (event.key !== "Enter" || event.isComposing) return;
          event.preventDefault();
          this.submit();
        },
      });
      this.answer.setAttribute("aria-describedby", "hint");
      this.hint = make("p", { id: "hint", ariaLive: "polite" });
      this.send = button({ textContent: "Send" }, () => this.submit());
      const other = button({ textContent: "Other photos", className: "quiet" }, () => this.start());
      this.task = make(
        "div",
        { className: "task" },
        this.progress,
        this.photo,
        make("label", { htmlFor: "answer" }, "Describe this photo in one full sentence"),
        this.answer,
        this.hint,
        make("div", { className: "row" }, this.send, other),
      );
      return make(
        "div",
        { className: "box", role: "group", ariaLabel: "Check that you are a person", lang: "en" },
        make("div", { className: "row" }, this.status, this.begin),
        this.task,
        make("p", { className: "alternative" }, alternative(this.host)),
      );
    }

    // Focus follows the task, unless the visitor has gone on to something else.
    enter(state, message = STATES[state][0]) {
      const focused = this.root.activeElement;
      const label = STATES[state][1];
      const underway = state === "asking" || state === "loading";
      this.state = this.host.dataset.state = this.status.className = state;
      this.status.textContent = message;
      this.begin.textContent = label ?? "";
      this.begin.hidden = !label;
      // Between two photos the text box stays, so that a phone's keyboard does not close.
      this.task.hidden = state === "loading" ? this.task.hidden : !underway;
      this.setBusy(state !== "asking");
      if (!underway) {
        this.challenge = null;
        this.photo.removeAttribute("src");
        clearTimeout(this.timer);
      }
      if (state !== "passed") this.field.value = "";
      if (focused) (this.task.hidden ? (label ? this.begin : this.status) : this.answer).focus();
    }

    setBusy(busy) {
      this.busy = busy;
      this.task.ariaBusy = this.send.ariaDisabled = String(busy);
      this.send.textContent = busy && this.state === "asking" ? "Checking…" : "Send";
    }

    say(text, problem = false) {
      this.hint.textContent = text;
      this.answer.ariaInvalid = String(problem);
      this.hint.className = problem ? "problem" : "";
    }

    async start() {
      if (this.state === "loading") return;
      this.enter("loading");
      const waiting = (this.challenge = {});
      const reply = await post("/v1/challenges", {});
      if (this.challenge !== waiting) return;
      if (reply.error === "rate-limited") return this.enter("limited");
      if (!reply.id) return this.enter("unavailable");
      this.challenge = reply;
      this.expireIn(reply.expires_in);
      this.show(reply);
    }

    show({ image_url, step }) {
      this.step = step;
      this.enter("loading");
      this.photo.src = locate(image_url);
    }

    ask() {
      if (!this.challenge?.id) return;
      const most = this.challenge.max_steps;
      Object.assign(this.progress, { max: most, value: this.step });
      this.answer.value = "";
      this.say("In English. Say who or what is there, doing what, and where. Colours help.");
      this.enter("asking", `Photo ${this.step} of ${this.step < most ? "at most " : ""}${most}`);
    }

    async submit() {
      if (this.busy) return;
      this.setBusy(true);
      const challenge = this.challenge;
      const body = { answer: this.answer.value, step: this.step };
      const reply = await post(`/v1/challenges/${challenge.id}/answer`, body);
      if (this.challenge !== challenge) return; // It expired, or was replaced, meanwhile.
      if (reply.status === "next") return this.show(reply);
      if (reply.status === "passed") return this.pass(reply);
      if (reply.status === "failed") return this.enter("failed");
      if (["unknown-challenge", "out-of-turn"].includes(reply.error)) return this.enter("expired");
      // The photo is not spent, so keep what was typed.
      const mendable = reply.error?.startsWith("answer-");
      this.say(mendable ? reply.message : "That could not be checked. Send it again.", true);
      this.setBusy(false);
      this.answer.focus();
    }

    pass({ token, expires_in }) {
      this.enter("passed");
      this.field.value = token;
      this.expireIn(expires_in);
      window[this.host.dataset.callback]?.(token);
    }

    expireIn(seconds) {
      clearTimeout(this.timer);
      this.timer = setTimeout(() => {
        const hadToken = this.state === "passed";
        this.enter("expired");
        if (hadToken) window[this.host.dataset.expiredCallback]?.();
      }, 1000 * seconds);
    }
  }

  const all = () => [...document.querySelectorAll(CLASSES.map((name) => `.${name}`).join())];

  function render(host) {
    if (!widgets.has(host)) widgets.set(host, new Widget(host));
  }

  window.tpgnCaptcha = {
    render,
    reset: (host = all()[0]) => widgets.get(host)?.enter("idle"),
    getResponse: (host = all()[0]) => widgets.get(host)?.field.value ?? "",
  };

  const renderAll = () => all().forEach(render);
  if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", renderAll);
  else renderAll();
})();
