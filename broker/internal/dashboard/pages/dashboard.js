// Every page works without this. It puts times in the reader's zone, and keeps an instance's page up to date.
"use strict";

const byId = (id) => document.getElementById(id);
const format = new Intl.DateTimeFormat("en-GB", { weekday: "short", day: "numeric", month: "short", year: "numeric", hour: "2-digit", minute: "2-digit", timeZoneName: "short" });
// served has each live region as the server last sent it, by id.
const served = new Map([...document.querySelectorAll("[data-live]")].map((region) => [region.id, region.innerHTML]));

function localise(region) {
  for (const time of region.querySelectorAll("time")) time.textContent = format.format(new Date(time.dateTime));
  for (const zone of region.querySelectorAll("[data-guess]")) zone.value = format.resolvedOptions().timeZone;
}

// replace leaves alone what the reader is filling in or has selected, and keeps the focus in its region.
function replace(region, fresh) {
  const selection = getSelection();
  if (!fresh || served.get(region.id) === fresh.innerHTML || region.dataset.edited || (!selection.isCollapsed && selection.containsNode(region, true))) return;
  const focused = region.contains(document.activeElement) && document.activeElement;
  served.set(region.id, fresh.innerHTML);
  for (const open of region.querySelectorAll("details[open]")) fresh.querySelector(`#${open.id}`)?.setAttribute("open", "");
  region.replaceChildren(...fresh.childNodes);
  localise(region);
  if (focused) {
    region.tabIndex = -1;
    (byId(focused.id) ?? region).focus({ preventScroll: true });
  }
}

// refresh returns the seconds until the next one, or 0 for never.
async function refresh() {
  const response = await fetch(location.pathname, { redirect: "manual", signal: AbortSignal.timeout(30000) });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!fresh.getElementById("conditions")) {
    const why = response.type === "opaqueredirect" ? "Your session has ended" : fresh.title || "The broker does not answer";
    byId("offline").textContent = `${why}. This page may be out of date: reload it.`;
    return response.status >= 500 ? 15 : 0;
  }
  byId("offline").textContent = "";
  for (const unused of fresh.querySelectorAll("noscript")) unused.remove();
  for (const region of document.querySelectorAll("[data-live]")) replace(region, fresh.getElementById(region.id));
  return Number(fresh.body.dataset.refresh);
}

function refreshIn(seconds) {
  if (!seconds) return;
  setTimeout(async () => {
    while (document.hidden) await new Promise((shown) => document.addEventListener("visibilitychange", shown, { once: true }));
    refreshIn(await refresh().catch(() => {
      byId("offline").textContent = "The broker does not answer. This page may be out of date.";
      return 15;
    }));
  }, seconds * 1000);
}

localise(document);
byId("zones")?.append(...Intl.supportedValuesOf("timeZone").map((zone) => new Option(zone)));
addEventListener("input", (event) => event.target.closest("[data-live]")?.setAttribute("data-edited", "true"));
refreshIn(Number(document.body.dataset.refresh));
