// All that is chosen lives in the URL's fragment, so that reloading, links and Back keep it.

/** @typedef {Record<string, string | string[] | null | undefined>} Changes nothing removes one */

const read = () => new URLSearchParams(location.hash.slice(1));

/** @param {string} name */
export const get = (name) => read().get(name) ?? "";

/** @param {string} name */
export const getAll = (name) => read().getAll(name);

/**
 * @param {Changes} changes
 * @param {URLSearchParams} parameters
 */
export function encode(changes, parameters = new URLSearchParams()) {
  for (const [name, value] of Object.entries(changes)) {
    parameters.delete(name);
    for (const one of [value].flat()) if (one) parameters.append(name, one);
  }
  return `${parameters}`;
}

/** @param {Changes} changes */
export const link = (changes) => `#${encode(changes, read())}`;

/** @param {Changes} changes to draw the page with, as a step of the history */
export function go(changes) {
  location.hash = link(changes);
}

/** @param {Changes} changes that the page already shows */
export function note(changes) {
  history.replaceState(null, "", link(changes));
}

/** Draws the page again, after a change that the URL does not hold. */
export const redraw = () => dispatchEvent(new Event("hashchange"));

/** @param {Partial<import("./types.js").Name>} name which need not be a function's */
export const ofFunction = (name) => ({
  function: name.function,
  module: name.function && name.module,
  start: name.start,
  key: name.key,
  line: null,
});

export const chosenFunction = () => ({
  function: get("function"),
  module: get("module"),
  start: get("start"),
  key: get("key"),
});

/** The parameters that select samples. */
export function selection() {
  return {
    r: get("r"),
    metric: get("metric"),
    filter: getAll("filter"),
    "time-filter": get("time"),
    "call-stack-mode": get("stacks"),
    "inline-mode": get("inline"),
  };
}

/**
 * Makes these the only values that a dimension lets pass. None lets all pass.
 * @param {string} dimension
 * @param {string[]} values
 */
export function filtersWith(dimension, ...values) {
  const others = getAll("filter").filter((text) => !text.startsWith(`${dimension}=`));
  return { filter: [...others, ...values.map((value) => `${dimension}=${value}`)] };
}

/** @param {string} dimension */
export function filtersOn(dimension) {
  return getAll("filter")
    .filter((text) => text.startsWith(`${dimension}=`))
    .map((text) => text.slice(dimension.length + 1));
}

/**
 * @param {string} name of a parameter that holds BEGIN:END
 * @param {number} end for an open end
 * @returns {[number, number] | null}
 */
export function getRange(name, end) {
  const [from, to] = get(name).split(":");
  return to === undefined ? null : [Number(from), to ? Number(to) : end];
}
