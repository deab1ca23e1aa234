// Keeps a page up to date by fetching it again, and says when it is not. All
// markup comes from the server's templates: this script makes none.
"use strict";

const interval = 2000;
const listGrowsOld = 60000;
const byId = (id) => document.getElementById(id);
// "patch" follows the broker, "recover" waits for an error to end, and "still" stays as it is.
const mode = document.body.dataset.mode;
const pause = byId("pause");
// readersOwn are the attributes that the reader has set, and the server knows nothing of.
const readersOwn = ["tabindex", "open"];
let copied = { text: "", until: 0 };
let paused = false;
let trouble = "";
let fetched = Date.now();
let ageWhenFetched = Number(byId("confirmed")?.dataset.age);

// span rounds as the server does.
function span(ms) {
  const s = Math.floor(Math.max(ms, 0) / 1000);
  if (s < 60) return `${s}s`;
  if (s < 2 * 3600) return `${Math.floor(s / 60)}m`;
  return s < 48 * 3600 ? `${Math.floor(s / 3600)}h` : `${Math.floor(s / 86400)}d`;
}

function say(id, text) {
  const element = byId(id);
  if (element && element.textContent !== text) element.textContent = text;
}

function whyHeld() {
  if (mode === "still") {
    return byId("confirmed") && Date.now() - fetched > listGrowsOld ? "This list does not update itself. Reload it to see what has changed." : "";
  }
  if (paused) return "Updates are paused.";
  return mode === "patch" && !getSelection().isCollapsed ? "Updates wait while text is selected." : "";
}

function showFreshness() {
  say("confirmed", `Git as of ${span(ageWhenFetched + Date.now() - fetched)} ago`);
  say("held", Date.now() < copied.until ? copied.text : whyHeld());
  say("offline", trouble && `This page is not being updated: ${trouble}.`);
}

// patch changes as little as it can, so that focus and a reader's place stay.
function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) {
    return;
  }
  if (shown.nodeType !== Node.ELEMENT_NODE || shown.nodeName !== fresh.nodeName) {
    shown.replaceWith(fresh);
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !readersOwn.includes(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  const before = [...shown.childNodes];
  const after = [...fresh.childNodes];
  after.forEach((node, n) => (n < before.length ? patch(before[n], node) : shown.append(node)));
  before.slice(after.length).forEach((node) => node.remove());
}

// keepingFocus leaves the focus on the same link of the same section, or else on that
// section's heading. Enter must never open another instance than the one that was chosen.
function keepingFocus(change) {
  const inMain = document.activeElement.closest("main *");
  const href = inMain?.getAttribute("href");
  const headingId = inMain?.closest("section")?.getAttribute("aria-labelledby");
  const label = inMain?.getAttribute("aria-label");
  change();
  if (!inMain) return;
  if (href === null && document.activeElement === inMain && inMain.getAttribute("aria-label") === label) return;
  const heading = byId(headingId);
  const links = [...(heading?.closest("section") ?? byId("main")).querySelectorAll("a")].filter((a) => a.getAttribute("href") === href);
  if (links.includes(document.activeElement)) return;
  const next = links[0] ?? heading ?? byId("main");
  if (next !== links[0]) next.tabIndex = -1;
  next.focus({ preventScroll: true });
}

async function refresh() {
  // A relative address would inherit any password in the page's, which fetch refuses.
  const response = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(15000) });
  if (mode === "recover") {
    if (String(response.status) !== document.body.dataset.status) location.reload();
    return;
  }
  if (!response.ok) {
    throw new Error(`the broker answers ${response.status}`);
  }
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!fresh.getElementById("confirmed")) {
    throw new Error("something else answers in the broker's place");
  }
  if (!whyHeld()) {
    [fetched, ageWhenFetched] = [Date.now(), Number(fresh.getElementById("confirmed").dataset.age)];
    byId("confirmed").title = fresh.getElementById("confirmed").title;
    keepingFocus(() => patch(byId("main"), fresh.getElementById("main")));
    document.title = fresh.title;
  }
}

async function tick() {
  if (!paused && !document.hidden) {
    trouble = await refresh().then(
      () => "",
      (error) => (error.name === "Error" ? error.message : "the broker does not answer"),
    );
    showFreshness();
  }
  setTimeout(tick, interval);
}

// copy goes by the selection, since a page on plain HTTP has no navigator.clipboard.
function copy(code) {
  getSelection().selectAllChildren(code);
  const done = document.execCommand("copy");
  if (done) getSelection().removeAllRanges();
  copied = { text: done ? "The command is copied." : "The command is selected. Copy it with the keyboard.", until: Date.now() + 3000 };
  showFreshness();
}

document.documentElement.classList.add("scripted");
addEventListener("click", ({ target }) => target.matches(".copy") && copy(target.previousElementSibling));
if (pause) {
  pause.hidden = false;
  pause.addEventListener("click", () => {
    paused = !paused;
    pause.textContent = paused ? "Resume" : "Pause";
    pause.setAttribute("aria-label", `${pause.textContent} updates`);
    showFreshness();
  });
}
// Back brings a page with whatever was typed into it since, which its results know nothing of.
addEventListener("pageshow", (event) => event.persisted && document.forms[0]?.reset());
showFreshness();
setInterval(showFreshness, 500);
if (mode !== "still") setTimeout(tick, interval);
