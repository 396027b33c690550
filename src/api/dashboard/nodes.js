// The map and list of nodes, and one node.

import { h } from "./dom.js";
import { address, amount, amounts, clock, counted, dateAndClock, mainResources, number, resourceName } from "./format.js";
import { PAGE, badge, bar, card, empty, facts, get, legend, link, meter, offsetOf, pager, prose, spaced, stateFilter, table, title } from "./parts.js";

/** @typedef {import("./format.js").Amounts} Amounts */
/**
 * @typedef {{
 *   node: string, scope: string, namespace?: string, application?: string, until: string, reason: string,
 *   evidence?: {pod: string, cause: string, at: string}[], manual: boolean, onTrial: boolean,
 * }} Exclusion
 */
/**
 * @typedef {{
 *   name: string, state: string, zone?: string, allocatable: Amounts, used: Amounts, foreign: Amounts,
 *   held?: boolean, exclusions?: Exclusion[],
 * }} NodeRow
 */
/** @typedef {{kind: "pod" | "slot" | "held" | "foreign", namespace: string | null, pod: string | null, application: string | null, applicationName: string | null, requests: Amounts}} Seat */
/** @typedef {NodeRow & {labels: Record<string, string>, taints: {key: string, value?: string, effect: string}[], seats: Seat[]}} NodeDetail */

const SHOWN_EXCLUSIONS = 4;
const SEAT_KINDS = { pod: "Muster's pod", slot: "Slot of a gang", held: "Reserved for an application that waits", foreign: "Another scheduler's pod" };
const BY_NAME = new Intl.Collator("en", { numeric: true });
const USAGE_LEGEND = () => legend({ used: "Muster", foreign: "other schedulers" });

/** @type {import("./parts.js").View} */
export async function nodes(route) {
  /** @type {NodeRow[]} */
  const all = (await get("nodes")).map(withState);
  if (!all.length) return [title("Nodes"), h("section.card", {}, empty("The cluster has no nodes."))];
  const search = (route.search ?? "").trim().toLowerCase();
  const matching = all.filter(({ name, zone }) => name.includes(search) || zone?.toLowerCase().includes(search));
  /** @type {Record<string, number>} */
  const states = {};
  for (const { state } of matching) states[state] = (states[state] ?? 0) + 1;
  const found = matching.filter(({ state }) => !route.state || state === route.state).sort((a, b) => BY_NAME.compare(a.name, b.name));
  const heading = title("Nodes", stateFilter("nodes", route, states));
  if (!found.length) return [heading, h("section.card", {}, empty("No node matches."))];

  const exclusions = found.flatMap((it) => it.exclusions ?? []).sort((a, b) => +(a.scope === "application") - +(b.scope === "application"));
  const resources = mainResources(
    Object.fromEntries(found.flatMap((it) => Object.entries(it.allocatable)).filter(([, all]) => all > 0)),
    (resource) => resource === "pods" || found.some((it) => taken(it, resource) > it.allocatable[resource] / 2),
  );
  const rows = found.slice(offsetOf(route)).slice(0, PAGE).map((it) => [
    link("node", { name: it.name }, it.name),
    [badge(it.state), it.held && [" ", badge("Held")]].flat(),
    it.zone ?? "–",
    ...resources.map((resource) => usage(it, resource)),
  ]);
  const key = legend({ load0: "empty", load2: "half", load4: "full", Excluded: "excluded", OnTrial: "on trial, or excluded for an application", Cordoned: "takes no pods" });
  return [
    heading,
    card("Map", key, map(found)),
    exclusions.length > 0 && card("Exclusions",
      exclusions.length > SHOWN_EXCLUSIONS && h("span.dim", {}, `${SHOWN_EXCLUSIONS} of ${number(exclusions.length)}; each node's page has its own`),
      h("div.row", {}, exclusions.slice(0, SHOWN_EXCLUSIONS).map((it) => h("div", {}, exclusion(it))))),
    card(counted(found.length, "node"), USAGE_LEGEND(),
      table(["Node", "State", "Zone", ...resources.map(resourceName)], rows),
      pager("nodes", route, found.length),
    ),
  ];
}

/**
 * A node that is ready for all but some applications must not look healthy.
 * @template {NodeRow} T
 * @param {T} node
 */
const withState = (node) => (node.state === "Ready" && node.exclusions ? { ...node, state: "PartlyExcluded" } : node);

