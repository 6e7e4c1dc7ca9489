// Spells figures as the text reports do.

/** @import { Kind, Value } from "./types.js" */

/** @param {number} bytes */
function formatBytes(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  let unit = 0;
  for (; Math.abs(bytes) >= 1024 && unit < units.length - 1; unit++) bytes /= 1024;
  return `${bytes.toFixed(unit ? 1 : 0)} ${units[unit]}`;
}

/**
 * @param {Value} value
 * @param {Kind} kind
 */
export function format(value, kind) {
  if (value === null) return "unknown";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "string") return value;
  if (kind === "seconds") return `${value.toFixed(!value ? 0 : Math.abs(value) < 0.001 ? 6 : 3)}s`;
  if (kind === "bytes") return formatBytes(value);
  if (kind === "percent") return `${value.toFixed(1)}%`;
  return value.toFixed(kind === "ratio" ? 2 : 0);
}

/** @param {number} seconds of which the microseconds may matter */
export function interval(seconds) {
  if (seconds < 0.0009995) return `${(seconds * 1e6).toFixed(0)} µs`;
  return seconds < 10
    ? `${(seconds * 1e3).toFixed(seconds < 0.01 ? 3 : 1)} ms`
    : `${seconds.toFixed(1)} s`;
}

/**
 * @param {number} value
 * @param {Kind} kind
 */
export const signed = (value, kind) => (value > 0 ? "+" : "") + format(value, kind);

/**
 * @param {number | null} part
 * @param {number | null} whole
 */
export const percent = (part, whole) => (whole ? (100 * (part ?? 0)) / whole : 0);

/** @param {unknown} error whose message begins in lower case, as on the command line */
export function sentence(error) {
  const text = error instanceof Error ? error.message : `${error}`;
  return text.replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1));
}

/**
 * Round times for an axis, about `count` of them, with their labels.
 * @param {number} begin
 * @param {number} end
 * @param {number} count
 */
export function ticks(begin, end, count) {
  const rough = (end - begin) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const digits = Math.min(9, Math.max(0, -Math.floor(Math.log10(step))));
  const all = [];
  for (let index = Math.ceil(begin / step); index * step < end; index++)
    all.push({ time: index * step, label: `${(index * step).toFixed(digits)}s` });
  return all;
}

const MAX_WHOLE_NAME = 40;

/** @param {string} name of a function, whose template arguments are folded if it is long */
export function brief(name) {
  if (name.length <= MAX_WHOLE_NAME) return name;
  let [short, depth] = ["", 0];
  for (const piece of name.split(/(operator(?:<=>|<<?=?|>>?=?|->\*?)|[<>])/)) {
    if (piece === "<" && (depth || /(?:[\w=<>)\]]|< )$/.test(short))) short += depth++ ? "" : "<…>";
    else if (piece === ">" && depth) depth--;
    else if (!depth) short += piece;
  }
  return depth ? name : short;
}

/**
 * The parameters of those functions whose name another in the list has too.
 * @param {{name: string, function?: string}[]} functions
 * @returns {(one: {name: string, function?: string}) => string}
 */
export function overloads(functions) {
  const byName = Map.groupBy(functions, ({ name }) => name);
  return ({ name, function: full = name }) => {
    const isShared = byName.get(name)?.some((other) => other.function !== full);
    return isShared ? brief(full.slice(Math.max(full.indexOf(name), 0) + name.length)) : "";
  };
}
