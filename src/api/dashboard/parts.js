// What the views share: the API, and cards, tables and bars.

import { h } from "./dom.js";
import { address, number } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {import("./format.js").Params} Params */
/** @typedef {Record<string, string>} Route The parameters of the page's address. */
/** @typedef {(route: Route) => Promise<Child[]>} View */

export const PAGE = 50;

export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} path under api/v1
 * @param {Params} params
 * @returns {Promise<any>}
 */
export async function get(path, params = {}) {
  const reply = await fetch(address(`api/v1/${path}`, params), { signal: AbortSignal.timeout(15_000) });
  if (reply.ok) return reply.json();
  const failure = await reply.json().catch(() => ({ message: "this address is not valid" }));
  throw new Refusal(reply.status, failure.message);
}

/**
 * @param {string} view
 * @param {Params} params
 * @param {Child[]} children
 */
export const link = (view, params, ...children) => h("a", { href: address(`#/${view}`, params) }, ...children);

/**
 * @param {string} text
 * @param {Child[]} beside
 */
export const title = (text, ...beside) => h("div.title", {}, h("h1", {}, text), ...beside);

/**
 * @param {string} heading
 * @param {Child} aside
 * @param {Child[]} body
 */
export function card(heading, aside, ...body) {
  return h("section.card", { "data-key": heading.replace(/[\d,]+ |s\b/g, "") }, h("div.head", {}, h("h2", {}, heading), aside), ...body);
}

/** @param {Child[]} text */
export const empty = (...text) => h("p.empty", {}, ...text);

/** @param {string} state */
export const badge = (state) => h(`span.badge.${state}`, {}, spaced(state));

/** @param {string} state */
export const spaced = (state) => state.replace(/\B[A-Z]/, (letter) => ` ${letter.toLowerCase()}`);

/**
 * A row is known by its first link, or else by the text of its first cell.
 * @param {string[]} headings
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  const head = h("tr", {}, headings.map((heading) => h("th", { scope: "col" }, heading)));
  const body = rows.map((cells) => {
    const row = h("tr", {}, cells.map((cell, column) => h("td", { "data-heading": headings[column] }, cell)));
    row.dataset.key = row.firstElementChild?.querySelector("a")?.getAttribute("href") ?? row.firstChild?.textContent ?? "";
    return row;
  });
  return h("table", {}, h("thead", {}, head), h("tbody", {}, body));
}

/** @param {[string, Child][]} entries */
export const facts = (entries) => h("dl", {}, entries.map(([term, value]) => [h("dt", {}, term), h("dd", {}, value)]));

/** @param {Record<string, string>} entries a label for each class */
export function legend(entries) {
  return h("div.legend", {}, Object.entries(entries).map(([kind, label]) => h("span", {}, h(`i.${kind}`), label)));
}

/**
 * Amounts laid end to end, and cut off at `whole`.
 * @param {Record<string, number | undefined>} parts an amount for each class
 * @param {number} whole
 * @param {number} [mark]
 */
export function bar(parts, whole, mark) {
  /** @param {number} part */
  const share = (part) => ({ "--share": `${(whole > 0 ? Math.min(100, (100 * part) / whole) : 0).toFixed(1)}%` });
  const filled = Object.entries(parts).map(([kind, part]) => h(`i.${kind}`, share(part ?? 0)));
  return h("div.bar", { "aria-hidden": "true" }, h("span", {}, filled), mark ? h("i.mark", share(mark)) : null);
}

/**
 * A bar with its figures beneath.
 * @param {Element} drawn
 * @param {string} main
 * @param {Child} aside
 */
export function meter(drawn, main, aside = "") {
  return h("div.meter", {}, drawn, h("small", {}, h("span", {}, main), h("span", {}, aside)));
}

/**
 * Links that narrow a list to one state.
 * @param {string} view
 * @param {Route} route
 * @param {Record<string, number>} counts
 */
export function stateFilter(view, route, counts) {
  /** @type {(state: string, count: number) => Element} */
  const choice = (state, count) => {
    const href = address(`#/${view}`, { ...route, state, offset: 0 });
    const current = (route.state ?? "") === state && "true";
    return h("a", { href, "aria-current": current }, spaced(state) || "All", h("span.dim", {}, number(count)));
  };
  const all = Object.values(counts).reduce((sum, count) => sum + count, 0);
  const states = Object.entries(counts).map(([state, count]) => choice(state, count));
  return h("nav", { "aria-label": "States" }, choice("", all), states);
}

/** @param {Route} route */
export const offsetOf = (route) => Math.max(0, parseInt(route.offset) || 0);

/**
 * @param {string} view
 * @param {Route} route
 * @param {number} total
 */
export function pager(view, route, total) {
  const offset = offsetOf(route);
  if (total <= PAGE && !offset) return null;
  const last = Math.min(total, offset + PAGE);
  return h("div.pager", {},
    h("span", {}, offset > 0 && link(view, { ...route, offset: Math.max(0, Math.min(offset, total) - PAGE) }, "Previous")),
    h("span", {}, `${number(Math.min(offset + 1, last))}–${number(last)} of ${number(total)}`),
    h("span", {}, last < total && link(view, { ...route, offset: last }, "Next")),
  );
}

/**
 * A sentence in which backquotes mark code.
 * @param {string} text
 */
export const prose = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));
