// The first page: the cluster at a glance, and what waits.

import { applicationTable } from "./applications.js";
import { charts } from "./charts.js";
import { h } from "./dom.js";
import { amount, counted, mainResources, number, resourceName, span } from "./format.js";
import { bar, card, empty, get, link } from "./parts.js";
import { QUEUE_LEGEND, queueTable, running } from "./queues.js";

const SHOWN_QUEUES = 8;
const SHOWN_WAITING = 6;

/** @type {import("./parts.js").View} */
export async function overview() {
  /** @type {[import("./queues.js").Overview, import("./applications.js").AppPage, Element]} */
  const [cluster, page, history] = await Promise.all([get("queues"), get("applications", { waiting: "true", limit: SHOWN_WAITING }), charts("root")]);
  const { total: waiting, applications: first } = page;
  // A parent's figures include its children's, so it is never left out before them.
  const busiest = [...cluster.queues]
    .sort((a, b) => b.waitingApplications - a.waitingApplications || (b.used.cpu ?? 0) - (a.used.cpu ?? 0))
    .slice(0, SHOWN_QUEUES);
  const queues = cluster.queues.filter((queue) => busiest.includes(queue));
  const more = cluster.queues.length > queues.length;
  return [
    h("div.row.tiles", {}, tiles(cluster)),
    history,
    card("Queues", more ? link("queues", {}, `All ${counted(cluster.queues.length, "queue")}`) : QUEUE_LEGEND(), queueTable(cluster, queues)),
    card("Waiting",
      waiting > first.length && link("applications", { waiting: "true" }, `All ${number(waiting)}`),
      first.length ? applicationTable(first, page.now) : empty("Nothing is waiting."),
    ),
  ];
}

/** @param {import("./queues.js").Overview} cluster */
function tiles({ now, nodes, excludedNodes, nodesOnTrial, capacity, foreign, placeholders, activity, queues: [root] }) {
  /** @type {(view: string, label: string, figure: import("./dom.js").Child, ...rest: Element[]) => Element} */
  const tile = (view, label, figure, ...rest) => h("a.card.tile", { href: `#/${view}` }, h("small", {}, label), h("b", {}, figure), rest);
  /** @param {string} text */
  const note = (text) => h("small", {}, text);
  const excluded = excludedNodes.everyone + excludedNodes.namespace + excludedNodes.application;
  const troubled = [excluded && `${number(excluded)} excluded`, nodesOnTrial && `${number(nodesOnTrial)} on trial`];
  const longest = activity.waitingSince && `the longest for ${span(activity.waitingSince, now)}`;
  const rejected = activity.applications.Rejected;
  const loads = mainResources(capacity, (it) => root.used[it] + (foreign[it] ?? 0) > capacity[it] / 2).map((it) =>
    tile("queues", resourceName(it),
      [amount(it, root.used[it]), h("span.dim", {}, ` of ${amount(it, capacity[it])}`)],
      bar({ used: root.used[it], foreign: foreign[it] }, capacity[it]),
      note(foreign[it] ? `other schedulers use ${amount(it, foreign[it])}` : ""),
    ),
  );
  return [
    tile("applications?state=Running", "Running", number(running(activity)),
      note(counted(activity.placedPods, "pod") + (placeholders ? `, ${counted(placeholders, "placeholder")}` : ""))),
    tile("applications?waiting=true", "Waiting", number(activity.waitingApplications),
      note([longest, rejected && `${number(rejected)} rejected`].filter(Boolean).join(", ") || "applications")),
    ...loads,
    tile("nodes", "Nodes", number(nodes), note(troubled.filter(Boolean).join(", ") || "none excluded")),
  ];
}
