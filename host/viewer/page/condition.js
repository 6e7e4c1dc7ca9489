// What is wrong with the result or with its collection, above every view.
import { reasonOf } from "./api.js";
import { el, fill, part } from "./dom.js";

/** @import { Overview, Run } from "./types.js" */

/**
 * @param {Overview | undefined} overview
 * @param {Run | null} run that the form started for this result
 */
export function drawCondition(overview, run) {
  const errors = [...(overview?.faults ?? [])];
  if (run && !run.running && run.status && !errors.length)
    errors.push(`The collection failed: ${reasonOf(run)}`);
  const warnings = (overview?.silent ?? []).map(
    ({ target, seconds }) =>
      `Nothing has come from ${target ?? "a target"} for ${seconds.toFixed(0)} s. ` +
      "Its link may be broken. The figures are those from before.",
  );
  fill(
    part("condition"),
    ...errors.map((text) => el("p", "error", text)),
    ...warnings.map((text) => el("p", "notice", text)),
  );
}