/**
 * @param {NodeRow} node
 * @param {string} resource
 */
const taken = ({ used, foreign }, resource) => (used[resource] ?? 0) + (foreign[resource] ?? 0);

/**
 * @param {NodeRow} node
 * @param {string} resource
 */
function usage(node, resource) {
  const all = node.allocatable[resource];
  if (!all) return "–";
  const drawn = bar({ used: node.used[resource], foreign: node.foreign[resource] }, all);
  return meter(drawn, `${amount(resource, taken(node, resource))} of ${amount(resource, all)}`);
}

/**
 * A cell for each node, shaded by its fullest resource. The list below serves the keyboard.
 * @param {NodeRow[]} shown
 */
function map(shown) {
  /** @param {NodeRow} node */
  const cell = (node) => {
    const share = Math.min(1, Math.max(0, ...Object.entries(node.allocatable).map(([it, all]) => taken(node, it) / all)));
    const look = node.state === "Ready" ? `load${share && Math.max(1, Math.round(share * 4))}` : node.state;
    const label = `${node.name}: ${spaced(node.state)}, ${Math.round(share * 100)}% full`;
    return h(`a.${look}`, { href: address("#/node", { name: node.name }), title: label, tabindex: -1 });
  };
  /** @type {Map<string, NodeRow[]>} */
  const zones = new Map(shown.map(({ zone = "" }) => [zone, []]));
  for (const node of shown) zones.get(node.zone ?? "")?.push(node);
  const size = Math.round(Math.max(7, Math.min(34, 560 / Math.sqrt(shown.length))));
  const groups = [...zones].sort(([a], [b]) => BY_NAME.compare(a, b)).map(([zone, members]) =>
    h("div", { "--weight": members.length },
      h("small", {}, `${zone || "No zone"} · ${counted(members.length, "node")}`),
      h("div.map", { "aria-hidden": "true" }, members.map(cell)),
    ),
  );
  return h("div.zones", { "--cell": `${size}px` }, groups);
}

/** @param {Exclusion} exclusion */
function exclusion({ node, scope, namespace, application, until, reason, evidence = [], manual, onTrial }) {
  const whom = { namespace: `namespace ${namespace}`, application: `application ${namespace}/${application}` }[scope] ?? "everyone";
  const standing = onTrial ? `is on trial for ${whom}` : `is excluded for ${whom} until ${dateAndClock(until)}`;
  const failures = evidence.map(({ pod, cause, at }) => h("li", {}, `${clock(at)} ${pod}: ${cause}`));
  return h("div.exclusion", {},
    h("p", {}, link("node", { name: node }, node), ` ${standing}`),
    h("small", {}, (manual ? "By an operator: " : "") + reason),
    failures.length > 0 && h("ul", {}, failures),
  );
}

/** @type {import("./parts.js").View} */
export async function node({ name = "" }) {
  /** @type {NodeDetail} */
  const it = withState(await get(`nodes/${encodeURIComponent(name)}`));
  const seats = it.seats.map(({ kind, namespace, pod, application, applicationName, requests }) => [
    pod ? link("explain", { namespace, name: `pod/${pod}` }, pod) : "–",
    namespace ?? "–",
    application ? link("application", { namespace, name: application }, applicationName || application) : "–",
    SEAT_KINDS[kind],
    amounts(requests),
  ]);
  const taints = it.taints.map(({ key, value, effect }) => `${key}${value ? `=${value}` : ""}:${effect}`);
  /** @param {string[]} all */
  const lines = (all) => (all.length ? all.map((line) => h("div", {}, line)) : "–");
  const advice = h("p.remedies", {}, prose(`If the node is sound, run \`muster nodes readmit ${it.name}\`.`));
  return [
    title(it.name, badge(it.state), h("span.dim", {}, it.zone)),
    it.exclusions && card("Exclusions", null, it.exclusions.map(exclusion), advice),
    h("div.row", {},
      card("Usage", USAGE_LEGEND(), facts(Object.keys(it.allocatable).map((resource) => [resourceName(resource), usage(it, resource)]))),
      card("Labels and taints", null, facts([["Labels", lines(Object.entries(it.labels).map((pair) => pair.join("=")))], ["Taints", lines(taints)]])),
    ),
    card("What takes room", null, seats.length ? table(["Pod", "Namespace", "Application", "Kind", "Requests"], seats) : empty("The node is empty.")),
  ];
}
