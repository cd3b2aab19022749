"use strict";

const AT_ONCE = 2;
const TIMEOUT_MS = 60000;
const SLOWEST_UPLOAD = 100; // Bytes a millisecond. A large file gets more time.
const BUSY_TRIES = 5;
const CONFIDENCE = [ // Where each band begins.
  [0, "Only a guess"],
  [0.1, "Not very sure"],
  [0.35, "Fairly sure"],
  [0.7, "Sure"],
];

const byId = (id) => document.getElementById(id);
const percent = (share) => (share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);
const phrases = (text = "") => text.split(",").map((each) => each.trim()).filter(Boolean);
const photos = new Set(); // In the order given.
const queue = [];
let running = 0;

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** A photo and its card. `reply` is its last caption, and `steering` is what that one followed. */
class Photo {
  reply = null;
  steering = {};
  problem = null;
  request = null;

  constructor(file) {
    this.file = file;
    this.name = unusedName(file.name);
    this.card = byId("card").content.firstElementChild.cloneNode(true);
    this.url = URL.createObjectURL(file);
    this.find(".file span").textContent = this.name;
    this.find(".remove").ariaLabel = `Remove ${this.name}`;
    this.find(".remove").onclick = () => this.remove();
    this.find(".retry").onclick = () => this.caption(this.asked);
    this.find(".reset").onclick = () => this.caption({});
    const image = Object.assign(this.find("img"), { src: this.url, alt: `Your photo ${this.name}` });
    image.onerror = () => {
      this.needsThumbnail = true; // The server reads formats that this browser does not.
      this.showPhoto();
    };
    for (const chip of this.card.querySelectorAll(".patterns .chip")) {
      chip.onclick = () => {
        const pattern = this.steering.pattern === chip.value ? "" : chip.value;
        this.caption({ ...this.steering, pattern, like: "" });
      };
    }
    this.find("form")?.addEventListener("submit", (event) => {
      event.preventDefault();
      this.caption(Object.fromEntries(new FormData(event.target)));
      this.find(".caption").scrollIntoView({ block: "nearest", behavior: "smooth" });
    });
    const [like, pattern] = this.card.querySelectorAll("[name=like], [name=pattern]");
    like?.addEventListener("input", () => (pattern.value = "")); // A caption follows only one.
    pattern?.addEventListener("input", () => (like.value = ""));
  }

  find(selector) {
    return this.card.querySelector(selector);
  }

  /** Takes the place of any request of this photo that is still under way. */
  caption(steering) {
    this.request?.abort();
    const request = (this.request = new AbortController());
    this.asked = steering;
    this.problem = null;
    const send = async () => {
      const answer = await describe(this.file, steering, request.signal);
      if (request.signal.aborted) return;
      this.request = null;
      this.problem = answer.problem;
      if (answer.reply) this.accept(answer.reply, steering);
      this.showState();
    };
    if (this.reply) queue.unshift(send); // A click goes before the photos that wait.
    else queue.push(send);
    this.showState();
    work();
  }

  remove() {
    this.request?.abort();
    const neighbour = this.card.nextElementSibling ?? this.card.previousElementSibling;
    (neighbour?.querySelector(".remove") ?? byId("choose")).focus({ preventScroll: true });
    this.card.remove();
    URL.revokeObjectURL(this.url);
    photos.delete(this);
    showSummary();
  }

  accept(reply, steering) {
    const first = !this.reply;
    Object.assign(this, { reply, steering });
    this.find(".result").hidden = false;
    this.showPhoto();
    this.showConfidence();
    if (first) this.find(".tags").append(...reply.tags.map((tag) => this.tagChip(tag)));
    this.find(".tags").hidden = this.find(".stand-in").hidden = !reply.tags.length;
    this.showSteering();
    const fill = (part, place, items) => {
      this.find(part).hidden = !items.length;
      this.find(`${part} ${place}`).replaceChildren(...items);
    };
    fill(".alternatives", "ul", reply.alternatives.map((other) => alternative(other, reply.log_prob)));
    fill(".words", "tbody", reply.steps.map(wordRow));
    fill(".tree", "", reply.tree ? [drawTree(reply.tree)] : []);
  }

