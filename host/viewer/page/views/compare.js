// This result against a baseline: the report's table, and a flame graph coloured by the difference.
import { ask } from "../api.js";
import { button, el, empty, menu } from "../dom.js";
import { brief, format, sentence, signed } from "../format.js";
import { get, go, link, ofFunction } from "../state.js";
import { treeParameters } from "../tree.js";
import { Flame, loadBoxes } from "../widgets/flame.js";
import { flatTable, grown } from "../widgets/table.js";
import { groupingMenu, layout, searchBox } from "../widgets/tools.js";

/** @import { Kind, Result, Scene, Table } from "../types.js" */
/** @import { TreeNode } from "../tree.js" */

const FIRST_ROWS = 60;
const LEGEND = [
  ["worse", "Grew"],
  ["better", "Shrank"],
  ["none", "Within noise, or unmatched"],
];

/**
 * @param {TreeNode} node
 * @param {number} lead
 * @param {Kind} kind
 */
function paint({ name, total, before }, lead, kind) {
  if (name.unmatched || !before)
    return { colour: "var(--none)", text: "unmatched: the baseline names this code differently" };
  const now = total[lead] ?? 0;
  const change = now - before.total;
  const isNoise = Math.abs(change) <= before.noise;
  const strength = isNoise ? 0 : 25 + (75 * Math.abs(change)) / Math.max(now, before.total);
  return {
    colour: `color-mix(in srgb, var(${change > 0 ? "--worse" : "--better"}) ${strength}%, var(--none))`,
    text: `was ${format(before.total, kind)}, ${signed(change, kind)}${isNoise ? ", within noise" : ""}`,
  };
}

/**
 * @param {Table} table
 * @param {number} limit
 */
function differences(table, limit) {
  const verdict = table.columns.findIndex(({ title }) => title === "Verdict");
  const columns = table.columns.map((column, index) => ({
    ...column,
    detail: column.detail || (column.title === "Module" && index > 0),
  }));
  /** @param {import("../types.js").Value[]} row */
  const sourceOf = (row) => {
    const [name, module, start] = ["Function (Full)", "Module", "Start Address"].map(
      (title) => `${row[columns.findIndex((one) => one.title === title)] ?? ""}`,
    );
    return link({
      view: "source",
      ...ofFunction({ function: name || `${row[0]}`, module, start }),
    });
  };
  return flatTable(
    { ...table, columns },
    {
      label: "Differences",
      sorting: { order: get("sort"), choose: (sort) => go({ sort }) },
      showMore: table.rows.length >= limit && (() => go({ rows: `${grown(limit)}` })),
      content: (value, { title, kind }, row) =>
        title === "Function"
          ? el("a", { href: sourceOf(row), title: "Show the source" }, brief(`${value}`))
          : title === "Difference" && signed(Number(value), kind),
      decorate: (line, row) =>
        (line.className = /^(worse|better)$/.exec(`${row[verdict]}`)?.[0] ?? "faint"),
    },
  );
}

/** @param {Result} result whose program may lie in another folder, as another build does */
const workOf = ({ command, target }) => command && `${target} ${command.replace(/^\S*\//, "")}`;

/**
 * The last earlier run of the same command on the same target, or else the next later one.
 * @param {Result | undefined} own
 * @param {Result[]} others
 */
function usualBaseline(own, others) {
  const runs = others
    .filter((one) => own && workOf(own) && workOf(one) === workOf(own))
    .sort((a, b) => Number(a.start_s) - Number(b.start_s));
  return runs.findLast((one) => Number(one.start_s) < Number(own?.start_s)) ?? runs[0];
}

/**
 * @param {Result[]} others
 * @param {string} baseline
 */
function baselineMenu(others, baseline) {
  const labels = new Map([[baseline, baseline || "Choose…"]]);
  for (const { name, command } of others)
    labels.set(name, command ? `${name}: ${command}`.slice(0, 60) : name);
  return menu("Baseline", [...labels], baseline, (name) => go({ baseline: name }));
}

/** @param {Scene} scene */
export async function drawCompare({ result, results, overview, lead, isWanted }) {
  const own = results.find(({ name }) => name === result);
  const others = results.filter((one) => one !== own && one.analysis === overview.analysis);
  const baseline = get("baseline") || (usualBaseline(own, others)?.name ?? "");
  if (!baseline && !others.length)
    return empty(`There is no other ${overview.analysis} result in this folder to compare with.`);
  if (!baseline)
    return layout(
      [baselineMenu(others, baseline)],
      empty("No other result here ran the same command on the same target. Choose a baseline."),
    );
  const { kind } = overview.metrics[lead];
  const [parameters, order] = [{ ...treeParameters(false), baseline }, get("sort")];
  const limit = Number(get("rows")) || FIRST_ROWS;
  const [table, { root, focus }] = await Promise.all([
    ask("report", {
      ...parameters,
      name: "hotspots",
      limit: `${limit}`,
      search: get("search"),
      [order.startsWith("-") ? "sort-desc" : "sort-asc"]: order.replace(/^-/, ""),
    }),
    loadBoxes(parameters),
  ]);
  if (!isWanted()) return empty();
  const swapped = { r: baseline, baseline: result, filter: table.baseline_filters };
  const other = others.find(({ name }) => name === baseline);
  const unlike =
    own && other && workOf(own) !== workOf(other)
      ? [`The baseline ran something else: ${other.command || "an attach"}, on ${other.target}.`]
      : [];
  const tools = [
    baselineMenu(others, baseline),
    button("Swap", () => go({ ...swapped, zoom: null, row: null, run: null }), {
      title: "Shows the code that is gone",
    }),
    groupingMenu(overview),
    searchBox(),
    el(
      "span",
      "legend",
      ...LEGEND.map(([name, text]) => el("span", {}, el("i", `dot ${name}`), text)),
    ),
    ...[...unlike, ...table.notices].map((text) => el("p", "notice", sentence(text))),
  ];
  const side = el(
    "aside",
    { className: "butterfly wider scroll", id: "scroll-differences" },
    differences(table, limit),
  );
  /** @param {...HTMLElement} graph */
  const arrange = (...graph) =>
    el(
      "div",
      "pane",
      el("div", "tools", ...tools),
      el("div", "split", el("div", "pane", ...graph), side),
    );
  if (!root?.total[lead]) return arrange(empty("No samples match the filters."));
  const flame = new Flame({
    root,
    zoomed: focus,
    lead,
    kind,
    paint: (node) => paint(node, lead, kind),
  });
  flame.select(flame.selected);
  return arrange(
    el("div", "tools", flame.readout),
    el("div", { className: "scroll", id: "scroll-compare" }, flame.element),
  );
}
