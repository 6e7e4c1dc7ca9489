// The flame graph's view.
import { button, checkbox, el, empty } from "../dom.js";
import { format, percent } from "../format.js";
import { get, go } from "../state.js";
import { treeParameters } from "../tree.js";
import { Flame, loadBoxes } from "../widgets/flame.js";
import { StackPane } from "../widgets/stack_pane.js";
import { groupingMenu, layout, nothingSelected, searchBox } from "../widgets/tools.js";

const ORIGINS = [
  ["user", "Program"],
  ["system", "System libraries"],
  ["kernel", "Kernel"],
];

/** @param {import("../types.js").Scene} scene */
export async function drawFlame(scene) {
  const { lead, overview } = scene;
  const { kind } = overview.metrics[lead];
  const [isInverted, search] = [!!get("inverted"), get("search")];
  const parameters = treeParameters(isInverted);
  const { root, focus, matched } = await loadBoxes(parameters);
  if (!scene.isWanted()) return empty();
  if (!root?.total[lead]) return nothingSelected(scene, groupingMenu(overview), searchBox());
  const pane = new StackPane(kind);
  const flame = new Flame({
    root,
    zoomed: focus,
    lead,
    kind,
    isInverted,
    select: ({ id, name }) => pane.show(name.origin ? { ...parameters, row: id } : null),
  });
  await flame.select(flame.selected);
  const share = format(percent(matched, root.total[lead]), "percent");
  const tools = [
    groupingMenu(overview),
    checkbox("Invert", isInverted, (on) =>
      go({ inverted: on ? "1" : null, zoom: null, row: null }),
    ),
    searchBox(),
    search && el("output", {}, `${format(matched, kind)} (${share}) match`),
    get("zoom") && button("Reset zoom", () => go({ zoom: null, row: null })),
    el(
      "span",
      "legend",
      ...ORIGINS.map(([name, text]) => el("span", {}, el("i", `dot ${name}`), text)),
    ),
    flame.readout,
  ];
  return layout(tools, flame.element, pane.element);
}