  tagChip(tag) {
    const onclick = () => {
      const required = phrases(this.steering.require);
      const others = required.filter((phrase) => !this.reply.tags.includes(phrase)); // One tag at a time.
      const require = (required.includes(tag) ? others : [...others, tag]).join(", ");
      this.caption({ ...this.steering, require });
    };
    return make("button", { type: "button", className: "chip", value: tag, onclick }, tag);
  }

  showPhoto() {
    if (!this.needsThumbnail) return;
    this.find("figure").hidden = !this.reply;
    if (this.reply) Object.assign(this.find("img"), { src: this.reply.thumbnail, onerror: null });
  }

  showState() {
    const waiting = this.request ? "Looking…" : "";
    this.card.ariaBusy = Boolean(this.request);
    this.find(".caption").textContent = this.reply ? sentence(this.reply.caption) : waiting;
    this.find(".caption").hidden = !this.reply && !waiting;
    this.find(".problem").hidden = !this.problem;
    this.find(".problem span").textContent = this.problem ? sentence(this.problem) : "";
    showSummary();
  }

  showConfidence() {
    const line = this.find(".confidence");
    const band = CONFIDENCE.findLastIndex(([least]) => this.reply.confidence >= least);
    line.hidden = false;
    line.classList.toggle("low", band < 2);
    line.querySelectorAll("i").forEach((bar, index) => bar.classList.toggle("on", index <= band));
    line.lastElementChild.textContent = CONFIDENCE[band][1];
  }

  showSteering() {
    const { pattern, require } = this.steering;
    const told = steeringInWords(this.steering);
    this.find(".steered").hidden = !told;
    this.find(".steered span").textContent = told && sentence(told);
    for (const input of this.card.querySelectorAll("input")) input.value = this.steering[input.name] ?? "";
    for (const chip of this.card.querySelectorAll(".chip")) {
      chip.ariaPressed = chip.value === pattern || phrases(require).includes(chip.value);
    }
  }
}

function add(files) {
  const added = [...files].map((file) => {
    const photo = new Photo(file);
    photos.add(photo);
    return photo;
  });
  byId("photos").prepend(...added.map((photo) => photo.card));
  for (const photo of added) photo.caption({});
  if (added.length) scrollTo(0, 0);
}

/** Every pasted photo is called image.png, and the CSV must tell them apart. */
function unusedName(name) {
  const used = new Set([...photos].map((photo) => photo.name));
  let unused = name;
  for (let copy = 2; used.has(unused); copy++) unused = name.replace(/(\.\w+)?$/, ` (${copy})$1`);
  return unused;
}

async function work() {
  if (running === AT_ONCE) return;
  running++;
  try {
    while (queue.length) await queue.shift()();
  } finally {
    running--;
  }
}

/** Gives a reply, or a problem that says whether the file or the server is at fault. */
async function describe(file, steering, cancelled) {
  const limit = Number(byId("files").dataset.maxBytes);
  if (file.size > limit) return { problem: `the file is over ${limit / 2 ** 20} MiB. Scale it down` };
  try {
    await file.slice(0, 1).arrayBuffer();
  } catch {
    return { problem: "this is a folder, or a file that has moved. Choose the photo again" };
  }
  const timeout = AbortSignal.timeout(Math.round(TIMEOUT_MS + file.size / SLOWEST_UPLOAD));
  const options = { method: "POST", body: file, signal: AbortSignal.any([cancelled, timeout]) };
  try {
    for (let tries = 1; ; tries++) {
      const response = await fetch(`describe?${new URLSearchParams(steering)}`, options);
      if (response.status === 503 && tries < BUSY_TRIES) {
        await new Promise((resume) => setTimeout(resume, 1000 * tries));
        continue;
      }
      const isJson = response.headers.get("Content-Type")?.includes("json");
      const content = isJson ? await response.json() : {};
      if (response.ok && isJson) return { reply: content };
      if (response.status === 400 && isJson) return { problem: content.error };
      if (response.status === 503) return { problem: "the server is busy" };
      return { problem: `the server answered ${response.status}. ${content.error ?? ""}`.trim() };
    }
  } catch {
    return { problem: timeout.aborted ? "the server took too long" : "the server cannot be reached" };
  }
}

