// The timeline under the views: a lane for each thread, on which dragging chooses a time range.
import { ask } from "./api.js";
import { button, el, fill, part, refill, styled } from "./dom.js";
import { format, ticks } from "./format.js";
import { levelAt, paintLane, paintSize, stateOf } from "./lane_paint.js";
import { filtersOn, filtersWith, get, getRange, go, selection } from "./state.js";

/** @import { Lane, Lanes, Scene } from "./types.js" */

const BINS = "1000";
const FIRST_LANES = 14;
const MIN_DRAG_PIXELS = 3;

/** @type {Map<Element, () => void>} */
const fillers = new Map();

// Only the lanes in sight are filled, since there can be hundreds.
const observer = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries)
    if (isIntersecting) {
      observer.unobserve(target);
      fillers.get(target)?.();
    }
});

addEventListener("resize", () => {
  for (const lane of fillers.keys()) observer.observe(lane);
});

/** @type {{lanes: Lanes, rows: HTMLElement, threads: Map<HTMLElement, Lane>} | null} */
let built = null;
let [turn, dragging] = [0, false];
const readout = el("span", "readout");
const chosenRange = el("div", "range");

export const isDragging = () => dragging;

/**
 * @param {HTMLElement} element
 * @param {Lanes} lanes
 * @param {number[]} times its beginning and end
 */
function place(element, { begin_s, end_s }, times) {
  const [left, right] = times.map((time) =>
    Math.max(0, Math.min(100, (100 * (time - begin_s)) / (end_s - begin_s))),
  );
  return styled(element, { left: `${left}%`, width: `${right - left}%` });
}

/**
 * @param {Element} track
 * @param {MouseEvent} event
 */
function fractionAt(track, event) {
  const { left, width } = track.getBoundingClientRect();
  return Math.max(0, Math.min(1, (event.clientX - left) / width));
}

/**
 * @param {Lanes} lanes
 * @param {number} fraction
 */
const timeAt = ({ begin_s, end_s }, fraction) => begin_s + fraction * (end_s - begin_s);

/**
 * @param {HTMLElement} label
 * @param {Lanes} lanes
 * @param {(canvas: HTMLCanvasElement) => void} paint
 * @param {(fraction: number) => string} describe
 */
function row(label, lanes, paint, describe) {
  const lane = el("div", "lane");
  fillers.set(lane, () => {
    const canvas = el("canvas");
    canvas.onpointermove = (event) => {
      const fraction = Math.min(fractionAt(canvas, event), 0.999999);
      readout.textContent = `${format(timeAt(lanes, fraction), "seconds")}  ${describe(fraction)}`;
    };
    paint(canvas);
    fill(lane, label, canvas);
  });
  observer.observe(lane);
  return lane;
}

/**
 * @param {Lane} lane
 * @param {Lanes} lanes
 */
function threadRow(lane, lanes) {
  const label = el(
    "button",
    {
      id: `lane-${lane.thread}`,
      title: `${lane.thread} of ${lane.process}\nClick to filter; with Ctrl, to add`,
    },
    lane.thread,
  );
  label.onclick = (event) => {
    const chosen = filtersOn("thread");
    const others =
      event.ctrlKey || event.metaKey ? chosen.filter((name) => name !== lane.thread) : [];
    go(filtersWith("thread", ...others, ...(chosen.includes(lane.thread) ? [] : [lane.thread])));
  };
  return row(
    label,
    lanes,
    (canvas) => paintLane(canvas, lane, lanes),
    (fraction) => {
      const time = timeAt(lanes, fraction);
      const states = lanes.metrics.flatMap((metric, index) => {
        const level = levelAt(lane.levels[index], Math.floor(fraction * lane.levels[index].length));
        return level && stateOf(metric)[0] !== "other"
          ? [`${stateOf(metric)[1].toLowerCase()} about ${Math.round(level * 20) * 5}%`]
          : [];
      });
      const tasks = lane.tasks
        .filter(([begin, end]) => begin <= time && time < end)
        .map((task) => `in ${task[2]}`);
      return [lane.thread, ...states, ...tasks].join(", ");
    },
  );
}

