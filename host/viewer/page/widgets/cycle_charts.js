// A loop's cycle times over the run, and as histograms.
import { el, styled } from "../dom.js";
import { interval, ticks } from "../format.js";
import { link } from "../state.js";

/** @import { Loop } from "../types.js" */

const MARGIN = 0.05;

/**
 * Chooses a cycle, and zooms the timeline to it.
 * @param {string} loop
 * @param {number} cycle
 * @param {number} begin
 * @param {number} length
 */
export function toCycle(loop, cycle, begin, length) {
  const edges = [Math.max(begin - MARGIN * length, 0), begin + (1 + MARGIN) * length + 1e-6];
  return {
    loop,
    cycle: `${cycle}`,
    step: null,
    span: edges.map((time) => time.toFixed(6)).join(":"),
  };
}

/**
 * @param {number} begin
 * @param {number} end
 */
export function timeAxis(begin, end) {
  const labels = ticks(begin, end, 8).map(({ time, label }) =>
    styled(el("span", {}, label), { left: `${(100 * (time - begin)) / (end - begin)}%` }),
  );
  return el("div", "axis", ...labels);
}

/**
 * @param {Loop} loop
 * @param {string} chosen a cycle's number
 */
export function cycleChart({ thread, limit_s, begin_s, end_s, points }, chosen) {
  const most = Math.max(...points.map(([, length]) => length), 1e-6);
  const bars = points.map(([time, length, cycle, isLate]) =>
    styled(
      el("a", {
        className: `${isLate ? "late" : ""} ${`${cycle}` === chosen ? "chosen" : ""}`,
        href: link(toCycle(thread, cycle, time, length)),
        title: `Cycle ${cycle}: ${interval(length)} at ${time.toFixed(3)}s`,
        tabIndex: isLate ? 0 : -1,
      }),
      {
        left: `${Math.max((100 * (time - begin_s)) / (end_s - begin_s), 0)}%`,
        height: `${(100 * length) / most}%`,
      },
    ),
  );
  const limit = styled(el("hr"), { bottom: `${(100 * limit_s) / most}%` });
  return el(
    "section",
    "card wide",
    el(
      "h2",
      {},
      `Cycle times of ${thread} `,
      el(
        "small",
        {},
        `The highest bar is ${interval(most)}, and a cycle is late above ${interval(limit_s)}. Click one to see its path.`,
      ),
    ),
    el("div", "cycles", limit_s <= most && limit, ...bars),
    timeAxis(begin_s, end_s),
  );
}

/**
 * Its scale is logarithmic, since the rare ones matter.
 * @param {string} label
 * @param {Loop} loop
 * @param {1 | 2} column of the bins
 */
export function histogram(label, loop, column) {
  const bins = loop.histogram.filter((bin) => bin[column]);
  const most = Math.max(...bins.map((bin) => bin[column]));
  const rows = bins.map((bin) =>
    el(
      "tr",
      {},
      el("td", "text", `up to ${interval(bin[0])}`),
      styled(el("td", "number bar", `${bin[column]}`), {
        "--share": `${(100 * Math.log1p(bin[column])) / Math.log1p(most)}%`,
      }),
    ),
  );
  const table = el("table", { ariaLabel: label }, el("tbody", {}, ...rows));
  return rows.length > 0 && el("section", "card histogram", el("h2", {}, label), table);
}
