// The results in the viewer's folder.
import { el, empty } from "../dom.js";
import { encode, get, go } from "../state.js";
import { compare, flatTable } from "../widgets/table.js";

/** @import { Column, Result, Value } from "../types.js" */

const TITLES = ["Result", "Analysis", "Application", "Target", "Started", "Size", "Compare"];

/** @type {Value[]} the names, as they are shown */
let shownOrder = [];

/**
 * While the list refreshes by itself, no row moves, and new ones come last.
 * @param {Value[][]} rows
 * @param {string} order
 * @param {boolean} isRefresh
 */
function arrange(rows, order, isRefresh) {
  const [by, sign] = [TITLES.indexOf(order.replace(/^-/, "")), order.startsWith("-") ? -1 : 1];
  rows.sort((a, b) => sign * compare(a[by], b[by]));
  const names = [...new Set([...(isRefresh ? shownOrder : []), ...rows.map(([name]) => name)])];
  const places = new Map((shownOrder = names).map((name, index) => [name, index]));
  return rows.sort(([a], [b]) => Number(places.get(a)) - Number(places.get(b)));
}

/**
 * @param {Result[]} results
 * @param {boolean} isRefresh
 */
export function drawResults(results, isRefresh) {
  if (!results.length)
    return empty(
      "There are no results in this folder yet. ",
      el("a", { href: "#view=new" }, "Start a new analysis"),
      ", or run sonde view where your results are.",
    );
  const open = results.find(({ name }) => name === get("r"));
  /** @type {Column[]} */
  const columns = TITLES.map((title) => ({
    title,
    kind: title === "Size" ? "bytes" : "text",
    detail: false,
  }));
  const rows = results.map(({ name, analysis, command, target, start_s, bytes, running }) => [
    name,
    analysis ?? "unreadable",
    command ?? "",
    target ?? "",
    // Sweden's way of writing a time sorts as text.
    `${start_s ? new Date(start_s * 1000).toLocaleString("sv") : ""}${running ? " (running)" : ""}`,
    bytes,
    open && name !== open.name && analysis === open.analysis ? `Baseline for ${open.name}` : "",
  ]);
  const order = get("sort") || "-Started";
  const table = flatTable(
    { columns, rows: arrange(rows, order, isRefresh) },
    {
      label: "Results",
      sorting: { order, choose: (sort) => go({ sort }) },
      content: (value, { title }, [name]) => {
        const changes =
          title === "Result"
            ? { r: `${name}` }
            : { r: open?.name, view: "compare", baseline: `${name}` };
        return (
          ["Result", "Compare"].includes(title) &&
          !!value &&
          el("a", { href: `#${encode(changes)}` }, `${value}`)
        );
      },
      decorate: (line, [name]) => (line.ariaSelected = `${name === open?.name}`),
    },
  );
  return el("div", { className: "scroll", id: "scroll-results" }, table);
}