/**
 * The threads that have no lane of their own, as their mean.
 * @param {NonNullable<Lanes["more"]>} more
 * @param {Lanes} lanes
 * @param {Scene} scene
 */
function moreRow({ levels, totals }, lanes, { overview }) {
  const sums = lanes.metrics.map((title, index) => {
    const kind = overview.metrics.find((metric) => metric.title === title)?.kind ?? "count";
    return `${title} ${format(totals[index], kind)}`;
  });
  const shown = Math.max(lanes.metrics.indexOf(overview.metrics[overview.lead].title), 0);
  const label = button(
    `${lanes.omitted} more: ${sums[shown]}`,
    () => go({ lanes: `${3 * lanes.lanes.length}` }),
    { id: "more-lanes", title: `${sums.join("\n")}\nClick to show more` },
  );
  return row(
    label,
    lanes,
    (canvas) => paintLane(canvas, { levels, tasks: [] }, lanes),
    () => `the mean of ${lanes.omitted} more threads`,
  );
}

/**
 * @param {HTMLElement} rows
 * @param {HTMLElement} overlay which lies over the canvases
 * @param {Lanes} lanes
 */
function allowDragging(rows, overlay, lanes) {
  rows.onpointerdown = (down) => {
    if (down.button || down.clientX < overlay.getBoundingClientRect().left) return;
    /** @param {PointerEvent} event */
    const range = (event) =>
      [down, event].map((at) => timeAt(lanes, fractionAt(overlay, at))).sort((a, b) => a - b);
    dragging = true;
    rows.setPointerCapture(down.pointerId);
    rows.onpointermove = (event) => {
      place(chosenRange, lanes, range(event)).hidden = false;
      readout.textContent = range(event)
        .map((time) => format(time, "seconds"))
        .join(" to ");
    };
    rows.onpointerup = rows.onpointercancel = (event) => {
      dragging = false;
      rows.onpointermove = rows.onpointerup = rows.onpointercancel = null;
      const [begin, end] = range(event).map((time) => Number(time.toFixed(6)));
      chosenRange.hidden =
        Math.abs(event.clientX - down.clientX) < MIN_DRAG_PIXELS || begin === end;
      go({ time: chosenRange.hidden ? null : `${begin}:${end}` });
    };
  };
}

/**
 * @param {Lanes} lanes
 * @param {Scene} scene
 */
function build(lanes, scene) {
  observer.disconnect();
  fillers.clear();
  const labels = ticks(lanes.begin_s, lanes.end_s, 12).map(({ time, label }) =>
    place(el("span", {}, label), lanes, [time, time]),
  );
  const rows = el(
    "div",
    "lanes",
    el("div", "lane ruler", el("span"), el("div", "axis", ...labels)),
  );
  for (const { title, kind, values } of lanes.gauges) {
    const label = el(
      "span",
      {},
      title,
      el("small", {}, ` up to ${format(Math.max(...values), kind)}`),
    );
    const describe = (/** @type {number} */ fraction) =>
      `${title} ${format(values[Math.floor(fraction * values.length)], kind)}`;
    rows
      .appendChild(row(label, lanes, (canvas) => paintSize(canvas, values), describe))
      .classList.add("size");
  }
  const threads = new Map();
  for (const [target, all] of Map.groupBy(lanes.lanes, (lane) => lane.target))
    for (const [process, own] of Map.groupBy(all, (lane) => lane.process)) {
      // A process's only thread stands for it, unless it begins a target.
      if (own[0] === all[0] || own.length > 1)
        rows.append(
          el("div", "group", own[0] === all[0] && el("b", {}, target), own.length > 1 && process),
        );
      const depth = own.length > 1 ? 2 : 1;
      for (const lane of own)
        threads.set(rows.appendChild(styled(threadRow(lane, lanes), { "--depth": depth })), lane);
    }
  if (lanes.more) rows.append(moreRow(lanes.more, lanes, scene));
  const marks = lanes.marks.filter(([time]) => time >= lanes.begin_s && time <= lanes.end_s);
  const overlay = el(
    "div",
    "overlay",
    ...lanes.pauses.map((pause) => place(el("div", "pause"), lanes, pause)),
    ...marks.map(([time, name]) =>
      place(
        el("div", { className: "mark", title: `${name} at ${format(time, "seconds")}` }),
        lanes,
        [time, time],
      ),
    ),
    chosenRange,
  );
  rows.append(overlay);
  allowDragging(rows, overlay, lanes);
  return { lanes, rows, threads };
}

