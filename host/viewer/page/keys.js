// The keys that work on the whole page, and their list.
import { button, el } from "./dom.js";
import { switchTheme, TABS, toTab } from "./header.js";
import { get, getAll, go } from "./state.js";

const KEYS = [
  ["0 to 9", "Change the view"],
  ["/", "Search"],
  ["Arrows", "Move through rows or boxes, and fold rows"],
  ["Enter", "Open the row's source, or zoom to the box"],
  ["Escape", "Undo the search, then the zoom, the time range and the filters"],
  ["z", "Zoom the timeline to the chosen range, or out again"],
  ["t", "Switch between light and dark"],
  ["?", "This list"],
];

export function showKeys() {
  const rows = KEYS.map(([key, text]) =>
    el("div", {}, el("dt", {}, el("kbd", {}, key)), el("dd", {}, text)),
  );
  const dialog = el("dialog", "card", el("h2", {}, "Keys"), el("dl", {}, ...rows));
  dialog.append(button("Close", () => dialog.close()));
  dialog.onclose = () => dialog.remove();
  document.body.appendChild(dialog).showModal();
}

function undo() {
  const name = ["search", "zoom", "time", "span", "filter"].find((name) => getAll(name).length);
  if (name) go({ [name]: null });
}

/** @type {Record<string, () => unknown>} */
const actions = {
  "/": () => document.getElementById("search")?.focus(),
  "?": showKeys,
  t: switchTheme,
  z: () => go({ span: get("span") === get("time") ? null : get("time") }),
  Escape: undo,
};

/** @param {KeyboardEvent} event */
export function press(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog")) return;
  if (target instanceof HTMLElement && target.matches("select, input:not([type=checkbox])")) {
    if (target.matches("select") && key === "Escape") undo();
    if (target.id === "search" && key === "Escape") {
      event.preventDefault();
      go({ search: null });
    }
    if (target.id === "search" && ["Enter", "ArrowDown", "Escape"].includes(key)) focusContent();
    return;
  }
  const tab = /^\d$/.test(key) && TABS.at(Number(key) - 1);
  if (tab) location.hash = toTab(tab[0]);
  if (key in actions) {
    event.preventDefault();
    actions[key]();
  }
}

/** Gives the arrow keys to the view. */
export function focusContent() {
  const content = document.querySelector("main [tabindex]:not(a)");
  if (content instanceof HTMLElement) content.focus({ preventScroll: true });
}
