// What was heaviest when: the top functions, stacked over time.
import { el, fill, styled } from "../dom.js";
import { brief, format, ticks } from "../format.js";
import { link, ofFunction } from "../state.js";

/**
 * @param {import("../types.js").Stages} stages
 * @param {import("../types.js").Metric} metric
 */
export function stagesChart({ begin_s, end_s, series, user_only }, { title, kind }) {
  const count = series[0].weights.length;
  const width = (end_s - begin_s) / count;
  const sums = series[0].weights.map((_, bin) =>
    series.reduce((sum, one) => sum + one.weights[bin], 0),
  );
  const most = Math.max(...sums);
  /** @param {number} index */
  const colour = (index) => ({
    "--colour": `var(--series-${series[index].dimension ? index : "rest"})`,
  });
  /** @param {number} weight */
  const rate = (weight) =>
    kind === "seconds"
      ? `${(weight / width).toFixed(1)} threads at once`
      : `${format(weight / width, kind)}/s`;
  const columns = sums.map((_, bin) => {
    const [from, to] = [bin, bin + 1].map((edge) => (begin_s + edge * width).toFixed(6));
    const parts = series.map(({ name, weights }, index) =>
      styled(
        el("i", { title: `${name}: ${format(weights[bin], kind)} at ${Number(from).toFixed(2)}s` }),
        {
          height: `${most && (100 * weights[bin]) / most}%`,
          ...colour(index),
        },
      ),
    );
    return el(
      "a",
      { href: link({ time: `${from}:${to}` }), tabIndex: -1, ariaHidden: "true" },
      ...parts,
    );
  });
  const legend = series.map((one, index) => {
    const entry = el("span", { title: one.function ?? "" }, styled(el("i", "dot"), colour(index)));
    const total = one.weights.reduce((sum, weight) => sum + weight);
    const href = link({ view: "calls", ...ofFunction(one) });
    entry.append(
      one.function ? el("a", { href }, brief(one.name)) : `${one.name}: ${format(total, kind)}`,
    );
    return entry;
  });
  const axis = el("div", "axis");
  fill(
    axis,
    ...ticks(begin_s, end_s, 10).map(({ time, label }) =>
      styled(el("span", {}, label), { left: `${(100 * (time - begin_s)) / (end_s - begin_s)}%` }),
    ),
  );
  return el(
    "section",
    "card wide",
    el(
      "h2",
      {},
      `${title} by function, over time `,
      el(
        "small",
        {},
        `The highest bar is ${rate(most)}.`,
        user_only && " Libraries count for their callers.",
      ),
    ),
    el("div", { className: "stages", role: "img", ariaLabel: `${title} over time` }, ...columns),
    axis,
    el("p", "legend", ...legend),
  );
}