// The same range, for the keyboard. These are never replaced, so typing is not disturbed.
/** @type {HTMLInputElement[]} */
const rangeInputs = ["From", "To"].map((label) =>
  el("input", {
    type: "number",
    min: "0",
    step: "any",
    ariaLabel: `${label} (seconds)`,
    placeholder: label,
    onchange() {
      const values = rangeInputs.map(({ value }) => value);
      // Moving a range changes one end before the other.
      const isBackwards = values.every(Boolean) && Number(values[0]) >= Number(values[1]);
      rangeInputs[1].setCustomValidity(isBackwards ? "To must lie after From." : "");
      if (!isBackwards) go({ time: values.some(Boolean) ? values.join(":") : null });
    },
  }),
);

/** @param {Scene | null} scene */
export async function drawTimeline(scene) {
  const [section, own] = [part("timeline"), ++turn];
  section.hidden = !scene;
  if (!scene) return;
  // The other threads stay, so that they can be chosen.
  const lanes = await ask("lanes", {
    ...selection(),
    ...filtersWith("thread"),
    "time-filter": get("span"),
    bins: BINS,
    limit: get("lanes"),
  });
  if (own !== turn) return;
  if (!section.firstChild)
    fill(section, el("div", "tools", el("span"), ...rangeInputs, el("span")), el("div"));
  const isNew = built?.lanes !== lanes;
  if (isNew || !built) {
    built = build(lanes, scene);
    refill(
      section.children[1],
      el("div", { className: "scroll", id: "scroll-timeline" }, built.rows),
    );
  }
  // At once for those at the top, so that a live timeline does not flicker.
  if (isNew)
    for (const lane of [...fillers.keys()].slice(0, FIRST_LANES))
      (observer.unobserve(lane), fillers.get(lane)?.());
  const [range, chosen] = [getRange("time", lanes.end_s), filtersOn("thread")];
  chosenRange.hidden = !range;
  if (range) place(chosenRange, lanes, range);
  for (const [element, { thread }] of built.threads) {
    const spellings = /^(.*) \(TID: (\d+)\)$/s.exec(thread) ?? [thread];
    const isChosen = !chosen.length || spellings.some((one) => chosen.includes(one));
    element.classList.toggle("dim", !isChosen);
  }
  const keys = [
    ...lanes.metrics.map(stateOf),
    ...(lanes.lanes.some(({ tasks }) => tasks.length) ? [["task", "Task or region"]] : []),
  ];
  const isTall = section.classList.toggle("tall", !!get("tall"));
  const isFolded = section.children[1].toggleAttribute("hidden", !!get("folded"));
  const [before, , , after] = section.children[0].children;
  rangeInputs.forEach((input, index) => {
    if (rangeInputs.some((one) => one === document.activeElement)) return;
    input.value = get("time").split(":")[index] ?? "";
    input.setCustomValidity("");
  });
  refill(
    before,
    button(isFolded ? "▸ Timeline" : "▾ Timeline", () => go({ folded: isFolded ? null : "1" }), {
      id: "fold",
      className: "plain",
      ariaExpanded: `${!isFolded}`,
    }),
    !isFolded &&
      button(isTall ? "Shorter" : "Taller", () => go({ tall: isTall ? null : "1" }), {
        id: "height",
      }),
  );
  refill(
    after,
    range
      ? get("span") !== get("time") && button("Zoom in", () => go({ span: get("time") }))
      : el("span", "faint", "Drag over the lanes to choose a time"),
    get("span") && button("Zoom out", () => go({ span: null })),
    lanes.omitted_marks > 0 && el("span", "faint", `${lanes.omitted_marks} more marks: zoom in`),
    readout,
    el(
      "span",
      "legend",
      ...keys.map(([name, text]) => el("span", {}, el("i", `dot ${name}`), text)),
    ),
  );
}
