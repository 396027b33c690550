// The queue tree, and one queue.

import { applicationTable } from "./applications.js";
import { charts } from "./charts.js";
import { h } from "./dom.js";
import { amount, amounts, counted, mainResources, number, resourceName, span } from "./format.js";
import { PAGE, Refusal, badge, bar, card, empty, facts, get, legend, link, meter, offsetOf, pager, table, title } from "./parts.js";

/** @typedef {import("./format.js").Amounts} Amounts */
/**
 * @typedef {object} Activity
 * @property {Record<string, number>} applications
 * @property {number} waitingApplications
 * @property {number} placedPods
 * @property {Amounts} pending
 * @property {string | null} waitingSince
 */
/** @typedef {{holder: string, max: Amounts, used: Amounts, maxApplications: number | null, applications: number}} Limit */
/**
 * @typedef {Activity & {
 *   path: string, leaf: boolean, declared: boolean, draining: boolean, paused: boolean, order: string,
 *   guaranteed: Amounts, max: Amounts, maxApplications: number | null, used: Amounts, reserved: Amounts,
 *   sortByPriority: boolean, priorityOffset: number, priorityFence: boolean,
 *   preemption: string, preemptionDelaySeconds: number, limits: Limit[],
 * }} Queue
 */
/**
 * @typedef {{
 *   now: string, nodes: number, excludedNodes: Record<string, number>, nodesOnTrial: number,
 *   capacity: Amounts, foreign: Amounts, placeholders: number, activity: Activity, queues: Queue[],
 * }} Overview
 */
/** @typedef {{applications: import("./applications.js").App[], users: {user: string, applications: number, used: Amounts}[], others: Amounts}} Users */

const WAITING = ["Unschedulable", "Queued", "Rejected"];
const SHOWN_APPLICATIONS = 15;

export const QUEUE_LEGEND = () => legend({ used: "used", pending: "pending", mark: "guaranteed" });

/**
 * How many applications have started.
 * @param {Activity} activity
 */
export function running({ applications }) {
  return Object.entries(applications).reduce((sum, [state, it]) => sum + (WAITING.includes(state) ? 0 : it), 0);
}

/** @param {Queue} queue */
const standing = ({ paused, draining }) => (paused ? badge("Paused") : draining && badge("Draining"));

/** @type {import("./parts.js").View} */
export async function queues(route) {
  /** @type {Overview} */
  const cluster = await get("queues");
  const found = cluster.queues.filter(({ path }) => path.includes((route.search ?? "").trim().toLowerCase()));
  const shown = found.slice(offsetOf(route)).slice(0, PAGE);
  return [
    title("Queues", h("span.dim", {}, "Each bar ends at the most that its queue can have.")),
    card(counted(found.length, "queue"), QUEUE_LEGEND(),
      shown.length ? queueTable(cluster, shown) : empty("No queue matches."),
      cluster.queues.length === 1 && empty("Dynamic queues appear here while they have applications."),
      pager("queues", route, found.length),
    ),
  ];
}

/** @type {import("./parts.js").View} */
export async function queue({ path: typed = "root" }) {
  const path = typed.trim().toLowerCase().replace(/^(?!root(\.|$))/, "root.");
  /** @type {[Overview, import("./applications.js").AppPage, Element]} */
  const [cluster, page, history] = await Promise.all([
    get("queues"), get("applications", { queue: path, waiting: "true", limit: SHOWN_APPLICATIONS }), charts(path),
  ]);
  const own = cluster.queues.find((it) => it.path === path);
  if (!own) throw new Refusal(404, `There is no queue ${path} now. A dynamic queue goes with its last application.`);
  /** @type {Users} */
  const { applications, users, others } = await get(`queues/${encodeURIComponent(path)}/users`);
  const byUser = users.map((it) => [h("span.name", {}, it.user), number(it.applications), amounts(it.used)]);
  if (others.pods) byUser.push(["others", "–", amounts(others)]);
  const byApplication = applications.map((it) => [
    [link("application", { namespace: it.namespace, name: it.id }, it.name), h("small", {}, `${it.namespace} · ${it.user}`)],
    number(it.placedPods),
    amounts(it.used),
  ]);
  const family = cluster.queues.filter((it) => `${path}.`.startsWith(`${it.path}.`) || parentOf(it.path) === path);
  const limits = own.limits.slice(0, PAGE).map((it) => [it.holder, amounts(it.used), amounts(it.max, true), outOf(it.applications, it.maxApplications)]);
  return [
    title(path, standing(own), h("span.dim", {}, link("applications", { queue: path }, "Applications"), " · ", link("history", { queue: path }, "History"))),
    card("Usage", QUEUE_LEGEND(), queueTable(cluster, family.slice(0, PAGE))),
    byUser.length > 0 && h("div.row", { "data-key": "users" },
      card("Largest applications", null, table(["Application", "Pods", "Used"], byApplication)),
      card("Users", null, table(["User", "Applications", "Used"], byUser)),
    ),
    history,
    h("div.row", {},
      card("Configuration", null, configuration(own)),
      card("User and group limits", null, limits.length ? table(["Who", "Used", "Max", "Applications"], limits) : empty("No application is under one now.")),
    ),
    card("Waiting",
      page.total > page.applications.length && link("applications", { queue: path, waiting: "true" }, `All ${number(page.total)}`),
      page.total ? applicationTable(page.applications, page.now) : empty("Nothing is waiting."),
    ),
  ];
}

