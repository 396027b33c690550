// Amounts, times and addresses as text.

/** @typedef {Record<string, number>} Amounts Millicores for `cpu`, bytes or units for the rest. */

const NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const CORES = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });
const BYTE_UNITS = ["", "Ki", "Mi", "Gi", "Ti", "Pi"];
/** @type {[number, string][]} */
const TIME_UNITS = [[86400, "d"], [3600, "h"], [60, "m"], [1, "s"]];

/** @param {number} value */
export const number = (value) => NUMBER.format(value);

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string} resource */
export const isBytes = (resource) => /^(memory|ephemeral-storage|hugepages-.*)$/.test(resource);

/**
 * @param {string} resource
 * @param {number} value
 */
export function amount(resource, value = 0) {
  if (resource === "cpu") return value < 1000 && value % 100 ? `${number(value)}m` : CORES.format(value / 1000);
  if (!isBytes(resource) || value < 1) return number(value);
  const power = Math.min(Math.floor(Math.log2(value) / 10), BYTE_UNITS.length - 1);
  return number(value / 1024 ** power) + BYTE_UNITS[power];
}

/**
 * `2 cpu, 4Gi`, and any extended resources.
 * @param {Amounts} all
 * @param {boolean} isLimit whether to show pods and storage too
 */
export function amounts(all, isLimit = false) {
  const shown = Object.entries(all)
    .filter(([resource]) => isLimit || !["pods", "ephemeral-storage"].includes(resource))
    .map(([it, value]) => amount(it, value) + (it === "memory" && value ? "" : ` ${it}`));
  return shown.join(", ") || "–";
}

/** @param {string} resource */
export const resourceName = (resource) => ({ cpu: "CPU", memory: "Memory", pods: "Pods" })[resource] ?? resource;

/**
 * The resources that deserve a bar: CPU, memory, every device, and any other that binds.
 * @param {Amounts} capacity
 * @param {(resource: string) => boolean} binds
 */
export function mainResources(capacity, binds = () => false) {
  const others = Object.keys(capacity).filter((it) => !["cpu", "memory"].includes(it) && capacity[it] > 0);
  return ["cpu", "memory", ...others.filter((it) => it.includes("/") || binds(it))];
}

/**
 * The time between two instants, in its two largest units.
 * @param {string | number} from
 * @param {string | number} to
 */
export function span(from, to) {
  const seconds = Math.max(0, Math.floor((+new Date(to) - +new Date(from)) / 1000));
  const at = TIME_UNITS.findIndex(([size]) => seconds >= size);
  if (at < 0) return "0s";
  const [[size, unit], smaller] = TIME_UNITS.slice(at);
  const rest = smaller ? Math.floor((seconds % size) / smaller[0]) : 0;
  return `${Math.floor(seconds / size)}${unit}${rest ? ` ${rest}${smaller[1]}` : ""}`;
}

/** @param {string | number} time */
export const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23", timeZoneName: "short" });

/** @param {string | number} time */
export const dateAndClock = (time) => `${new Date(time).toLocaleDateString([], { dateStyle: "medium" })}, ${clock(time)}`;

/** @typedef {Record<string, string | number | null | undefined>} Params */

/**
 * A path with those of the parameters that have a value.
 * @param {string} path
 * @param {Params} params
 */
export function address(path, params = {}) {
  const stated = Object.entries(params).flatMap(([key, value]) => (value ? [[key, String(value)]] : []));
  return stated.length ? `${path}?${new URLSearchParams(stated)}` : path;
}
