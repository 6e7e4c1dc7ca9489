// Cells, and the flat table that every report is shown in.
import { button, el, fill, styled, suffixed } from "../dom.js";
import { brief, format, overloads } from "../format.js";

/** @import { Child } from "../dom.js" */
/** @import { Column, Kind, Table, Value } from "../types.js" */

/**
 * @param {Value} value
 * @param {Kind} kind
 */
export function cell(value, kind) {
  const text = format(value, kind);
  if (kind === "text") return el("td", { className: "text", title: text }, text);
  if (kind !== "percent") return el("td", value ? "number" : "number faint", text);
  return styled(el("td", value ? "number bar" : "number faint", text), {
    "--share": `${Number(value)}%`,
  });
}

/**
 * Moves through rows with the arrow, page, Home and End keys.
 * @param {KeyboardEvent} event
 * @param {number} index
 * @param {number} count
 * @returns {number | undefined} the new index, if the key was one of them
 */
export function stepByKey(event, index, count) {
  /** @type {Record<string, number>} */
  const steps = { ArrowUp: -1, ArrowDown: 1, PageUp: -15, PageDown: 15, Home: -count, End: count };
  if (!(event.key in steps) || !count) return undefined;
  event.preventDefault();
  return Math.max(0, Math.min(count - 1, index + steps[event.key]));
}

/**
 * @param {Value} a
 * @param {Value} b
 */
export function compare(a, b) {
  return typeof a === "string" && typeof b === "string"
    ? a.localeCompare(b, "en", { numeric: true })
    : Number(a) - Number(b);
}

/**
 * An order is a column's name, after a minus sign if it falls.
 * @typedef {{order: string, choose: (order: string) => unknown}} Sorting
 */

/**
 * A first click sorts names rising, and figures falling.
 * @param {{title: string, kind: Kind}} column
 * @param {string | undefined} name in an order, if the column has one
 * @param {Sorting | undefined} sorting
 */
export function titleCell({ title, kind }, name, sorting) {
  const head = el("th", kind === "text" ? "text" : "number", title);
  if (!sorting || !name) return head;
  const [first, second] = kind === "text" ? [name, `-${name}`] : [`-${name}`, name];
  if (sorting.order === name) head.ariaSort = "ascending";
  if (sorting.order === `-${name}`) head.ariaSort = "descending";
  fill(
    head,
    button(title, () => sorting.choose(sorting.order === first ? second : first), { id: "" }),
  );
  return head;
}

/**
 * @param {number} count of the rows that it stands for
 * @param {(() => unknown) | false | undefined} showMore
 */
export function moreLabel(count, showMore) {
  const text = `${count} more`;
  return showMore ? button(text, showMore, { className: "link", title: "Show more" }) : text;
}

/** @param {number} count of the rows that are shown */
export const grown = (count) => Math.max(3 * count, 30);

/** @type {Map<string, string>} by table, so that it outlasts drawing */
const localOrders = new Map();

/**
 * @typedef {object} Options
 * @property {string} label
 * @property {boolean} [fixed] in its order
 * @property {Sorting & {names?: Record<string, string>}} [sorting] by the caller. A column's name is
 *   its title, unless `names` is given.
 * @property {(() => unknown) | false} [showMore]
 * @property {(value: Value, column: Column, row: Value[]) => Child} [content] of a cell
 * @property {(element: HTMLElement, row: Value[]) => unknown} [decorate]
 */

/**
 * Columns of details are left out. Only a table that has all its rows sorts them itself.
 * @param {Table} table
 * @param {Options} options
 */
export function flatTable({ columns, rows, more }, options) {
  const { label, fixed, showMore, content, decorate } = options;
  const shown = [...columns.entries()].filter(([, column]) => !column.detail);
  const full = columns.findIndex(({ title }) => title === "Function (Full)");
  /** @param {Value[]} row */
  const nameOf = (row) => ({ name: `${row[0]}`, function: `${row[Math.max(full, 0)]}` });
  const suffixOf = overloads(full < 0 ? [] : rows.map(nameOf));
  const elements = new Map(
    rows.map((row) => {
      const cells = shown.map(([index, column]) => {
        const element = cell(row[index], column.kind);
        const own = content?.(row[index], column, row);
        if (own || own === "") fill(element, own);
        else if (column.title === "Function") fill(element, brief(`${row[index]}`));
        return suffixed(element, index ? "" : suffixOf(nameOf(row)));
      });
      const element = el("tr", {}, ...cells);
      decorate?.(element, row);
      return [row, element];
    }),
  );
  const [head, body] = [el("tr"), el("tbody")];
  /** @param {string} order */
  const arrange = (order) => {
    const isLocal = !options.sorting && !fixed && !more?.count;
    const sorting = isLocal ? { order, choose: arrange } : options.sorting;
    const names = options.sorting?.names;
    fill(
      head,
      ...shown.map(([, one]) => titleCell(one, names ? names[one.title] : one.title, sorting)),
    );
    localOrders.set(label, order);
    const sign = order.startsWith("-") ? -1 : 1;
    const by = isLocal ? columns.findIndex(({ title }) => title === order.replace(/^-/, "")) : -1;
    const sorted = by < 0 ? rows : rows.toSorted((a, b) => sign * compare(a[by], b[by]));
    body.replaceChildren();
    for (const row of sorted) body.append(elements.get(row) ?? "");
  };
  arrange(localOrders.get(label) ?? "");
  const element = el("table", { ariaLabel: label }, el("thead", {}, head), body);
  if (!more?.count) return element;
  const sums = shown.slice(1).map(([index, column]) => {
    const value = more.values[index];
    return value === null ? el("td") : cell(value, column.kind);
  });
  const rest = el("tr", "more", el("td", "text", moreLabel(more.count, showMore)), ...sums);
  element.createTFoot().append(rest);
  return element;
}
