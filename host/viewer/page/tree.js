// The shown part of a call tree, as linked nodes.
import { ask } from "./api.js";
import { get, selection } from "./state.js";

/** @import { Details, Name, Weights } from "./types.js" */
/**
 * A node's ID is the same in every answer. `more` stands for the children that were left out.
 * @typedef {Details & {name: Name, depth: number, guessed: boolean, total: Weights, self: Weights,
 *   parent: TreeNode | null, children: TreeNode[]}} TreeNode
 */

/** @param {boolean} isInverted */
export const treeParameters = (isInverted) => ({
  ...selection(),
  "group-by": get("group"),
  inverted: isInverted ? "1" : null,
});

/**
 * The focus is the node that is selected in a table, or zoomed to in a flame graph.
 * @param {import("./state.js").Changes} parameters
 */
export async function loadTree(parameters) {
  const answer = await ask("tree", { search: get("search"), ...parameters });
  /** @type {TreeNode[]} */
  const line = [];
  const nodes = answer.nodes.map(([depth, nameIndex, guessed, total, self], index) => {
    const [name, parent] = [answer.names[nameIndex], line[depth - 1] ?? null];
    const details = answer.details[index];
    line[depth] = { ...details, name, depth, guessed, total, self, parent, children: [] };
    parent?.children.push(line[depth]);
    return line[depth];
  });
  return { nodes, root: nodes[0], focus: nodes[answer.focus], matched: answer.matched };
}

/** @param {TreeNode} node and its ancestors below the root, outwards */
export function ancestry(node) {
  const all = [];
  for (let at = node; at.parent; at = at.parent) all.push(at);
  return all;
}
