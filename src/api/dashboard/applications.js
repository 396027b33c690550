// The list of applications, one application, and the explanation of one pod.

import { h } from "./dom.js";
import { amounts, clock, counted, number, span } from "./format.js";
import { endedTable } from "./history.js";
import { PAGE, badge, bar, card, empty, facts, get, legend, link, meter, offsetOf, pager, prose, stateFilter, table, title } from "./parts.js";

/** @typedef {import("./format.js").Amounts} Amounts */
/** @typedef {{minMember: number, placed: number, reserved: number}} Gang */
/** @typedef {{earliest: string, likely: string, latest: string, waitsFor: string[], waitsForNames: string[], awaited: number}} ExpectedStart */
/**
 * @typedef {{
 *   namespace: string, id: string, name: string, queue: string | null, user: string, state: string, submitted: string,
 *   placedPods: number, waitingPods: number, gang: Gang | null, used: Amounts, pending: Amounts, message: string | null,
 *   expectedStart?: ExpectedStart,
 * }} App
 */
/** @typedef {{now: string, total: number, states: Record<string, number>, applications: App[]}} AppPage */
/** @typedef {{name: string, state: string, node: string | null, taskGroup: string | null, created: string, requests: Amounts}} Pod */
/**
 * @typedef {App & {
 *   taskGroups: (Gang & {name: string, requests: Amounts})[], totalPods: number, pods: Pod[], timeline: {at: string, what: string}[],
 * }} AppDetail
 */
/**
 * @typedef {{
 *   namespace: string, pod: string | null, application: string | null, state: string, summary: string,
 *   facts: {topic: string, lines: string[]}[], remedies: string[],
 *   mentions: Record<string, {namespace: string, id: string}>, ended?: import("./history.js").Ended,
 * }} Explanation
 */

const SHOWN_ENDED = 10;

/** @type {import("./parts.js").View} */
export async function applications(route) {
  const { queue, namespace, state, search, waiting } = route;
  /** @type {[AppPage, import("./history.js").EndedPage | null]} */
  const [page, past] = await Promise.all([
    get("applications", { queue, namespace, state, search, waiting, offset: offsetOf(route), limit: PAGE }),
    search ? get("applications", { state: "Ended", queue, namespace, search, limit: SHOWN_ENDED }) : null,
  ]);
  const scope = [waiting && "with pods in line", queue && `in ${queue}`, namespace && `in namespace ${namespace}`].filter(Boolean).join(" ");
  const nothing = scope || state || search
    ? empty("No application matches.")
    : empty(prose('No applications. A pod with the annotation `muster.dev/schedule: "true"` appears here.'));
  return [
    title("Applications", stateFilter("applications", route, page.states)),
    card(`${counted(page.total, "application")} ${scope}`, scope && link("applications", { state, search }, "Show all"),
      page.total ? applicationTable(page.applications, page.now) : nothing,
      pager("applications", route, page.total),
    ),
    past?.total ? card("Ended", link("history", { queue, namespace, search }, `All ${number(past.total)}`), endedTable(past)) : null,
  ];
}

/**
 * @param {App[]} shown
 * @param {string} now
 */
export function applicationTable(shown, now) {
  const rows = shown.map((app) => [
    [link("application", { namespace: app.namespace, name: app.id }, app.name || app.id), h("small", {}, [app.namespace, app.user, ...ownId(app)].join(" · "))],
    app.queue ? link("queue", { path: app.queue }, app.queue) : "–",
    badge(app.state),
    h("div", {}, progress(app.gang ?? { minMember: app.placedPods + app.waitingPods, placed: app.placedPods, reserved: 0 }, app.gang ? "a gang of " : "")),
    [app.pending.pods && !app.used.pods ? null : amounts(app.used), app.pending.pods ? h("small", {}, `wants ${amounts(app.pending)}`) : null],
    span(app.submitted, now),
    [app.expectedStart && h("div.wrap", {}, expectedStart(app.expectedStart, now)), h("small.wrap", {}, app.message)],
  ]);
  return table(["Application", "Queue", "State", "Pods on nodes", "Resources", "Age", "Why it waits"], rows);
}

/**
 * The id of an application, where its name does not give it away.
 * @param {App} app
 */
function ownId({ id, name }) {
  return id.startsWith(name) ? [] : [id];
}

/**
 * When an application should start, with a link to each one that has to end first.
 * @param {ExpectedStart} start
 * @param {string} now
 */
