// Puts widgets into a page, behind the interfaces of reCAPTCHA, hCaptcha and Turnstile.

// Each global object, and its class. The token goes into a field named CLASS-response.
const VENDORS = {
  tpgnCaptcha: "tpgn-captcha",
  grecaptcha: "g-recaptcha",
  hcaptcha: "h-captcha",
  turnstile: "cf-turnstile",
};
// What the vendors call each of a widget's events.
const CALLBACKS = {
  opened: ["open-callback"],
  closed: ["close-callback"],
  expired: ["expired-callback"],
  timedOut: ["chalexpired-callback", "timeout-callback"],
  error: ["error-callback"],
};
const mounted = [];
let made = 0;

function elementOf(target) {
  if (typeof target !== "string") return target instanceof Element ? target : null;
  try {
    return document.getElementById(target) ?? document.querySelector(target);
  } catch {
    return null; // It is neither an id nor a selector.
  }
}

const globalNamed = (name) => name.split(".").reduce((object, key) => object?.[key], window);

class Mount {
  constructor(kind, host, parameters) {
    Object.assign(this, { kind, host, parameters });
    this.id = kind === VENDORS.grecaptcha ? made++ : `${kind}-${made++}`;
    this.execution = null; // The call of `execute` that the widget is working on.
    this.queue = []; // Those that came meanwhile.
    this.fields = host ? this.fieldNames().map((name) => field(name, kind)) : [];
    this.widget = new Widget({
      alternativeUrl: this.option("alternative-url"),
      facts: () => ({
        action: this.execution?.action ?? this.option("action"),
        cdata: this.execution?.cData ?? this.option("cData"),
      }),
      tell: (...news) => this.hear(...news),
    });
    this.clicks = new AbortController();
    const isButton = host?.matches("button, input, a");
    if (isButton) {
      host.after(...this.fields);
      host.addEventListener("click", (event) => this.click(event), { signal: this.clicks.signal });
    } else {
      host?.replaceChildren(this.widget.frame, ...this.fields);
    }
    // An invisible Turnstile runs with no call of `execute`, so nothing would open a dialog for it.
    const isTurnstile = kind === VENDORS.turnstile;
    const waitsForExecute =
      this.option("execution") === "execute" || (this.option("size") === "invisible" && !isTurnstile);
    if (!host || isButton || waitsForExecute) this.widget.moveToDialog();
    else if (isTurnstile) reveal(host);
    mounted.push(this);
  }

  option(name) {
    return this.parameters[name] ?? this.host?.getAttribute(`data-${name}`) ?? undefined;
  }

  fieldNames() {
    if (String(this.option("response-field")) === "false") return [];
    const names = [this.option("response-field-name") ?? `${this.kind}-response`];
    // hCaptcha fills reCAPTCHA's field too, and some servers read only that.
    const both = this.kind === VENDORS.hcaptcha && !document.querySelector(".g-recaptcha");
    return both ? [...names, "g-recaptcha-response"] : names;
  }

  // Gives whether the page has such a callback. An error in it is the page's, and stops nothing here.
  call(name, ...values) {
    const given = this.option(name);
    const callback = typeof given === "string" ? globalNamed(given) : given;
    if (typeof callback !== "function") return false;
    try {
      callback(...values);
    } catch (error) {
      reportError(error);
    }
    return true;
  }

  hear(event, value, state) {
    if (event === "token") {
      for (const each of this.fields) each.value = value;
      if (this.host) this.host.dataset.state = state;
      // A Turnstile page may keep the widget hidden until it hears that the visitor is needed.
      if (["idle", "expired"].includes(state)) {
        setTimeout(() => this.widget.dialog || this.call("before-interactive-callback"));
      }
    } else if (event === "passed") {
      this.handOver(value);
    } else if (event === "closed") {
      for (const each of [this.execution, ...this.queue.splice(0)]) each?.reject("challenge-closed");
      this.execution = null;
    }
    for (const name of CALLBACKS[event] ?? []) this.call(name, ...(value ? [value] : []));
  }

  handOver(token) {
    const { execution, clicked } = this;
    Object.assign(this, { execution: null, clicked: false, handingOver: true });
    execution?.resolve(token);
    if (!this.widget.dialog) this.call("after-interactive-callback");
    if (!this.call("callback", token) && clicked) this.host.click();
    this.handingOver = false;
    setTimeout(() => this.next()); // Once the page has read this token.
  }

  click(event) {
    if (this.handingOver) return;
    event.preventDefault();
    this.clicked = true;
    this.execute();
  }

  // A token works once and names one action, so each call with an action earns its own, in turn.
  // So does a hidden widget, whose last token has been sent.
  execute({ action, cData } = {}) {
    const { widget } = this;
    if (!action && this.execution) return this.resume().promise;
    if (!action && widget.token && !widget.dialog) return Promise.resolve(widget.token);
    const execution = { action, cData };
    execution.promise = new Promise((resolve, reject) => Object.assign(execution, { resolve, reject }));
    execution.promise.catch(() => {}); // Most pages listen to the callbacks instead.
    this.queue.push(execution);
    this.next();
    return execution.promise;
  }

