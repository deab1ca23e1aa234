// Keeps a page up to date by fetching it again. All markup comes from the
// server's templates: this script makes none.
"use strict";

const interval = 2000;
const pause = document.getElementById("pause");
const offline = document.getElementById("offline");
let paused = false;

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
    if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  const before = [...shown.childNodes];
  const after = [...fresh.childNodes];
  after.forEach((node, n) => (n < before.length ? patch(before[n], node) : shown.append(node)));
  before.slice(after.length).forEach((node) => node.remove());
}

async function refresh() {
  // A relative address would inherit any password in the page's, which fetch refuses.
  const response = await fetch(location.origin + location.pathname, { signal: AbortSignal.timeout(15000) });
  if (!response.ok) {
    throw new Error(`the broker answers ${response.status}`);
  }
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (paused || !getSelection().isCollapsed) {
    return;
  }
  const focused = document.activeElement.closest("main a")?.getAttribute("href");
  for (const region of document.querySelectorAll("[data-live]")) {
    patch(region, fresh.getElementById(region.id));
  }
  if (focused && document.activeElement.getAttribute("href") !== focused) {
    document.querySelector(`main a[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  }
  document.title = fresh.title;
}

async function tick() {
  if (!paused && !document.hidden) {
    let trouble = "";
    await refresh().catch((error) => {
      const cause = error.name === "Error" ? error.message : "the broker does not answer";
      trouble = `This page is not being updated: ${cause}.`;
    });
    if (offline.textContent !== trouble) offline.textContent = trouble;
  }
  setTimeout(tick, interval);
}

pause.hidden = false;
pause.addEventListener("click", () => {
  paused = !paused;
  pause.textContent = paused ? "Resume" : "Pause";
  pause.setAttribute("aria-label", `${pause.textContent} updates`);
});
setTimeout(tick, interval);
