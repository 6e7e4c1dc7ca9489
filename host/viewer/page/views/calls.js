// Every function with its total, and the callers and callees of one.
import { ask } from "../api.js";
import { el, empty } from "../dom.js";
import { brief, format, percent } from "../format.js";
import { chosenFunction, get, go, link, note, ofFunction, selection } from "../state.js";
import { flatTable, grown, stepByKey } from "../widgets/table.js";
import { layout, nothingSelected, searchBox } from "../widgets/tools.js";

/** @import { Calls, Kind, List, Scene, Table } from "../types.js" */

/** @type {Record<List, {label: string, rows: number}>} with how many are shown at first */
const LISTS = {
  functions: { label: "Function", rows: 60 },
  callers: { label: "Caller", rows: 8 },
  callees: { label: "Callee", rows: 30 },
};

/** @param {List} list */
const limitOf = (list) => Number(get(`${list}-limit`)) || LISTS[list].rows;

/**
 * @param {Calls} calls
 * @param {List} list
 * @param {Kind} kind
 */
function functionTable(calls, list, kind) {
  const [functions, { label }, isAll] = [calls[list], LISTS[list], list === "functions"];
  const { count, self, total } = calls.more[list];
  if (!functions.length)
    return empty(count ? "Nothing matches the search." : `No ${label.toLowerCase()}s.`);
  const whole = isAll ? calls.total : (calls.chosen?.total ?? 0);
  /** @type {Table} */
  const table = {
    columns: [
      { title: label, kind: "text", detail: false },
      { title: "Total", kind, detail: false },
      { title: "Share", kind: "percent", detail: false },
      { title: "Self", kind, detail: !isAll },
      { title: "Module", kind: "text", detail: false },
      { title: "Function (Full)", kind: "text", detail: true },
    ],
    rows: functions.map((one) => [
      one.name,
      one.total,
      percent(one.total, whole),
      one.self,
      one.module ?? "",
      one.function ?? "",
    ]),
    // The totals of all functions overlap, so they have no sum.
    more: {
      count,
      values: [null, ...(isAll ? [null, null] : [total, percent(total, whole)]), self, null],
    },
  };
  const byRow = new Map(table.rows.map((row, index) => [row, functions[index]]));
  return flatTable(table, {
    label,
    sorting: {
      order: get(`${list}-sort`) || "-total",
      choose: (order) => go({ [`${list}-sort`]: order }),
      names: { [label]: "name", Total: "total", Self: "self", Module: "module" },
    },
    showMore:
      functions.length >= limitOf(list) &&
      (() => go({ [`${list}-limit`]: `${grown(functions.length)}` })),
    content: (value, column, row) =>
      column.title === label &&
      el("a", { href: link(ofFunction(byRow.get(row) ?? {})) }, brief(`${value}`)),
    decorate: (line, row) => {
      const own = byRow.get(row) ?? {};
      line.ariaSelected = `${isAll && calls.found && byRow.get(row)?.key === calls.chosen?.key}`;
      line.onclick = () => go(ofFunction(own));
    },
  });
}

/** @param {HTMLElement} list */
function allowKeys(list) {
  Object.assign(list, { id: "functions", tabIndex: 0 });
  list.onkeydown = (event) => {
    const rows = [...list.querySelectorAll("tbody tr")];
    const at = rows.findIndex((row) => row.ariaSelected === "true");
    const index = stepByKey(event, at, rows.length);
    if (index === undefined) return;
    if (index === rows.length - 1)
      list.querySelector("tfoot")?.scrollIntoView({ block: "nearest" });
    rows[index].scrollIntoView({ block: "nearest" });
    rows[index].querySelector("a")?.click();
  };
  return list;
}

/** @param {Scene} scene */
export async function drawCalls(scene) {
  const { kind } = scene.overview.metrics[scene.lead];
  const lists = /** @type {List[]} */ (Object.keys(LISTS)).flatMap((list) => [
    [`${list}-sort`, get(`${list}-sort`)],
    [`${list}-limit`, `${limitOf(list)}`],
  ]);
  const calls = await ask("calls", {
    ...selection(),
    ...chosenFunction(),
    ...Object.fromEntries(lists),
    search: get("search"),
  });
  const { found, chosen } = calls;
  if (!chosen) return nothingSelected(scene, searchBox());
  const side = el("aside", {
    className: "butterfly scroll",
    id: `scroll-calls-${chosen.key}`,
    ariaLabel: "Callers and callees",
  });
  if (found && scene.isWanted()) note(ofFunction(chosen));
  if (!found) side.append(empty(`${brief(get("function"))} has no samples in this selection.`));
  else
    side.append(
      functionTable(calls, "callers", kind),
      el(
        "div",
        "chosen",
        el("h2", {}, el("code", { title: chosen.function }, brief(chosen.function ?? ""))),
        `Total ${format(chosen.total, kind)}, self ${format(chosen.self, kind)}, in ${chosen.module}. `,
        el("a", { href: link({ view: "source", ...ofFunction(chosen) }) }, "Show the source"),
      ),
      functionTable(calls, "callees", kind),
    );
  return layout([searchBox()], allowKeys(functionTable(calls, "functions", kind)), side);
}
