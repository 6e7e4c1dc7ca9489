// The call stacks of what is selected, heaviest first, one at a time.
import { ask } from "../api.js";
import { button, el, empty, fill, refill } from "../dom.js";
import { brief, format, percent, sentence } from "../format.js";
import { link, ofFunction } from "../state.js";

/** @import { Changes } from "../state.js" */
/** @import { Frame, Kind, Stack } from "../types.js" */

/** @param {Frame} frame */
export function frameItem(frame) {
  const { name, origin, guessed, module, line, lines = 0 } = frame;
  const href = link({ view: "source", ...ofFunction(frame), line });
  const place = line && (lines > 1 ? `${line}, the heaviest of ${lines} lines` : line);
  return el(
    "li",
    { title: [frame.function ?? name, module, place].filter(Boolean).join("\n") },
    el("span", `dot ${origin}`),
    frame.function && origin !== "none" ? el("a", { href }, brief(name)) : el("span", {}, name),
    guessed && el("span", "tag", "guessed"),
    el("small", {}, line ? line.replace(/:\d+$/, "") : module),
    line && el("small", "line", `${line.slice(line.lastIndexOf(":"))}${lines > 1 ? "…" : ""}`),
  );
}

/** The stack that was turned to, which stays when the same row is drawn again. */
let turned = { subject: "", index: 0 };

export class StackPane {
  /** @param {Kind} kind */
  constructor(kind) {
    this.kind = kind;
    /** @type {Changes | null} */
    this.wanted = null;
    /** @type {Promise<unknown>} */
    this.loading = Promise.resolve();
    this.element = el("aside", { className: "stacks", ariaLabel: "Call stack" });
  }

  /**
   * Asks for one at a time, so that a key that is held down does not pile up requests.
   * @param {Changes | null} parameters of the stack route, or none for no selection
   * @param {number} [index]
   */
  show(parameters, index) {
    const subject = JSON.stringify(parameters);
    turned = { subject, index: index ?? (subject === turned.subject ? turned.index : 0) };
    const wanted = (this.wanted = parameters && { ...parameters, index: `${turned.index}` });
    this.element.ariaBusy = "true";
    return (this.loading = this.loading.then(async () => {
      if (wanted !== this.wanted) return;
      try {
        const stack = wanted && (await ask("stack", wanted));
        if (wanted === this.wanted) this.draw(stack, parameters);
      } catch (error) {
        fill(this.element, el("p", "error", sentence(error)));
      }
      this.element.ariaBusy = `${wanted !== this.wanted}`;
    }));
  }

  /**
   * @param {Stack | null} stack
   * @param {Changes | null} parameters
   */
  draw(stack, parameters) {
    const title = el("h2", {}, "Call stack");
    if (!stack?.count) {
      const hint = stack ? "This has no stacks in the chosen metric." : "Select a function.";
      return fill(this.element, title, empty(hint));
    }
    const { count, index, frames, weight, total } = stack;
    /** @type {(text: string, label: string, step: number) => HTMLElement} */
    const turner = (text, label, step) =>
      button(text, () => this.show(parameters, (index + step + count) % count), {
        id: label,
        ariaLabel: label,
      });
    refill(
      this.element,
      title,
      el(
        "p",
        "tools",
        count > 1 && turner("‹", "Previous stack", -1),
        count > 1 && `${index + 1} of ${count}`,
        count > 1 && turner("›", "Next stack", 1),
        el("b", {}, format(weight, this.kind)),
        count > 1 && `(${format(percent(weight, total), "percent")})`,
      ),
      el(
        "ol",
        { className: "scroll", id: `scroll-stack-${frames[0].key}-${index}` },
        ...frames.map(frameItem),
      ),
    );
  }
}
