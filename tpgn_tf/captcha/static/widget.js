// One describe-the-photo widget. /api.js is this file, work.js and vendors.js in one closure, after
// the constants `settings`, `script` and `server`.

const TIMEOUT_MS = 20000;

// What each state says, and the label of its button.
const STATES = {
  idle: ["Describe a few photos to show that you are a person.", "Start"],
  loading: ["Loading a photo…"],
  asking: [""],
  stalled: ["The photo did not arrive.", "Try again"],
  passed: ["Thank you. The check is complete."],
  failed: ["Those did not match. Name the main things in each photo, in plain words.", "Try again"],
  expired: ["The check has expired.", "Start again"],
  limited: ["Too many tries. Wait a minute, then try again.", "Try again"],
  unavailable: ["The check is not available just now.", "Try again"],
};
const OUTAGES = ["limited", "unavailable", "stalled"];

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// The server's paths start at its own root, which a proxy may have put under a prefix.
const locate = (path) => new URL(path.slice(1), server);

async function post(path, body) {
  const request = new AbortController();
  const timer = setTimeout(() => request.abort(), TIMEOUT_MS);
  try {
    const response = await fetch(locate(path), {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body),
      credentials: "omit",
      signal: request.signal,
    });
    return await response.json();
  } catch {
    console.warn(`tpgn-captcha: no reply. Is ${location.origin} in --allowed_origins?`);
    return { error: "unavailable" };
  } finally {
    clearTimeout(timer);
  }
}

function alternative(url) {
  const link = make("a", { href: url || settings.alternativeUrl });
  if (link.getAttribute("href") && /^(https?|mailto|tel):$/.test(link.protocol)) {
    link.append("Cannot see photos or write English? Use another way");
    return link;
  }
  console.warn("tpgn-captcha: set data-alternative-url, for people who cannot see photos.");
  return "Cannot see photos or write English? Please contact this site.";
}

// A page made for a checkbox may give it a box of a fixed height. That box has to grow.
function makeRoom(frame) {
  for (let box = frame.parentElement; box && box !== document.body; box = box.parentElement) {
    const style = getComputedStyle(box);
    if (["auto", "scroll"].includes(style.overflowY)) return;
    if (box.getBoundingClientRect().bottom < frame.getBoundingClientRect().bottom - 1) {
      box.style.setProperty("min-height", style.height);
      box.style.setProperty("height", "auto", "important");
      box.style.setProperty("max-height", "none", "important");
    }
  }
}

// Each widget, by its frame.
const widgets = new WeakMap();

// A page's keyboard shortcuts see only the frame, not the text box in it, so they would take what
// the visitor types. Tab and Escape go on, for a page's own dialog around the widget.
function shieldKeys(event) {
  const path = event.composedPath();
  const widget = path.map((element) => widgets.get(element)).find(Boolean);
  if (!widget || (["Tab", "Escape"].includes(event.key) && !widget.dialog)) return;
  event.stopImmediatePropagation();
  if (event.type === "keydown" && event.key === "Enter" && !event.isComposing) {
    if (path[0] !== widget.answer) return;
    event.preventDefault();
    widget.submit();
  }
}
for (const type of ["keydown", "keypress", "keyup", "paste"]) addEventListener(type, shieldKeys, true);

class Widget {
  // `options` has alternativeUrl; facts(), for /siteverify to repeat; and tell(event, value), which
  // hears of "token", "opened", "passed", "expired", "timedOut", "error" and "closed".
  constructor(options) {
    this.options = options;
    this.token = "";
    this.frame = make("div", {});
    widgets.set(this.frame, this);
    // A shortcut that runs before `shieldKeys` usually asks this, to see whether someone is typing.
    Object.defineProperty(this.frame, "isContentEditable", { value: true });
    // A shadow root keeps the page's styles out, and our text box out of the page's form.
    this.root = this.frame.attachShadow({ mode: "open" });
    const sheet = new CSSStyleSheet();
    sheet.replaceSync(settings.css);
    this.root.adoptedStyleSheets = [sheet];
    this.root.append((this.box = this.build()));
    new ResizeObserver(() => this.dialog || makeRoom(this.frame)).observe(this.frame);
    this.enter("idle");
  }