  next() {
    if (!this.execution && this.queue.length) {
      this.execution = this.queue.shift();
      this.resume(Boolean(this.execution.action));
    }
  }

  resume(anew = false) {
    const { widget } = this;
    if (!widget.dialog && !widget.frame.getClientRects().length) widget.moveToDialog();
    if (anew) widget.enter("idle");
    if (!["asking", "loading"].includes(widget.state)) widget.start();
    if (!widget.dialog) widget.status.focus();
    return this.execution;
  }

  reset() {
    this.widget.reset();
    if (this.widget.state !== "idle") return;
    this.execution = null;
    setTimeout(() => this.next());
  }

  remove() {
    Object.assign(this, { execution: null, queue: [] });
    this.widget.enter("idle");
    this.parameters = {};
    this.clicks.abort();
    for (const element of [this.widget.frame, ...this.fields]) element.remove();
    mounted.splice(mounted.indexOf(this), 1);
  }
}

// Pages find the field by its tag: a textarea for reCAPTCHA and hCaptcha, and otherwise an input.
function field(name, kind) {
  let id = name;
  for (let number = 1; document.getElementById(id); number++) id = `${name}-${number}`;
  if (![VENDORS.grecaptcha, VENDORS.hcaptcha].includes(kind)) {
    return make("input", { type: "hidden", name, id });
  }
  const textarea = make("textarea", { name, id, className: name });
  textarea.style.setProperty("display", "none", "important");
  return textarea;
}

// A page made for an invisible Turnstile may hide its element, or give it no width.
function reveal(host) {
  const style = getComputedStyle(host);
  if (style.display === "none") host.style.setProperty("display", "block", "important");
  if (style.width === "0px") host.style.setProperty("width", "auto", "important");
}

function render(kind, target, parameters = {}) {
  if (target?.constructor === Object) return new Mount(kind, null, target); // reCAPTCHA v3's way.
  const host = elementOf(target);
  if (!host) throw new Error(`tpgn-captcha: the page has no element ${target}.`);
  const earlier = mounted.find((each) => each.host === host);
  if (earlier && Object.keys(parameters).length) earlier.remove();
  else if (earlier) return earlier;
  const own = Object.values(VENDORS).find((name) => host.classList.contains(name));
  return new Mount(kind === VENDORS.tpgnCaptcha ? (own ?? kind) : kind, host, parameters);
}

function whenReady(callback) {
  if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", () => callback());
  else queueMicrotask(callback);
}

function vendor(kind) {
  // By a widget's id, or its element. The default is the first that is still on the page.
  function find(target) {
    const present = mounted.filter((each) => each.host?.isConnected);
    if (target === undefined || target === null || target === "") {
      return present.find((each) => each.kind === kind) ?? present[0];
    }
    const host = elementOf(target);
    return mounted.find((each) => String(each.id) === String(target) || (host && each.host === host));
  }

  function execute(target, parameters) {
    if (target?.constructor === Object) [target, parameters] = [undefined, target];
    const { action, cData, async, ...options } = parameters ?? {};
    let mount = find(target) ?? (elementOf(target) && render(kind, target, options));
    // reCAPTCHA v3 names its site key, and has no element.
    mount ||= mounted.find((each) => !each.host) ?? new Mount(kind, null, { action: "" });
    mount.parameters = { ...mount.parameters, ...options };
    const token = mount.execute({ action, cData });
    return async ? token.then((response) => ({ response, key: String(mount.id) })) : token;
  }

  return {
    ready: whenReady,
    render: (target, parameters) => render(kind, target, parameters).id,
    getResponse: (target) => find(target)?.widget.token ?? "",
    isExpired: (target) => find(target)?.widget.state === "expired",
    getRespKey: (target) => String(find(target)?.id ?? ""),
    setData: () => {}, // It feeds hCaptcha's own risk model.
    close: (target) => find(target)?.widget.close(),
    reset: (target) => find(target)?.reset(),
    remove: (target) => find(target)?.remove(),
    execute,
  };
}

// A page may load the script more than once, each time with its own query.
function load(query) {
  whenReady(() => {
    for (const kind of ["onload", null].includes(query.get("render")) ? Object.values(VENDORS) : []) {
      for (const host of document.querySelectorAll(`.${kind}:not([type=hidden])`)) {
        render(VENDORS.tpgnCaptcha, host);
      }
    }
    for (const callback of window.___grecaptcha_cfg?.fns?.splice(0) ?? []) callback();
    const onload = query.get("onload");
    // Some loaders insist that the script's own load event comes first.
    if (onload && globalNamed(onload)) setTimeout(globalNamed(onload));
    else if (onload) window.addEventListener("load", () => globalNamed(onload)?.());
  });
}

if (!window.tpgnCaptcha?.load) {
  for (const [name, kind] of Object.entries(VENDORS)) window[name] = vendor(kind);
  window.grecaptcha.enterprise = window.grecaptcha;
  window.tpgnCaptcha.load = load;
}
window.tpgnCaptcha.load(script.searchParams);
