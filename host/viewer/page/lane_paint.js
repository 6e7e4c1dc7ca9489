// Paints one lane of the timeline on its canvas.

/** @import { Lane, Lanes } from "./types.js" */

const FIRST_LETTER = "#".charCodeAt(0);
const LEVELS = 48;
// As in timeline.css.
const LANE_HEIGHT = 18;
const SIZE_HEIGHT = 30;
const TASK_HEIGHT = 4;

/** @type {Record<string, [string, string]>} the class and the legend's word for each state */
const STATES = {
  "CPU Time": ["running", "Running"],
  "Preempted Time": ["preempted", "Preempted"],
  "Wait Time": ["waiting", "Waiting"],
  "GPU Time": ["task", "Computing"],
  "Transfer Time": ["preempted", "Transferring"],
  "GPU Wait Time": ["waiting", "Waiting for the device"],
};

/** @param {string} metric */
export const stateOf = (metric) => STATES[metric] ?? ["other", metric];

/**
 * @param {string} levels
 * @param {number} bin
 */
export const levelAt = (levels, bin) => (levels.charCodeAt(bin) - FIRST_LETTER) / LEVELS;

/**
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
function prepare(canvas, width, height) {
  Object.assign(canvas, { width, height: Math.round(height * devicePixelRatio) });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const style = getComputedStyle(document.documentElement);
  /** @param {string} name */
  const use = (name) => (context.fillStyle = style.getPropertyValue(`--${name}`));
  return { context, use };
}

/**
 * The states are stacked, and tasks lie along the top.
 * @param {HTMLCanvasElement} canvas
 * @param {Pick<Lane, "levels" | "tasks">} lane
 * @param {Lanes} lanes
 */
export function paintLane(canvas, { levels, tasks }, { metrics, begin_s, end_s }) {
  const count = levels[0].length;
  const { context, use } = prepare(canvas, count, LANE_HEIGHT);
  const taskHeight = tasks.length ? TASK_HEIGHT * devicePixelRatio : 0;
  const room = canvas.height - taskHeight;
  const used = new Float32Array(count);
  metrics.forEach((metric, index) => {
    use(stateOf(metric)[0]);
    for (let bin = 0; bin < count; bin++) {
      const level = levelAt(levels[index], bin);
      if (!level) continue;
      const height = Math.min(Math.max(Math.round(level * room), 1), room - used[bin]);
      context.fillRect(bin, canvas.height - (used[bin] += height), 1, height);
    }
  });
  use("task");
  const scale = count / (end_s - begin_s);
  for (const [begin, end] of tasks)
    context.fillRect(
      (begin - begin_s) * scale,
      0,
      Math.max((end - begin) * scale - 1, 1),
      taskHeight - 1,
    );
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {number[]} bytes
 */
export function paintSize(canvas, bytes) {
  const { context, use } = prepare(canvas, bytes.length, SIZE_HEIGHT);
  const most = Math.max(...bytes, 1);
  use("other");
  bytes.forEach((size, bin) =>
    context.fillRect(bin, canvas.height, 1, (-size / most) * canvas.height),
  );
}
