// Bottom-up and top-down.
import { empty } from "../dom.js";
import { percent } from "../format.js";
import { chosenFunction, filtersWith, get, go, note, ofFunction, redraw } from "../state.js";
import { ancestry, loadTree, treeParameters } from "../tree.js";
import { StackPane } from "../widgets/stack_pane.js";
import { grown } from "../widgets/table.js";
import { groupingMenu, layout, nothingSelected, searchBox } from "../widgets/tools.js";
import { TreeTable } from "../widgets/tree_table.js";

/** @import { Scene } from "../types.js" */
/** @import { TreeNode } from "../tree.js" */
/** @import { TreeColumn } from "../widgets/tree_table.js" */

const ROOT_ID = "0";
const FIRST_ROWS = 60;
const FIRST_CHILDREN = 12; // as in folds.c

/**
 * How many children each open row shows, by its ID. It outlasts drawing, until another tree is
 * asked for. `unfold` is a row that is about to open.
 */
let folds = { subject: "", counts: /** @type {Map<string, number>} */ (new Map()), unfold: "" };

/**
 * @param {Scene} scene
 * @param {TreeNode} root
 * @param {boolean} isTopDown
 * @returns {TreeColumn[]}
 */
function columnsOf({ overview, lead }, root, isTopDown) {
  const columns = overview.metrics.flatMap(({ title, kind, detail, unavailable }, index) => {
    /** @type {TreeColumn} */
    const total = { title, kind, value: (total) => total[index], order: "total" };
    const ranking = { order: "", choose: () => go({ metric: title, sort: null }) };
    if (index !== lead) return detail || unavailable ? [] : [{ ...total, sorting: ranking }];
    /** @type {TreeColumn[]} */
    const own = [
      { ...total, title: isTopDown ? `${title}: Total` : title },
      { title: "Share", kind: "percent", value: (total) => percent(total[lead], root.total[lead]) },
      { title: "Self", kind, value: (_, node) => node?.self[lead], order: "self" },
    ];
    return own.slice(0, isTopDown ? 3 : 2);
  });
  return [
    ...columns,
    { title: "Module", kind: "text", value: (_, node) => node?.name.module, order: "module" },
  ];
}

/** @param {TreeNode} node */
function activate({ name }) {
  if (name.function) go({ view: "source", ...ofFunction(name) });
  else go({ ...filtersWith(name.dimension, name.name), group: null, row: null });
}

/** @param {TreeNode} node */
const noteSelection = (node) => note({ row: node.id, ...ofFunction(node.name) });

/** @param {TreeNode} node */
function showMore({ id, children }) {
  const count = folds.counts.get(id) ?? 0;
  return children.length >= count && (() => (folds.counts.set(id, grown(count)), redraw()));
}

/** @param {boolean} isTopDown */
function loadRows(isTopDown) {
  const subject = JSON.stringify([get("r"), isTopDown, get("group"), get("search")]);
  if (folds.subject !== subject) folds = { subject, counts: new Map(), unfold: "" };
  const { counts, unfold } = folds;
  return loadTree({
    ...treeParameters(!isTopDown),
    ...chosenFunction(),
    open: [...(counts.size ? counts : [[ROOT_ID, FIRST_ROWS]])]
      .map((pair) => pair.join(":"))
      .join(),
    reveal: counts.size ? null : "1",
    unfold,
    row: get("row"),
    sort: get("sort"),
  });
}

/**
 * @param {Scene} scene
 * @param {boolean} isTopDown
 */
async function drawTree(scene, isTopDown) {
  const { root, nodes, focus } = await loadRows(isTopDown);
  if (!scene.isWanted()) return empty();
  if (!root) return nothingSelected(scene, groupingMenu(scene.overview), searchBox());
  if (!root.children.length)
    return layout(
      [groupingMenu(scene.overview), searchBox()],
      empty("Nothing matches the search."),
    );
  const open = nodes.filter(({ children }) => children.length);
  const usual = (/** @type {string} */ id) => (id === ROOT_ID ? FIRST_ROWS : FIRST_CHILDREN);
  folds.counts = new Map(open.map(({ id }) => [id, folds.counts.get(id) ?? usual(id)]));
  folds.unfold = "";
  const pane = new StackPane(scene.overview.metrics[scene.lead].kind);
  /** @param {TreeNode} node */
  const select = (node) => {
    noteSelection(node);
    const hasStacks = node.name.origin || !isTopDown;
    return pane.show(hasStacks ? { ...treeParameters(!isTopDown), row: node.id } : null);
  };
  const group = scene.overview.dimensions.slice(1).find(({ name }) => name === get("group"));
  const table = new TreeTable({
    title: isTopDown
      ? "Call tree"
      : group
        ? `${group.title}, then its stacks`
        : "Functions, then their callers",
    root,
    columns: columnsOf(scene, root, isTopDown),
    sorting: { order: get("sort") || "-total", choose: (sort) => go({ sort }) },
    selected: focus,
    select,
    activate,
    showMore,
    toggle(node) {
      if (!node.children.length) folds.unfold = node.id;
      else folds.counts.delete(node.id);
      if (ancestry(table.selected).includes(node)) noteSelection(node);
      redraw();
    },
  });
  await select(focus);
  return layout([groupingMenu(scene.overview), searchBox()], table.element, pane.element);
}

/** @param {Scene} scene */
export const drawBottomUp = (scene) => drawTree(scene, false);

/** @param {Scene} scene */
export const drawTopDown = (scene) => drawTree(scene, true);
