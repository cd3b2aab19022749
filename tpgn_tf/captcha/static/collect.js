// Keeps a description on the page while the server is away, and says when a photo is gone.
const form = document.querySelector("form");
const problem = document.querySelector("#problem");
const tell = (text) => Object.assign(problem, { textContent: text, hidden: false });

const photo = form?.querySelector("img");
const gone = () => tell("This photo could not be loaded. It may have been removed: skip it.");
if (photo?.complete && !photo.naturalWidth) gone();
photo?.addEventListener("error", gone);

let reachable = false;
form?.addEventListener("submit", async (event) => {
  if (reachable) return void (reachable = false);
  event.preventDefault();
  try {
    await fetch("/static/page.css", { method: "HEAD", cache: "no-store" });
  } catch {
    return tell("Not saved: the server does not answer. Your words are still here, so try again.");
  }
  reachable = true;
  form.requestSubmit(event.submitter);
});
