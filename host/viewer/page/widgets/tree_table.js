// A call tree as a table whose rows fold.
import { el, styled, suffixed } from "../dom.js";
import { brief, overloads } from "../format.js";
import { cell, moreLabel, stepByKey, titleCell } from "./table.js";

/** @import { TreeNode } from "../tree.js" */
/** @import { Sorting } from "./table.js" */
/** @import { Kind, Value, Weights } from "../types.js" */
/**
 * @typedef {object} TreeColumn
 * @property {string} title
 * @property {Kind} kind
 * @property {(total: Weights, node?: TreeNode) => Value | undefined} value also for a row of sums
 * @property {string} [order] its name in one
 * @property {Sorting} [sorting] in place of the table's
 */
/**
 * @typedef {object} Setup
 * @property {string} title
 * @property {TreeNode} root
 * @property {TreeColumn[]} columns
 * @property {Sorting} sorting
 * @property {TreeNode} selected
 * @property {(node: TreeNode) => unknown} select
 * @property {(node: TreeNode) => unknown} activate
 * @property {(node: TreeNode) => unknown} toggle
 * @property {(node: TreeNode) => (() => unknown) | false} showMore of its children, if it can
 */

export class TreeTable {
  /** @param {Setup} setup */
  constructor(setup) {
    this.setup = setup;
    this.selected = setup.selected;
    /** @type {Map<TreeNode, HTMLElement>} */
    this.rows = new Map();
    this.body = el("tbody");
    const { title, columns, sorting } = setup;
    const titles = [
      titleCell({ title, kind: "text" }, "name", sorting),
      ...columns.map((column) => titleCell(column, column.order, column.sorting ?? sorting)),
    ];
    titles[0].classList.add("name");
    this.element = el(
      "table",
      { id: "tree", role: "treegrid", ariaLabel: title, className: "tree", tabIndex: 0 },
      el("thead", {}, el("tr", {}, ...titles)),
      this.body,
    );
    this.element.onkeydown = (event) => event.target === this.element && this.press(event);
    this.addChildren(setup.root);
  }

  /** @param {TreeNode} node */
  addChildren(node) {
    const suffixOf = overloads(node.children.map(({ name }) => name));
    for (const child of node.children) {
      this.rows.set(child, this.body.appendChild(this.row(child, suffixOf(child.name))));
      if (child.children.length) this.addChildren(child);
    }
    if (!node.more) return;
    const label = moreLabel(node.more.count, this.setup.showMore(node));
    this.body.append(
      el(
        "tr",
        { className: "more", ariaLevel: `${node.depth + 1}` },
        styled(el("td", "text name", el("span", "twisty"), label), { "--depth": node.depth }),
        ...this.cells(node.more.total),
      ),
    );
  }

  /**
   * @param {Weights} total
   * @param {TreeNode} [node]
   */
  cells(total, node) {
    return this.setup.columns.map(({ value, kind }) => {
      const own = value(total, node);
      return own === undefined ? el("td") : cell(own, kind);
    });
  }

  /**
   * @param {TreeNode} node
   * @param {string} suffix
   */
  row(node, suffix) {
    const { name, function: full, origin, matches } = node.name;
    const twisty = el("span", "twisty");
    twisty.onclick = (event) => (event.stopPropagation(), this.setup.toggle(node));
    twisty.ondblclick = (event) => event.stopPropagation();
    const label = el(
      "td",
      { className: "text name", title: full ?? name },
      twisty,
      origin && el("span", `dot ${origin}`),
      suffixed(el(matches ? "mark" : "span", "label", brief(name)), suffix),
      node.guessed && el("span", { className: "tag", title: "Unwound without tables" }, "guessed"),
    );
    return el(
      "tr",
      {
        ariaLevel: `${node.depth}`,
        ariaExpanded: node.children.length ? "true" : node.more ? "false" : null,
        ariaSelected: `${node === this.selected}`,
        onclick: () => this.select(node),
        ondblclick: () => this.setup.activate(node),
      },
      styled(label, { "--depth": node.depth - 1 }),
      ...this.cells(node.total, node),
    );
  }

  /** @param {TreeNode} node */
  select(node) {
    this.rows.get(this.selected)?.setAttribute("aria-selected", "false");
    this.rows.get(node)?.setAttribute("aria-selected", "true");
    const next = this.rows.get(node)?.nextElementSibling;
    if (next?.matches(".more")) next.scrollIntoView({ block: "nearest" });
    this.rows.get(node)?.scrollIntoView({ block: "nearest" });
    this.setup.select((this.selected = node));
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const [all, node] = [[...this.rows.keys()], this.selected];
    const isOpen = node.children.length > 0;
    const index = stepByKey(event, all.indexOf(node), all.length);
    if (event.key === "ArrowLeft" || event.key === "ArrowRight") event.preventDefault();
    const showMore = this.setup.root.more && this.setup.showMore(this.setup.root);
    if (event.key === "ArrowDown" && node === all.at(-1) && showMore) showMore();
    else if (index !== undefined) this.select(all[index]);
    else if (event.key === "Enter") this.setup.activate(node);
    else if (event.key === "ArrowRight" && isOpen) this.select(node.children[0]);
    else if (event.key === (isOpen ? "ArrowLeft" : "ArrowRight")) this.setup.toggle(node);
    else if (event.key === "ArrowLeft" && node.parent?.parent) this.select(node.parent);
    return true;
  }
}