function expectedStart({ earliest, likely, latest, waitsFor, waitsForNames, awaited }, now) {
  const links = waitsFor.flatMap((key, index) => {
    const slash = key.indexOf("/");
    return [index ? ", " : ", after ", link("application", { namespace: key.slice(0, slash), name: key.slice(slash + 1) }, waitsForNames[index])];
  });
  const more = awaited > waitsFor.length && links.length > 0 && ` and ${number(awaited - waitsFor.length)} more`;
  return [`Expected to start in ${span(now, likely)} (${span(now, earliest)} to ${span(now, latest)})`, ...links, more];
}

/**
 * @param {Gang} gang
 * @param {string} kind
 */
function progress({ minMember, placed, reserved }, kind = "") {
  const drawn = bar({ used: placed, reserved }, minMember);
  return meter(drawn, `${number(placed)} of ${kind}${number(minMember)}`, reserved ? `${number(reserved)} held` : "");
}

/** @type {import("./parts.js").View} */
export async function application(route) {
  /** @type {{now: string, application: AppDetail | null, explanation: Explanation}} */
  const { now, application: app, explanation } = await get("application", { namespace: route.namespace, name: route.name });
  if (!app) return explained(explanation, route.name);
  const groups = app.taskGroups.filter((it) => it.minMember).map((it) => [h("span.name", {}, it.name), amounts(it.requests), progress(it)]);
  const pods = app.pods.slice(offsetOf(route)).slice(0, PAGE).map((pod) => [
    link("explain", { namespace: app.namespace, name: `pod/${pod.name}` }, pod.name),
    badge(pod.state),
    h("span.name", {}, pod.taskGroup ?? "–"),
    pod.node ? link("node", { name: pod.node }, pod.node) : "–",
    amounts(pod.requests),
    span(pod.created, now),
  ]);
  const start = app.expectedStart ? [{ at: app.expectedStart.likely, what: expectedStart(app.expectedStart, now) }] : [];
  const moments = [...app.timeline, ...start].map(({ at, what }) => {
    const isAhead = Date.parse(at) > Date.parse(now);
    const when = isAhead ? `in ${span(now, at)}` : `${span(at, now)} ago`;
    return h(isAhead ? "li.ahead" : "li", {}, h("div", {}, what, h("small", {}, `${clock(at)} · ${when}`)));
  });
  const where = h("span.dim", {}, link("applications", { namespace: app.namespace }, app.namespace), app.queue && [" · ", link("queue", { path: app.queue }, app.queue)]);
  return [
    title(app.name || app.id, badge(app.state), where),
    answer(explanation),
    h("div.row", {},
      card("Gang", groups.length > 0 && legend({ used: "on a node", reserved: "held for a member to come" }),
        groups.length ? table(["Task group", "Each member", "Members"], groups) : empty("Its pods are scheduled singly.")),
      card("Timeline", null, h("ol.timeline", {}, moments)),
    ),
    card(counted(app.totalPods, "pod"), app.totalPods > app.pods.length && h("span.dim", {}, `the first ${number(app.pods.length)} are listed`),
      table(["Pod", "State", "Task group", "Node", "Requests", "Age"], pods),
      pager("application", route, app.pods.length),
    ),
  ];
}

/** @type {import("./parts.js").View} */
export async function explain({ namespace, name }) {
  return explained(await get("explain", { namespace, name }), name);
}

/**
 * @param {Explanation} it
 * @param {string} asked
 */
function explained(it, asked) {
  if (it.ended) return [title(it.ended.name, badge(it.ended.outcome), h("span.dim", {}, link("history", { namespace: it.namespace }, it.namespace))), answer(it)];
  const owner = it.application && link("application", { namespace: it.namespace, name: it.application }, `Application ${it.application}`);
  return [title(it.pod ?? it.application ?? asked, badge(it.state), h("span.dim", {}, owner)), answer(it)];
}

/** @param {Explanation} explanation */
function answer({ summary, facts: known, remedies, mentions }) {
  /** @param {string} line */
  const linked = (line) => line.split(/([^\s,]+)/).map((word) =>
    Object.hasOwn(mentions, word) ? link("application", { namespace: mentions[word].namespace, name: mentions[word].id }, word) : word);
  return h("section.card", {},
    h("p.answer", {}, summary),
    facts(known.map(({ topic, lines }) => [topic, lines.map((line) => h("div", {}, linked(line)))])),
    remedies.length > 0 && h("div.remedies", {}, h("h2", {}, "What would let it start"), remedies.map((it) => h("p", {}, prose(it)))),
  );
}
