// Keeps a page current: it is fetched again, and the elements marked data-live that have changed are replaced.

import { byId, pause } from "./api.js";

const POLL_MS = 1000;
const liveParts = (page) => [...page.querySelectorAll("[data-live]")];
const served = new Map(liveParts(document).map((part) => [part.id, part.outerHTML]));
let isFollowing = false;

export async function follow(onChange) {
  if (isFollowing) return;
  isFollowing = true;
  localiseTimes();
  while (Number(document.querySelector("[data-active]").dataset.active) > 0) {
    await pause(document.hidden ? 5 * POLL_MS : POLL_MS);
    await refresh(onChange);
  }
  isFollowing = false;
}

export async function refresh(onChange) {
  // A server that is restarting will be there at the next try.
  const response = await fetch(location.pathname).catch(() => null);
  if (response?.status === 404) return location.reload();
  if (!response?.ok) return;
  const page = new DOMParser().parseFromString(await response.text().catch(() => ""), "text/html");
  const changed = liveParts(page).filter((part) => served.get(part.id) !== part.outerHTML);
  for (const part of changed) {
    served.set(part.id, part.outerHTML);
    update(byId(part.id), part);
  }
  localiseTimes();
  if (changed.length) onChange?.();
}

function update(shown, fresh) {
  const focused = shown.contains(document.activeElement) ? document.activeElement.id : "";
  const open = new Map([...shown.querySelectorAll("details[id]")].map((details) => [details.id, details.open]));
  shown.className = fresh.className;
  Object.assign(shown.dataset, fresh.dataset);
  shown.replaceChildren(...fresh.childNodes);
  for (const details of shown.querySelectorAll("details[id]")) details.open = open.get(details.id) ?? details.open;
  if (focused) byId(focused)?.focus();
}

function localiseTimes() {
  for (const time of document.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  }
}
