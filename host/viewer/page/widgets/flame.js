// A flame graph that hangs from its root. A click zooms.
import { el, fill, styled } from "../dom.js";
import { brief, format, percent } from "../format.js";
import { get, go, note, ofFunction } from "../state.js";
import { ancestry, loadTree } from "../tree.js";

/** @import { TreeNode } from "../tree.js" */
/**
 * @typedef {object} Setup
 * @property {TreeNode} root
 * @property {TreeNode} zoomed
 * @property {number} lead
 * @property {import("../types.js").Kind} kind
 * @property {boolean} [isInverted]
 * @property {(node: TreeNode) => unknown} [select]
 * @property {(node: TreeNode) => {colour: string, text: string}} [paint] instead of by origin
 */

// No box is narrower than one in so many of the width.
const RESOLUTION = 600;
const MAX_BOXES = 1500;
const MIN_LABELLED_PERCENT = 1.5;

/** @param {import("../state.js").Changes} parameters of the tree */
export const loadBoxes = (parameters) =>
  loadTree({
    ...parameters,
    zoom: get("zoom"),
    resolution: `${RESOLUTION}`,
    limit: `${MAX_BOXES}`,
  });

export class Flame {
  /** @param {Setup} setup */
  constructor(setup) {
    this.setup = setup;
    /** @type {Map<TreeNode, HTMLElement>} */
    this.boxes = new Map();
    this.depth = 0;
    this.isSearching = !!get("search");
    this.readout = el("p", { className: "readout", ariaLive: "polite" });
    this.element = el("div", {
      id: "flame",
      className: "flame",
      role: "group",
      ariaLabel: "Flame graph",
      tabIndex: 0,
      onkeydown: (event) => this.press(event),
      onmouseleave: () => this.describe(this.selected),
    });
    for (const node of [setup.root, ...ancestry(setup.zoomed).reverse()]) this.place(node, 0, 100);
    styled(this.element, { "--depth": this.depth + 1 });
    const [row, key, all] = [get("row"), get("key"), [...this.boxes.keys()]];
    const [chosen] = all
      .filter(({ name, depth }) => name.key === key && depth >= setup.zoomed.depth)
      .sort((a, b) => this.weight(b) - this.weight(a));
    this.selected = all.find(({ id }) => id === row) ?? chosen ?? setup.zoomed;
    note({ zoom: setup.zoomed.parent && setup.zoomed.id });
  }

  /** @param {{total: import("../types.js").Weights}} node */
  weight({ total }) {
    return total[this.setup.lead] ?? 0;
  }

  /** @param {{total: import("../types.js").Weights}} node */
  figure(node) {
    const share = percent(this.weight(node), this.weight(this.setup.root));
    return `${format(this.weight(node), this.setup.kind)} (${format(share, "percent")})`;
  }

  /** @param {TreeNode} node */
  describe(node) {
    const { lead, kind, paint } = this.setup;
    fill(
      this.readout,
      el("b", {}, this.figure(node)),
      paint ? ` ${paint(node).text} ` : ` self ${format(node.self[lead], kind)} `,
      el("code", {}, brief(node.name.function ?? node.name.name)),
      node.name.module && ` in ${node.name.module}`,
      node.guessed && " (guessed)",
    );
  }

  /**
   * @param {string} label
   * @param {string} className
   * @param {{left: number, width: number, depth: number, matches?: boolean}} place
   */
  addBox(label, className, { left, width, depth, matches }) {
    const box = el("div", `box ${className}`, width >= MIN_LABELLED_PERCENT && brief(label));
    if (this.isSearching) box.classList.add(matches ? "match" : "dim");
    this.depth = Math.max(this.depth, depth);
    const tint = `${(label.length * 7) % 30}%`;
    styled(box, { left: `${left}%`, width: `${width}%`, "--depth": depth, "--tint": tint });
    return this.element.appendChild(box);
  }

  /**
   * @param {TreeNode} node
   * @param {number} left
   * @param {number} width
   */
  place(node, left, width) {
    const { zoomed, paint } = this.setup;
    const { name, depth, more } = node;
    const box = this.addBox(name.name, name.origin ?? "none", { left, width, depth, ...name });
    box.onmouseenter = () => this.describe(node);
    box.onclick = () => this.zoom(node);
    if (paint) styled(box, { "--colour": paint(node).colour, "--tint": "0%" });
    this.boxes.set(node, box);
    if (box.classList.toggle("above", depth < zoomed.depth)) return;
    for (const child of node.children) {
      const own = percent(this.weight(child), this.weight(zoomed));
      this.place(child, left, own);
      left += own;
    }
    if (!more || !this.weight(more)) return;
    width = percent(this.weight(more), this.weight(zoomed));
    const label = `${more.count} more`;
    const rest = this.addBox(label, "more", { left, width, depth: depth + 1, ...more });
    rest.onmouseenter = () =>
      fill(this.readout, el("b", {}, this.figure(more)), ` in ${label}, too narrow to draw`);
    const view = this.setup.isInverted ? "bottom-up" : "top-down";
    rest.onclick = () =>
      node === zoomed ? go({ view, row: node.id, zoom: null }) : this.zoom(node);
  }

  /** @param {TreeNode} node */
  select(node) {
    this.boxes.get(this.selected)?.classList.remove("selected");
    this.boxes.get(node)?.classList.add("selected");
    this.describe((this.selected = node));
    note(node.parent ? { row: node.id, ...ofFunction(node.name) } : { row: null });
    return this.setup.select?.(node);
  }

  /** @param {TreeNode} node */
  zoom(node) {
    go({ zoom: node.parent && node.id, row: node.id });
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const node = this.selected;
    const level = [...this.boxes.keys()].filter((other) => other.depth === node.depth);
    /** @type {Record<string, TreeNode | null | undefined>} */
    const moves = {
      ArrowUp: node.parent,
      ArrowDown: node.children[0],
      ArrowLeft: level[level.indexOf(node) - 1],
      ArrowRight: level[level.indexOf(node) + 1],
    };
    const next = moves[event.key];
    if (event.key in moves) event.preventDefault();
    if (event.key === "Enter") this.zoom(node);
    if (!next || !this.boxes.has(next)) return;
    void this.select(next);
    this.boxes.get(next)?.scrollIntoView({ block: "nearest" });
  }
}
