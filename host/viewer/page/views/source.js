// A function's lines or instructions, with their heat.
import { ask } from "../api.js";
import { button, checkbox, el, empty, menu, styled } from "../dom.js";
import { brief, format, overloads } from "../format.js";
import { chosenFunction, filtersWith, get, go, note, ofFunction, selection } from "../state.js";
import { StackPane } from "../widgets/stack_pane.js";
import { flatTable } from "../widgets/table.js";
import { layout, nothingSelected } from "../widgets/tools.js";

/** @import { Callee, Calls, Scene, Table, Value } from "../types.js" */

const MAX_CHOICES = 50;
const MAX_WHOLE_ROWS = 1500;
const CONTEXT_ROWS = 4;
const CODE_TITLES = ["Source", "Assembly"];

/**
 * The code comes last, so that a long line pushes no figure out of sight. Only the chosen metric
 * stays, so that the figures leave it room.
 * @param {Table} table
 * @param {Scene} scene
 * @returns {Table}
 */
function withCodeLast({ columns, rows }, { overview, lead }) {
  const others = overview.metrics.filter((_, index) => index !== lead).map(({ title }) => title);
  /** @param {number} index */
  const rank = (index) =>
    CODE_TITLES.includes(columns[index].title)
      ? 2
      : index && columns[index].title !== "Total"
        ? 1
        : 0;
  const order = [...columns.keys()].sort((a, b) => rank(a) - rank(b));
  return {
    columns: order
      .map((index) => columns[index])
      .map((one) => ({ ...one, detail: one.detail || others.includes(one.title) })),
    rows: rows.map((row) => order.map((index) => row[index])),
  };
}

/**
 * A stripped program can seem one function of a hundred thousand instructions. Of a long listing,
 * only the rows near those with weight stay, and one row stands for each stretch between them.
 * @param {Value[][]} rows
 * @param {(row: Value[]) => Value} total
 */
function withoutColdRows(rows, total) {
  if (rows.length <= MAX_WHOLE_ROWS) return rows;
  const context = rows.filter(total).length * CONTEXT_ROWS > MAX_WHOLE_ROWS ? 0 : CONTEXT_ROWS;
  /** @type {Value[][]} */
  const kept = [];
  let left = 0;
  const closeGap = () => {
    if (left) kept.push([...rows[0].slice(1).fill(""), `${left} more, without samples`]);
    left = 0;
  };
  rows.forEach((row, index) => {
    if (!rows.slice(Math.max(index - context, 0), index + context + 1).some(total)) return left++;
    closeGap();
    kept.push(row);
  });
  closeGap();
  return kept;
}

/**
 * @param {Table} table
 * @param {Scene} scene
 */
function listing(table, { overview }) {
  /** @param {string} title */
  const reader = (title) => {
    const index = table.columns.findIndex((column) => column.title === title);
    return (/** @type {Value[]} */ row) => row[index];
  };
  const [total, share, line, file] = ["Total", "Share", "Source Line", "Source File"].map(reader);
  /** @type {(rows: Value[][], read: (row: Value[]) => Value) => Value[] | undefined} */
  const heaviest = (rows, read) =>
    rows.filter(read).sort((a, b) => Number(read(b)) - Number(read(a)))[0];
  const asked = table.rows.filter((row) => get("line").endsWith(`${file(row) ?? ""}:${line(row)}`));
  const hottest = heaviest(table.rows, total);
  const target = heaviest(asked, total) ?? heaviest(table.rows, share) ?? hottest;
  const figures = ["Share", "Total", ...overview.metrics.map(({ title }) => title)];
  const element = flatTable(
    { ...table, rows: withoutColdRows(table.rows, total) },
    {
      label: "Listing",
      fixed: true,
      content: (value, { title }) =>
        (value === null ? title !== "Source Line" : figures.includes(title) && !value) && "",
      decorate: (element, row) => {
        styled(element, { "--heat": hottest ? Number(total(row)) / Number(total(hottest)) : 0 });
        element.classList.toggle("target", row === target);
      },
    },
  );
  element.className = "listing";
  return element;
}

/**
 * @param {Calls} calls
 * @param {Callee} chosen
 */
function functionMenu({ functions, more }, chosen) {
  const all = [chosen, ...functions.filter(({ key }) => key !== chosen.key)];
  const suffixOf = overloads(all);
  /** @type {[string, string][]} */
  const options = all.map((one, index) => [
    `${index}`,
    `${(brief(one.name) + suffixOf(one)).slice(0, 80)} (${one.module})`,
  ]);
  const left = functions.length + more.functions.count - all.length;
  if (left) options.push(["", `${left} more, under Caller/callee`]);
  return menu("Function", options, "0", (index) =>
    go(index ? ofFunction(all[Number(index)]) : { view: "calls" }),
  );
}

/**
 * Each target may have run another build, so their lines and instructions stay apart.
 * @param {Calls["targets"]} targets
 * @param {import("../types.js").Kind} kind
 */
function chooseTarget(targets, kind) {
  if (targets.length < 2) return { parameters: selection(), targetMenu: null };
  const { name } = targets.find((one) => one.name === get("on")) ?? targets[0];
  const targetMenu = menu(
    "On",
    targets.map((one) => [one.name, `${one.name} (${format(one.total, kind)})`]),
    name,
    (on) => go({ on }),
  );
  return { parameters: { ...selection(), ...filtersWith("target", name) }, targetMenu };
}

/** @param {Scene} scene */
export async function drawSource(scene) {
  const { kind } = scene.overview.metrics[scene.lead];
  const calls = await ask("calls", {
    ...selection(),
    ...chosenFunction(),
    "functions-sort": "-self",
    "functions-limit": `${MAX_CHOICES}`,
    "callers-limit": "0",
    "callees-limit": "0",
  });
  const { found, chosen, targets } = calls;
  if (!scene.isWanted()) return empty();
  if (!chosen) return nothingSelected(scene);
  if (!found)
    return empty(
      `${brief(get("function"))} has no samples in this selection. `,
      get("inline") === "off" && "If it was inlined, it now counts for its caller. ",
      button("Show the hottest function", () => go(ofFunction({}))),
    );
  // A growing result may get another hottest function.
  note({ ...ofFunction(chosen), line: get("line") });
  const isAssembly = !!get("assembly");
  const { parameters, targetMenu } = chooseTarget(targets, kind);
  const subject = { ...parameters, ...chosenFunction() };
  const pane = new StackPane(kind);
  const [table] = await Promise.all([
    chosen.origin !== "none" &&
      ask("report", { ...subject, name: "hotspots", "group-by": isAssembly ? "address" : null }),
    pane.show(subject),
  ]);
  const tools = [
    functionMenu(calls, chosen),
    targetMenu,
    checkbox("Assembly", isAssembly, (on) => go({ assembly: on ? "1" : null })),
    el("span", { className: "faint", title: chosen.file }, chosen.file?.split("/").pop()),
    ...(table ? table.notices : []).map((text) => el("p", "notice", text)),
  ];
  const content = table
    ? listing(withCodeLast(table, scene), scene)
    : empty(`${chosen.name} stands for no code.`);
  return layout(tools, content, pane.element);
}
