"use strict";

const AT_ONCE = 4;
const byId = (id) => document.getElementById(id);
const percent = (share) => `${Math.round(100 * share)}%`;
const jobs = []; // In the order given. Each has its file, its place on the page, and then its reply.
let next = 0;
let running = 0;

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function add(files) {
  const added = [...files].map((file) => {
    const item = make("li", { ariaBusy: "true" }, make("div", {}, `${file.name}: waiting…`));
    return { file, name: file.name, item };
  });
  jobs.push(...added);
  byId("results").prepend(...added.map((job) => job.item));
  if (added.length) byId("status").textContent = "Captioning…";
  while (running < AT_ONCE && next < jobs.length) work();
}

async function work() {
  running++;
  let job;
  while (next < jobs.length) {
    job = jobs[next++];
    job.reply = await ask(job.file);
    job.file = null;
    job.item.replaceChildren(...card(job));
    job.item.ariaBusy = "false";
    byId("download").disabled &&= !job.reply.caption;
  }
  if (--running) return;
  const failed = jobs.filter((each) => each.reply.error).length;
  const count = `${jobs.length - failed} captioned${failed ? `, ${failed} failed` : ""}`;
  byId("status").textContent = `${count}. ${job.name}: ${job.reply.caption ?? job.reply.error}`;
}

async function ask(file) {
  const most = Number(byId("drop").dataset.mostBytes);
  if (file.size > most) return { error: `over the limit of ${most / 2 ** 20} MiB. Scale it down.` };
  try {
    for (let tries = 1; ; tries++) {
      const response = await fetch("describe", { method: "POST", body: file });
      if (response.status !== 503 || tries === 5) return await response.json();
      await new Promise((resume) => setTimeout(resume, 1000 * tries));
    }
  } catch {
    return { error: "it could not be sent. Check that it is a file, and that the server runs." };
  }
}

function card({ name, reply }) {
  if (reply.error) return [make("div", { className: "problem" }, `${name}: ${reply.error}`)];
  const text = make(
    "div",
    {},
    make("h2", {}, reply.caption),
    make("p", { className: "note" }, name),
    make("p", {}, `Confidence ${reply.confidence.toFixed(2)}`,
      make("meter", { value: reply.confidence, ariaHidden: "true" })),
  );
  const part = (title, content) => text.append(make("details", {}, make("summary", {}, title), content));
  const scrolling = (label) => make("div", { className: "wide", tabIndex: 0, role: "group", ariaLabel: label });
  if (reply.alternatives.length) {
    const item = ([caption, value]) => make("li", {}, `${caption} (log P ${value.toFixed(1)})`);
    part("Alternatives", make("ul", {}, ...reply.alternatives.map(item)));
  }
  if (reply.steps.length) {
    const box = scrolling("The words");
    box.append(trace(reply.steps));
    part("Word by word", box);
  }
  if (reply.drawing) {
    const box = scrolling("The tree");
    box.append(new DOMParser().parseFromString(reply.drawing, "image/svg+xml").documentElement);
    part("Tree", box);
  }
  return [make("img", { src: reply.thumbnail, alt: `Your photo ${name}` }), text];
}

function trace(steps) {
  const heading = (title) => make("th", { scope: "col" }, title);
  const row = ({ word, probability, others }) => make(
    "tr",
    {},
    make("th", { scope: "row" }, word),
    make("td", {}, percent(probability)),
    make("td", {}, others.map(([other, chance]) => `${other || "(the end)"} ${percent(chance)}`).join(", ")),
  );
  const head = make("tr", {}, ...["Word", "Chance", "Or else"].map(heading));
  return make("table", {}, make("thead", {}, head), make("tbody", {}, ...steps.map(row)));
}

// The table of `tpgn caption --output`. An apostrophe keeps a spreadsheet from running a cell.
function download() {
  const guarded = (text) => text.replace(/(^|;)(?=['\s"]*[=+\-@])/g, "$1'").replaceAll('"', '""');
  const cell = (value) => (typeof value === "number" ? value : `"${guarded(value)}"`);
  const done = jobs.filter((job) => job.reply?.caption);
  const columns = ["caption", "log_prob", "confidence", ...(done[0].reply.tree ? ["tree"] : [])];
  const rows = done.map((job) => [job.name, ...columns.map((key) => job.reply[key] ?? "")].map(cell));
  const text = [["image", ...columns], ...rows].map((row) => `${row.join()}\n`).join("");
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
    event.preventDefault();
    document.body.classList.toggle("dragging", kind === "dragover");
    if (kind === "drop") add(event.dataTransfer.files);
  });
}
