// Asks the server, and remembers the latest answers.
import { encode } from "./state.js";

/** @import { Routes, Run } from "./types.js" */
/** @import { Changes } from "./state.js" */

const MAX_REMEMBERED = 40;
const RUN_POLL_MS = 200;

/** @type {Map<string, Promise<any>>} */
const remembered = new Map();

/**
 * @param {string} url
 * @param {string} method
 */
async function request(url, method) {
  const response = await fetch(url, { method }).catch(() => {
    throw new Error("the viewer does not answer. If it was stopped, run sonde view again.");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/**
 * @template {keyof Routes} Route
 * @param {Route} route
 * @param {Changes} parameters
 * @returns {Promise<Routes[Route] & {notices: string[]}>}
 */
export function ask(route, parameters = {}) {
  const url = `api/${route}?${encode(parameters)}`;
  const answer = remembered.get(url) ?? request(url, "GET");
  remembered.delete(url);
  remembered.set(url, answer);
  answer.catch(() => remembered.delete(url));
  if (remembered.size > MAX_REMEMBERED) remembered.delete([...remembered.keys()][0]);
  return answer;
}

export const forget = () => remembered.clear();

/**
 * Always anew.
 * @param {string} id
 * @returns {Promise<Run>}
 */
export const lookAtRun = (id) => request(`api/run?${encode({ id })}`, "GET");

/**
 * Starts a sonde command, and follows it until it ends or `watch` returns true.
 * @param {"command" | "collect"} route
 * @param {Changes} parameters
 * @param {(run: Run, result: string) => Promise<boolean>} [watch]
 */
export async function run(route, parameters, watch) {
  const { id, result } = await request(`api/${route}?${encode(parameters)}`, "POST");
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, RUN_POLL_MS));
    const state = await lookAtRun(`${id}`);
    if ((await watch?.(state, result)) || !state.running) return { ...state, id: `${id}`, result };
  }
}

/** @param {Run} run that failed. sonde's own last message is the reason. */
export function reasonOf({ messages, status }) {
  const own = messages.findLast((line) => line.startsWith("sonde: "));
  return own?.slice("sonde: ".length) ?? `sonde ended with status ${status}, and gave no reason.`;
}

let stamps = "";

/** Always anew. If one was replaced or finalized again, all that is remembered goes. */
export async function listResults() {
  /** @type {Routes["results"]} */
  const { results } = await request("api/results", "GET");
  const now = JSON.stringify(results.map((one) => (one.running ? one.start_s : one.stamp)));
  if (stamps !== (stamps = now)) forget();
  return results;
}
