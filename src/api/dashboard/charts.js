// A queue's last hour.

import { h } from "./dom.js";
import { amount, clock, resourceName } from "./format.js";
import { card, empty, get, legend } from "./parts.js";

/** @typedef {{cpu: number, memory: number, gpu: number}} Load */
/** @typedef {{at: string, used: Load, pending: Load, running: number, waiting: number}} Sample */
/** @typedef {{at: number, used: number, pending: number}} Point */

/** @param {string} queue */
export async function charts(queue) {
  /** @type {Sample[]} */
  const samples = await get(`history/${encodeURIComponent(queue)}`);
  const hasGpus = samples.some(({ used, pending }) => used.gpu || pending.gpu);
  /** @type {(keyof Load)[]} */
  const resources = hasGpus ? ["cpu", "memory", "gpu"] : ["cpu", "memory"];
  const loads = resources.map((it) => {
    const points = samples.map(({ at, used, pending }) => ({ at: Date.parse(at), used: used[it], pending: pending[it] }));
    return card(it === "gpu" ? "GPUs" : resourceName(it), legend({ used: "used", pending: "pending" }), chart(it, points));
  });
  const counts = samples.map(({ at, running, waiting }) => ({ at: Date.parse(at), used: running, pending: waiting }));
  const applications = card("Applications", legend({ used: "running", pending: "waiting" }), chart("applications", counts));
  return h("div.row", { "--least": "290px" }, loads, applications);
}

/**
 * @param {string} resource
 * @param {Point[]} points
 */
function chart(resource, points) {
  if (points.length < 2) return empty("No history yet.");
  const [start, end] = [points[0].at, points[points.length - 1].at];
  const top = roundUp(resource, Math.max(...points.flatMap(({ used, pending }) => [used, pending])));
  /** @param {"used" | "pending"} series */
  const line = (series) =>
    points.map((it) => `${((1000 * (it.at - start)) / (end - start)).toFixed(1)} ${(100 - (100 * it[series]) / top).toFixed(1)}`).join("L");
  const latest = points[points.length - 1];
  const label = `${resource}: ${amount(resource, latest.used)} now, and ${amount(resource, latest.pending)} waiting`;
  return h("div.chart", {},
    h("div.scale", {}, [top, top / 2, 0].map((value) => h("span", {}, amount(resource, value)))),
    h("svg", { viewBox: "0 0 1000 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
      h("path.grid", { d: "M0 0H1000M0 50H1000M0 100H1000" }),
      h("path.area", { d: `M0 100L${line("used")}V100Z` }),
      h("path.pending", { d: `M${line("pending")}` }),
      h("path.used", { d: `M${line("used")}` }),
    ),
    h("div.times", {}, h("span", {}, clock(start)), h("span", {}, clock(end))),
  );
}

/**
 * The top of a scale, whose half is a round figure too.
 * @param {string} resource
 * @param {number} most
 */
function roundUp(resource, most) {
  const binary = 1024 ** Math.max(3, Math.floor(Math.log2(most || 1) / 10));
  const unit = { cpu: 1000, memory: binary }[resource] ?? 1;
  const units = Math.max(2, most / unit);
  const decade = 10 ** Math.floor(Math.log10(units));
  return ([1, 2, 4, 6, 8].find((step) => step * decade >= units) ?? 10) * decade * unit;
}
