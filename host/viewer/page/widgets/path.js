// One cycle: a lane for each CPU with the wake-ups between them, and its critical path step by step.
import { el, empty, fill, styled } from "../dom.js";
import { brief, interval } from "../format.js";
import { get, note } from "../state.js";
import { timeAxis } from "./cycle_charts.js";
import { frameItem } from "./stack_pane.js";
import { stepByKey } from "./table.js";

/** @import { Path, Step } from "../types.js" */

/** @type {(path: Path, time: number) => number} */
const percentAt = ({ begin_s, end_s }, time) =>
  Math.max(0, Math.min(100, (100 * (time - begin_s)) / (end_s - begin_s)));

/**
 * @param {Path} path
 * @param {string} className
 * @param {number[]} times
 * @param {string} text
 */
function box(path, className, [begin, end], text) {
  const [left, right] = [percentAt(path, begin), percentAt(path, end)];
  const title = `${text}: ${interval(end - begin)}`;
  return styled(el("i", { className, title }, right - left > 4 && text), {
    left: `${left}%`,
    width: `${right - left}%`,
  });
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {...Element} children
 */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** @param {Path} path */
function arrows(path) {
  /** @type {(cpu: number, within: number) => string} */
  const level = (cpu, within) => `${(100 * (cpu + within)) / path.cpu_count}%`;
  const head = svg(
    "marker",
    { id: "head", markerWidth: "6", markerHeight: "6", refX: "5", refY: "3", orient: "auto" },
    svg("path", { d: "M0 0L6 3L0 6z" }),
  );
  const lines = path.arrows.map(([woken, from, ran, to]) =>
    svg("line", {
      x1: `${percentAt(path, woken)}%`,
      y1: level(from, from === to ? 0 : 0.5),
      x2: `${percentAt(path, ran)}%`,
      y2: level(to, 0.5),
      "marker-end": "url(#head)",
    }),
  );
  return svg("svg", { class: "arrows", "aria-label": "Wake-ups" }, head, ...lines);
}

/** @param {Step} step */
const caption = (step) =>
  [step.thread, step.state, brief(step.function)].filter(Boolean).join(", ");

/**
 * @param {Path} path
 * @param {HTMLElement[]} boxes of the steps
 */
function lanes(path, boxes) {
  const cpus = Array.from({ length: path.cpu_count }, () => el("div", "track"));
  for (const [cpu, begin, end, name, isInterrupt] of path.runs)
    cpus[cpu]?.append(box(path, isInterrupt ? "interrupt" : "run", [begin, end], name));
  for (const step of path.steps)
    cpus[step.cpu]?.append(box(path, "critical", [step.begin_s, step.end_s], ""));
  return el(
    "div",
    "cpu-lanes",
    el(
      "div",
      "names",
      el("b", {}, "Critical path"),
      ...cpus.map((_, cpu) => el("span", {}, `CPU ${cpu}`)),
    ),
    el(
      "div",
      {},
      el("div", "track steps", ...boxes),
      el("div", "cpus", ...cpus, arrows(path)),
      timeAxis(path.begin_s, path.end_s),
    ),
  );
}

/**
 * @param {Path} path whose steps come longest first
 * @param {string} cycle
 */
export function pathCard(path, cycle) {
  const steps = path.steps.toSorted((a, b) => a.begin_s - b.begin_s);
  const boxes = steps.map((step) =>
    box(path, step.state, [step.begin_s, step.end_s], caption(step)),
  );
  const rows = steps.map((step) =>
    el(
      "tr",
      {},
      el("td", "number", `${step.begin_s.toFixed(6)}s`),
      el("td", "number", interval(step.end_s - step.begin_s)),
      ...[step.thread, step.state, brief(step.function), step.object].map((text) =>
        el("td", "text", text),
      ),
    ),
  );
  const titles = ["Start", "Duration", "Thread", "State", "Function", "Sync Object"];
  const more = `${path.more.count} briefer steps take ${interval(path.more.time_s)} together.`;
  const list = el(
    "div",
    { className: "scroll", id: "scroll-steps", tabIndex: 0 },
    el(
      "table",
      { ariaLabel: "Steps" },
      el(
        "thead",
        {},
        el(
          "tr",
          {},
          ...titles.map((title, index) => el("th", index < 2 ? "number" : "text", title)),
        ),
      ),
      el("tbody", {}, ...rows),
    ),
    path.more.count > 0 && el("p", "note", more),
  );
  const pane = el("aside", { className: "stacks", ariaLabel: "Call stack" });
  let chosen = get("step") ? Number(get("step")) : steps.indexOf(path.steps[0]);
  /** @param {number} index */
  const show = (index) => {
    for (const all of [rows, boxes])
      all.forEach((one, at) => one.classList.toggle("chosen", at === index));
    const frames = path.stacks[steps[(chosen = index)]?.stack] ?? [];
    const stack = el("ol", "scroll", ...frames.map(frameItem));
    fill(
      pane,
      el("h2", {}, "Call stack"),
      frames.length ? stack : empty("This step has no stack."),
    );
    requestAnimationFrame(
      () => rows[index] && list.scrollTo(0, rows[index].offsetTop - list.clientHeight / 2),
    );
  };
  /** @param {number | undefined} index */
  const choose = (index) => index !== undefined && (note({ step: `${index}` }), show(index));
  for (const all of [rows, boxes]) all.forEach((one, index) => (one.onclick = () => choose(index)));
  list.onkeydown = (event) => void choose(stepByKey(event, chosen, steps.length));
  show(chosen);
  return el(
    "section",
    "card wide path",
    el("h2", {}, `Cycle ${cycle}`),
    path.story && el("p", "story", path.story),
    lanes(path, boxes),
    el("div", "split", list, pane),
  );
}
