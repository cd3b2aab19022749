// Puts widgets into a page, behind the interfaces of reCAPTCHA, hCaptcha and Turnstile.

// Each global object, and its class. The token goes into a field named CLASS-response.
const VENDORS = {
  tpgnCaptcha: "tpgn-captcha",
  grecaptcha: "g-recaptcha",
  hcaptcha: "h-captcha",
  turnstile: "cf-turnstile",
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
    const isButton = host?.matches("button, input, a");
    const invisible = this.option("size") === "invisible" || this.option("execution") === "execute";
    this.inDialog = Boolean(!host || isButton || invisible);
    this.fields = host ? this.fieldNames().map(field) : [];
    this.widget = new Widget({
      inDialog: this.inDialog,
      alternativeUrl: this.option("alternative-url"),
      facts: () => ({ action: this.option("action"), cdata: this.option("cData") }),
      tell: (...news) => this.hear(...news),
    });
    if (isButton) host.after(...this.fields);
    else host?.replaceChildren(...this.fields);
    if (this.inDialog) document.body.append(this.widget.frame);
    else host.prepend(this.widget.frame);
    this.clicks = new AbortController();
    if (isButton) host.addEventListener("click", (e) => this.click(e), { signal: this.clicks.signal });
    mounted.push(this);
  }

  option(name) {
    return this.parameters[name] ?? this.host?.getAttribute(`data-${name}`) ?? undefined;
  }

  fieldNames() {
    const names = [this.option("response-field-name") ?? `${this.kind}-response`];
    // hCaptcha fills reCAPTCHA's field too, and some servers read only that.
    const both = this.kind === VENDORS.hcaptcha && !document.querySelector(".g-recaptcha");
    return both ? [...names, "g-recaptcha-response"] : names;
  }

  // Gives whether the page has such a callback.
  call(name, ...values) {
    const given = this.option(name);
    const callback = typeof given === "string" ? globalNamed(given) : given;
    if (typeof callback === "function") callback(...values);
    return typeof callback === "function";
  }

  hear(event, value, state) {
    if (event === "token") {
      for (const each of this.fields) each.value = value;
      if (this.host) this.host.dataset.state = state;
    } else if (event === "passed") {
      this.pending?.resolve(value);
      const clicked = this.clicked;
      this.clicked = false;
      this.handingOver = true;
      try {
        if (!this.call("callback", value) && clicked) this.host.click();
      } finally {
        this.handingOver = false;
      }
    } else if (event === "closed") {
      this.pending?.cancel?.("challenge-closed");
      this.call("close-callback");
    } else {
      this.call(`${event}-callback`, ...(value ? [value] : []));
    }
  }

  click(event) {
    if (this.handingOver) return;
    event.preventDefault();
    this.clicked = true;
    this.execute();
  }

  // A hidden widget's last token has been sent, and works only once, so it earns another.
  execute(cancellable = false) {
    const { widget } = this;
    if (widget.token && !this.inDialog) return Promise.resolve(widget.token);
    if (!["asking", "loading"].includes(widget.state)) widget.start();
    return new Promise((resolve, reject) => {
      this.pending = { resolve, cancel: cancellable ? reject : null };
    });
  }

  remove() {
    this.widget.enter("idle");
    this.clicks.abort();
    for (const element of [this.widget.frame, ...this.fields]) element.remove();
    mounted.splice(mounted.indexOf(this), 1);
  }
}

function field(name) {
  let id = name;
  for (let number = 1; document.getElementById(id); number++) id = `${name}-${number}`;
  return make("input", { type: "hidden", name, id });
}

function render(kind, target, parameters = {}) {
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

  function execute(target, parameters = {}) {
    if (target?.constructor === Object) [target, parameters] = [undefined, target];
    let mount = find(target) ?? (elementOf(target) && render(kind, target, parameters));
    // reCAPTCHA v3 names its site key, and has no element.
    mount ||= mounted.find((each) => !each.host) ?? new Mount(kind, null, { action: "" });
    mount.parameters = { ...mount.parameters, ...parameters };
    const token = mount.execute(Boolean(parameters.async));
    return parameters.async ? token.then((response) => ({ response, key: mount.id })) : token;
  }

  return {
    ready: whenReady,
    render: (target, parameters) => render(kind, target, parameters).id,
    getResponse: (target) => find(target)?.widget.token ?? "",
    isExpired: (target) => find(target)?.widget.state === "expired",
    reset: (target) => find(target)?.widget.enter("idle"),
    remove: (target) => find(target)?.remove(),
    execute,
  };
}

// A page may load the script more than once, each time with its own query.
function load(query) {
  whenReady(() => {
    for (const kind of ["onload", null].includes(query.get("render")) ? Object.values(VENDORS) : []) {
      for (const host of document.getElementsByClassName(kind)) {
        if (!host.matches("input[type=hidden]")) render(VENDORS.tpgnCaptcha, host);
      }
    }
    for (const callback of window.___grecaptcha_cfg?.fns?.splice(0) ?? []) callback();
    const onload = query.get("onload");
    if (onload && globalNamed(onload)) globalNamed(onload)();
    else if (onload) window.addEventListener("load", () => globalNamed(onload)?.());
  });
}

if (!window.tpgnCaptcha?.load) {
  for (const [name, kind] of Object.entries(VENDORS)) window[name] = vendor(kind);
  window.grecaptcha.enterprise = window.grecaptcha;
  window.tpgnCaptcha.load = load;
}
window.tpgnCaptcha.load(script.searchParams);
