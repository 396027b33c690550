// Applications that have ended, and what has been used.

import { h } from "./dom.js";
import { counted, dateAndClock, isBytes, number, span } from "./format.js";
import { PAGE, badge, card, empty, get, link, offsetOf, pager, table, title } from "./parts.js";

/**
 * @typedef {{
 *   namespace: string, id: string, name: string, user: string, queue: string, outcome: string, cause: string,
 *   submitted: string, started: string | null, ended: string,
 * }} Ended
 */
/** @typedef {{now: string, total: number, applications: Ended[]}} EndedPage */
/** @typedef {{since: string, usage: {name: string, resourceHours: Record<string, number>}[]}} Usage */

const DAY_MS = 86_400_000;

/** @type {import("./parts.js").View} */
export async function ended(route) {
  const { queue, namespace, search } = route;
  /** @type {EndedPage} */
  const page = await get("applications", { state: "Ended", queue, namespace, search, offset: offsetOf(route), limit: PAGE });
  return [
    title("History"),
    card(counted(page.total, "ended application"), null,
      page.total ? endedTable(page) : empty(search ? "No ended application matches." : "None has ended in the last 30 days."),
      pager("history", route, page.total),
    ),
  ];
}

/** @param {EndedPage} page */
export function endedTable({ applications, now }) {
  const rows = applications.map((app) => [
    [link("application", { namespace: app.namespace, name: app.id }, app.name), h("small", {}, `${app.namespace} · ${app.user}`)],
    app.queue || "–",
    badge(app.outcome),
    h("span", { title: dateAndClock(app.ended) }, `${span(app.ended, now)} ago`),
    span(app.submitted, app.started ?? app.ended),
    app.started ? span(app.started, app.ended) : "–",
    h("small.wrap", {}, app.cause),
  ]);
  return table(["Application", "Queue", "Outcome", "Ended", "Waited", "Ran", "Cause"], rows);
}

/** @type {import("./parts.js").View} */
export async function usage(route) {
  const { by = "queue", days = "7" } = route;
  /** @type {Usage} */
  const report = await get("usage", { by, since: new Date(Date.now() - (parseInt(days) || 7) * DAY_MS).toISOString() });
  /** @type {(key: string, chosen: string, values: string[], label: (value: string) => string) => Element} */
  const choice = (key, chosen, values, label) =>
    h("nav", {}, values.map((value) => {
      const item = link("usage", { by, days, [key]: value }, label(value));
      item.ariaCurrent = value === chosen ? "true" : null;
      return item;
    }));
  const resources = [...new Set(report.usage.flatMap((it) => Object.keys(it.resourceHours)))];
  if (by !== "day") report.usage.sort((a, b) => (b.resourceHours.cpu ?? 0) - (a.resourceHours.cpu ?? 0));
  const rows = report.usage.slice(offsetOf(route)).slice(0, PAGE).map(({ name, resourceHours }) =>
    [name, ...resources.map((it) => number((resourceHours[it] ?? 0) / (isBytes(it) ? 2 ** 30 : 1)))]);
  const headings = resources.map((it) => (isBytes(it) ? `${it} GiB-hours` : `${it}-hours`));
  return [
    title("Usage",
      choice("by", by, ["queue", "user", "namespace", "day"], (it) => `By ${it}`),
      choice("days", days, ["1", "7", "30", "365"], (it) => counted(+it, "day"))),
    card(`Since ${dateAndClock(report.since)}`, null,
      rows.length ? table([`By ${by}`, ...headings], rows) : empty("Nothing has been used."),
      pager("usage", route, report.usage.length)),
  ];
}
