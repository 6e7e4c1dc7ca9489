// The pieces that several views have around them.
import { button, el, empty, menu } from "../dom.js";
import { get, getAll, go, note, redraw } from "../state.js";

/** @import { Child } from "../dom.js" */

export function searchBox() {
  const input = el("input", {
    id: "search",
    type: "search",
    value: get("search"),
    placeholder: "Search functions  /",
    ariaLabel: "Search",
    autocomplete: "off",
    oninput: () => {
      note({ search: input.value, row: null });
      redraw();
    },
  });
  return input;
}

/** @param {import("../types.js").Overview} overview */
export function groupingMenu({ dimensions }) {
  return menu(
    "Group by",
    dimensions.map(({ name, title }) => [name, title]),
    get("group") || "function",
    (group) => go({ group, row: null, zoom: null, sort: null }),
  );
}

/**
 * @param {import("../types.js").Scene} scene
 * @param {...Child} tools that stay, since what they hold stays in force
 */
export function nothingSelected({ overview }, ...tools) {
  const clear = button("Clear the filters", () => go({ filter: null, time: null }));
  const message =
    getAll("filter").length || get("time")
      ? empty("No samples match the filters. ", clear)
      : empty(overview.running ? "Waiting for the first samples…" : "The result has no samples.");
  return tools.length ? layout(tools, message) : message;
}

/**
 * @param {Child[]} tools
 * @param {Child} content which scrolls
 * @param {Child} side
 */
export function layout(tools, content, side = null) {
  const scroll = el("div", { className: "scroll", id: `scroll-${get("view")}` }, content);
  return el("div", "split", el("div", "pane", el("div", "tools", ...tools), scroll), side);
}