  build() {
    const button = (rest, onclick) => make("button", { type: "button", onclick, ...rest });
    this.status = make("p", { id: "status", role: "status", tabIndex: -1 });
    this.begin = button({}, () => (this.state === "stalled" ? this.show(this.due) : this.start()));
    this.progress = make("progress", { ariaHidden: "true" });
    this.photo = make("img", {
      alt: "CAPTCHA: a photo to describe, to show that you are a person. " +
        "If you cannot see it, use the link at the end of this check.",
      referrerPolicy: "no-referrer",
      onload: () => this.ask(),
      onerror: () => this.stall(),
    });
    this.answer = make("textarea", {
      id: "answer",
      rows: 2,
      maxLength: settings.maxCharacters,
      autocomplete: "off",
      enterKeyHint: "send",
    });
    this.answer.setAttribute("aria-describedby", "hint kept");
    this.hint = make("p", { id: "hint", ariaLive: "polite" });
    this.kept = make("p", { id: "kept" }, "This site may keep your words, to check other visitors.");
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
      this.kept,
      make("div", { className: "row" }, this.send, other),
    );
    return make(
      "div",
      { className: "box", role: "group", ariaLabel: "Check that you are a person", lang: "en" },
      make("div", { className: "row" }, this.status, this.begin),
      this.task,
      make("p", { className: "alternative" }, alternative(this.options.alternativeUrl)),
    );
  }

  moveToDialog() {
    const onclick = () => this.close();
    this.box.append(make("button", { type: "button", className: "quiet", onclick }, "Cancel"));
    this.dialog = make("dialog", { ariaLabel: this.box.ariaLabel }, this.box);
    this.dialog.onclose = () => this.dialog.open || this.close(); // Escape closes it too.
    this.root.append(this.dialog);
    document.body.append(this.frame);
  }

  close() {
    if (["passed", "idle"].includes(this.state)) return;
    this.enter("idle");
    this.options.tell("closed");
  }

  // Focus follows the task, unless the visitor has gone on to something else. It rests on a message
  // of failure, so that one more Enter does not sweep that away.
  enter(state, message = STATES[state][0]) {
    const focused = this.root.activeElement;
    const label = STATES[state][1];
    const underway = state === "asking" || state === "loading";
    this.state = this.status.className = state;
    this.status.textContent = message;
    this.begin.textContent = label ?? "";
    this.begin.hidden = !label;
    // Between two photos the text box stays, so that a phone's keyboard does not close.
    this.task.hidden = state === "loading" ? this.task.hidden : !underway;
    this.setBusy(state !== "asking");
    clearTimeout(this.photoTimer);
    if (!underway) this.photo.removeAttribute("src");
    if (["idle", "passed", "failed"].includes(state)) this.unfinished = null;
    if (!underway && state !== "stalled") {
      this.challenge = null;
      clearTimeout(this.timer);
    }
    if (state !== "passed") this.token = "";
    this.options.tell("token", this.token, state);
    if (["idle", "passed"].includes(state)) this.dialog?.close();
    else if (focused || this.dialog?.open) (this.task.hidden ? this.status : this.answer).focus();
    if (focused && !this.dialog && state === "passed") this.status.focus();
    if (focused && !this.dialog && state === "idle") this.begin.focus();
    this.inOutage = OUTAGES.includes(state);
    if (this.inOutage) this.options.tell("error", state);
  }

  // Pages reset the widget when they hear of an error. There is then no token to take back, and the
  // visitor still needs the notice, and any words that were not sent.
  reset() {
    if (!this.inOutage) this.enter("idle");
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
    if (this.challenge && !this.challenge.id) return; // One is being asked for.
    if (this.dialog && !this.dialog.open) this.dialog.showModal();
    this.options.tell("opened");
    this.enter("loading");
    const waiting = (this.challenge = {});
    clearTimeout(this.timer);
    const left = await this.leave();
    if (this.challenge !== waiting) return;
    if (left.status === "passed") return this.pass(left);
    if (left.error === "unavailable") return this.enter("unavailable");
    this.unfinished = null;
    const reply = await post("/v1/challenges", this.options.facts());
    if (this.challenge !== waiting) return;
    if (reply.error === "rate-limited") return this.enter("limited", reply.message);
    if (!reply.id || (reply.work && !canWork())) return this.enter("unavailable");
    this.challenge = reply;
    this.kept.hidden = !reply.keeps_words;
    // The work is done while the visitor writes.
    reply.proof = reply.work && prove(reply.id, reply.work, () => this.challenge === reply);
    this.timer = setTimeout(() => this.runOut(reply), 1000 * reply.expires_in - TIMEOUT_MS);
    this.show(reply);
  }

  // The visitor may have passed already: the last photo is not always graded, and a reply can be
  // lost. Only the server knows.
  async leave() {
    if (!this.unfinished) return {};
    const { id, requestId } = this.unfinished;
    return post(`/v1/challenges/${id}/leave`, { request_id: requestId });
  }

  async runOut(challenge) {
    const left = await this.leave();
    if (this.challenge !== challenge) return;
    if (left.status === "passed") return this.pass(left);
    this.enter("expired");
    this.options.tell("timedOut");
  }

  show(due) {
    due.tries = (due.tries ?? 0) + 1;
    due.requestId ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
    this.due = due;
    this.enter("loading");
    this.photo.src = locate(due.image_url + (due.tries > 1 ? `?try=${due.tries}` : ""));
    this.photoTimer = setTimeout(() => this.stall(), TIMEOUT_MS);
  }

  // A photo that fails twice may be of a challenge that is gone, so the next try begins anew.
  stall() {
    if (this.challenge?.id) this.enter(this.due.tries > 1 ? "unavailable" : "stalled");
  }

  ask() {
    if (!this.challenge?.id) return;
    const [step, most] = [this.due.step, this.challenge.max_steps];
    Object.assign(this.progress, { max: most, value: step });
    this.answer.value = "";
    this.say("In English. Say who or what is there, doing what, and where. Colours help.");
    this.enter("asking", `Photo ${step} of ${step < most ? "at most " : ""}${most}`);
  }

  async submit() {
    if (this.busy) return;
    this.setBusy(true);
    const { challenge, due } = this;
    const body = { answer: this.answer.value, step: due.step, request_id: due.requestId };
    body.proof = await challenge.proof;
    if (this.challenge !== challenge) return;
    this.unfinished = { id: challenge.id, requestId: due.requestId };
    const reply = await post(`/v1/challenges/${challenge.id}/answer`, body);
    if (this.challenge !== challenge) return; // It expired, or was replaced, meanwhile.
    if (reply.status === "next") return this.show(reply);
    if (reply.status === "passed") return this.pass(reply);
    if (reply.status === "failed") return this.enter("failed");
    if (reply.error === "rate-limited") return this.enter("limited", reply.message);
    if (["unknown-challenge", "out-of-turn"].includes(reply.error)) return this.enter("expired");
    // Sent again, it gets the reply that was lost, or is graded now. So keep what was typed.
    this.inOutage = !reply.error?.startsWith("answer-");
    this.say(this.inOutage ? "That could not be checked. Send it again." : reply.message, true);
    this.setBusy(false);
    this.answer.focus();
    if (this.inOutage) this.options.tell("error", "unavailable");
  }

  pass({ token, expires_in }) {
    this.token = token;
    this.enter("passed");
    this.timer = setTimeout(() => {
      this.enter("expired");
      this.options.tell("expired");
    }, 1000 * expires_in);
    this.options.tell("passed", token);
  }
}
