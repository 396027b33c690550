// Shows the view that the address names, and keeps it up to date.

import { application, applications, explain } from "./applications.js";
import { ended, usage } from "./history.js";
import { h, update } from "./dom.js";
import { address, clock } from "./format.js";
import { node, nodes } from "./nodes.js";
import { overview } from "./overview.js";
import { Refusal, empty, get, link, title } from "./parts.js";
import { queue, queues } from "./queues.js";

const REFRESH_MS = 2000;
/** A view that was slow to get rests this many times as long, so a large cluster is asked less often. */
const REST = 15;
const LONGEST_REST_MS = 10_000;
/** An answer that takes longer than this is late, whether or not it still comes. */
const LATE_MS = 4000;

/** Each view, with the list that it belongs to and that its searches go to. */
const VIEWS = new Map(/** @type {[string, [import("./parts.js").View, string]][]} */ ([
  ["", [overview, "applications"]],
  ["queues", [queues, "queues"]],
  ["queue", [queue, "queues"]],
  ["applications", [applications, "applications"]],
  ["application", [application, "applications"]],
  ["explain", [explain, "applications"]],
  ["history", [ended, "history"]],
  ["usage", [usage, "history"]],
  ["nodes", [nodes, "nodes"]],
  ["node", [node, "nodes"]],
]));

/** @param {string} selector */
const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const [main, alert, status] = ["main", "#alert", "#status"].map(find);
const search = /** @type {HTMLInputElement} */ (find("#search"));

let timer = 0;
/** Counts refreshes, so that a slow answer cannot replace a later one. */
let latest = 0;
/** When the scheduler last answered. */
let answered = 0;

function locate() {
  const [, name, query] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash) ?? ["", "", ""];
  const [view, list] = VIEWS.get(name) ?? [() => Promise.reject(new Refusal(404, "There is no such page.")), "applications"];
  return { name, view, list, route: Object.fromEntries(new URLSearchParams(query)) };
}

async function refresh() {
  clearTimeout(timer);
  const [turn, began, hash] = [++latest, performance.now(), location.hash];
  const { view, list, route } = locate();
  const late = setTimeout(() => turn === latest && showStatus(false), LATE_MS);
  const [content, state] = await Promise.allSettled([view(route), get("status")]);
  clearTimeout(late);
  if (turn !== latest) return;

  const { configurationError, storeError, namespace } = state.status === "fulfilled" ? state.value : { configurationError: "", storeError: "", namespace: "" };
  /** @type {string} */
  let trouble = configurationError ? `The ConfigMap as it stands is not in force: ${configurationError}` : (storeError ?? "");
  if (namespace) find("#scope").textContent = `namespace ${namespace}`;
  const failure = content.status === "rejected" ? content.reason : null;
  const isMissing = failure instanceof Refusal && failure.status < 500;
  if (content.status === "fulfilled") {
    update(main, h("main", {}, ...content.value));
  } else if (isMissing) {
    update(main, h("main", {}, title(failure.status === 403 ? "Not allowed" : "Not found"), h("section.card", {}, empty(failure.message, " ", link(list, {}, `See all ${list}`)))));
  } else {
    trouble = failure instanceof Refusal ? `No news: ${failure.message}.` : `The scheduler does not answer (${failure.message}). Trying again.`;
    // What was last seen is worth keeping, but only under its own address.
    if (main.dataset.shows !== hash) main.replaceChildren();
  }
  const isLive = !failure || isMissing;
  if (isLive) main.dataset.shows = hash;
  showStatus(isLive);
  if (alert.textContent !== trouble) alert.textContent = trouble;
  alert.hidden = !trouble;
  document.title = [main.querySelector("h1")?.textContent, "Muster"].filter(Boolean).join(" · ");

  const rest = Math.min(LONGEST_REST_MS, Math.max(REFRESH_MS, REST * (performance.now() - began)));
  if (!document.hidden) timer = setTimeout(refresh, rest);
}

/** @param {boolean} isLive */
function showStatus(isLive) {
  if (isLive) answered = Date.now();
  status.className = isLive ? "live" : "";
  status.textContent = isLive ? "Live" : `Out of date${answered ? ` since ${clock(answered)}` : ""}`;
}

function navigate() {
  const { name, list, route } = locate();
  for (const tab of document.querySelectorAll("header nav a")) {
    tab.ariaCurrent = tab.getAttribute("href") === `#/${name === "usage" ? name : name && list}` ? "page" : null;
  }
  search.placeholder = `Search ${list}  ( / )`;
  search.ariaLabel = `Search ${list}`;
  search.value = route.search ?? "";
  return refresh();
}

// A view is drawn after the browser would restore its position, so each entry keeps its own.
history.scrollRestoration = "manual";
addEventListener("click", () => history.replaceState({ top: scrollY }, ""), true);
addEventListener("scrollend", () => main.dataset.shows === location.hash && history.replaceState({ top: scrollY }, ""));
addEventListener("hashchange", async () => {
  const top = history.state?.top ?? 0;
  await navigate();
  scrollTo(0, top);
  if (document.activeElement !== search) main.focus({ preventScroll: true });
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());

search.addEventListener("input", () => {
  const { name, list, route } = locate();
  const kept = name === list ? route : {};
  history[name === list ? "replaceState" : "pushState"](null, "", address(`#/${list}`, { ...kept, search: search.value, offset: 0 }));
  clearTimeout(timer);
  latest++;
  timer = setTimeout(navigate, 150);
});
addEventListener("keydown", async (event) => {
  if (document.activeElement !== search) {
    if (event.key !== "/" || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    search.select();
  } else if (event.key === "Enter") {
    // The list may still be that of an earlier search.
    if (main.dataset.shows !== location.hash) await navigate();
    if (main.dataset.shows !== location.hash) return;
    /** @type {HTMLElement | null} */ (main.querySelector("tbody a"))?.click();
    search.blur();
  }
});

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";
find("#theme").addEventListener("click", () => {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
});

navigate();