/** @param {Queue} queue */
function configuration(queue) {
  const preemption = queue.preemption === "disabled" ? "its pods are never victims" : `${queue.preemption}, after ${span(0, queue.preemptionDelaySeconds * 1000)}`;
  return facts([
    ["Kind", `${queue.declared ? "declared" : "dynamic"} ${queue.leaf ? "leaf" : "parent"}`],
    ["Guaranteed", amounts(queue.guaranteed, true)],
    ["Max", amounts(queue.max, true)],
    ["Order", (queue.sortByPriority ? "priority, then " : "") + queue.order],
    ["Priority offset", `${queue.priorityOffset}${queue.priorityFence ? ", fenced" : ""}`],
    ["Preemption", preemption],
  ]);
}

/** @param {string} path */
const parentOf = (path) => path.slice(0, Math.max(0, path.lastIndexOf(".")));

/**
 * @param {number} part
 * @param {number | null} most
 */
const outOf = (part, most) => number(part) + (most === null ? "" : ` of ${number(most)}`);

/**
 * @param {Overview} cluster
 * @param {Queue[]} shown
 */
export function queueTable(cluster, shown) {
  const byPath = new Map(cluster.queues.map((it) => [it.path, it]));
  /** @type {(path: string, resource: string) => number} */
  const ceiling = (path, resource) =>
    path ? Math.min(byPath.get(path)?.max[resource] ?? Infinity, ceiling(parentOf(path), resource)) : (cluster.capacity[resource] ?? 0);
  /** @type {(path: string) => number} */
  const depth = (path) => (shown.some((it) => it.path === parentOf(path)) ? 1 + depth(parentOf(path)) : 0);
  const resources = mainResources(cluster.capacity, (it) => shown.some(({ path, used }) => ceiling(path, it) < cluster.capacity[it] || used[it] > cluster.capacity[it] / 2));
  const rows = shown.map((queue) => {
    const { path, used, pending, guaranteed, waitingSince } = queue;
    const name = depth(path) ? path.slice(path.lastIndexOf(".") + 1) : path;
    const meters = resources.map((it) => {
      const most = ceiling(path, it);
      const drawn = bar({ used: used[it], pending: pending[it] }, most, guaranteed[it]);
      return meter(drawn, `${amount(it, used[it])} of ${amount(it, most)}`, pending[it] ? `+${amount(it, pending[it])}` : "");
    });
    const waiting = queue.waitingApplications;
    return [
      h("div.branch.name", { "--depth": depth(path) }, link("queue", { path }, name), " ", standing(queue)),
      ...meters,
      amounts(guaranteed, true),
      amounts(queue.max, true),
      outOf(running(queue), queue.maxApplications),
      [waiting ? link("applications", { queue: path, waiting: "true" }, number(waiting)) : "0", waitingSince && h("small", {}, `up to ${span(waitingSince, cluster.now)}`)],
    ];
  });
  return table(["Queue", ...resources.map(resourceName), "Guaranteed", "Max", "Running", "Waiting"], rows);
}