function showSummary() {
  const count = (test) => [...photos].filter(test).length;
  const waiting = count((photo) => !photo.reply && photo.request);
  const captioned = count((photo) => photo.reply);
  const counts = { captioned, failed: photos.size - captioned - waiting, waiting };
  const parts = Object.entries(counts).filter(([, number]) => number);
  byId("status").textContent = parts.map(([state, number]) => `${number} ${state}`).join(", ");
  byId("download").hidden = byId("legend").hidden = waiting === photos.size;
  document.body.classList.toggle("has-photos", photos.size > 0);
}

function sentence(text) {
  const capital = text.replace(/^[\p{P}\s]*\p{L}/u, (start) => start.toUpperCase());
  return /[.!?。।…]["')]*$/.test(capital) ? capital : `${capital}.`;
}

function steeringInWords({ pattern, like, require, ban }) {
  const quoted = (text) => phrases(text).map((phrase) => `“${phrase}”`).join(" and ");
  const parts = [
    pattern?.trim() && `in the pattern ${pattern}`,
    like?.trim() && `with the grammar of “${like}”`,
    quoted(require) && `with ${quoted(require)}`,
    quoted(ban) && `without ${quoted(ban)}`,
  ];
  return parts.filter(Boolean).join(", ");
}

function alternative([caption, logProb], bestLogProb) {
  const ratio = Math.exp(logProb - bestLogProb);
  const share = ratio > 1 ? `${ratio.toFixed(1)} times` : percent(ratio);
  return make("li", {}, sentence(caption), make("small", {}, `${share} as likely as the caption above`));
}

function wordRow({ word, probability, others }) {
  const other = ([text, share]) => [make("span", {}, `${text || "(the end)"} ${percent(share)}`), ", "];
  return make(
    "tr",
    {},
    make("th", { scope: "row" }, word),
    make("td", {}, percent(probability)),
    make("td", {}, ...others.flatMap(other).slice(0, -1)),
  );
}

/** From Penn brackets, in which a bracket that is a word is written -LRB- or -RRB-. */
function drawTree(brackets) {
  const open = [make("div", {})];
  for (const [, label, word] of brackets.matchAll(/\(([^\s()]+)(?: ([^\s()]+)\))?|\)/g)) {
    if (!label) {
      open.pop();
      continue;
    }
    const below = word ? make("span", {}, word.replace("-LRB-", "(").replace("-RRB-", ")")) : make("div", {});
    open.at(-1).append(make("div", { className: "node" }, make("small", {}, label), below));
    if (!word) open.push(below);
  }
  return open[0].firstChild;
}

/** A row for each photo. It begins with the columns of `tpgn caption --output`. */
function download() {
  const rows = [...photos].map(({ name, reply, steering, problem }) => ({
    image: name,
    caption: reply?.caption,
    log_prob: reply?.log_prob,
    confidence: reply?.confidence,
    ...(reply?.tree && { tree: reply.tree }),
    error: reply ? "" : problem ?? "not captioned yet",
    ...Object.fromEntries(Object.entries(steering).filter(([, value]) => value)),
    ...(reply?.tags.length && { tags: reply.tags.join(", ") }),
    ...Object.fromEntries((reply?.alternatives ?? []).map(([text], i) => [`alternative_${i + 1}`, text])),
  }));
  const columns = [...new Set(rows.flatMap(Object.keys))];
  // An apostrophe keeps a spreadsheet from running a cell.
  const guarded = (text) => text.replace(/(^|;)(?=['\s"]*[=+\-@])/g, "$1'").replaceAll('"', '""');
  const cell = (value) => (typeof value === "string" ? `"${guarded(value)}"` : value ?? "");
  const lines = [columns, ...rows.map((row) => columns.map((column) => cell(row[column])))];
  const text = lines.map((line) => `${line.join()}\n`).join("");
  const href = URL.createObjectURL(new Blob([`\ufeff${text}`], { type: "text/csv" }));
  make("a", { href, download: "captions.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

for (const [button, input] of [["choose", "files"], ["take", "camera"]]) {
  byId(button).onclick = () => byId(input).click();
  byId(input).onchange = ({ target }) => {
    add(target.files);
    target.value = "";
  };
}
byId("download").onclick = download;
document.addEventListener("paste", (event) => add(event.clipboardData.files));
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", kind === "dragover");
    if (kind === "drop") add(event.dataTransfer.files);
  });
}
