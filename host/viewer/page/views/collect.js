// The form for a new analysis. What it starts is the command line that it shows.
import { ask, forget, reasonOf, run } from "../api.js";
import { button, el, fill, menu } from "../dom.js";
import { sentence } from "../format.js";
import { encode, redraw } from "../state.js";
import { checkTyping, commandLine, FIELDS, inFormWords, keep, typed } from "./collect_line.js";

/**
 * Opens the result as soon as sampling has begun.
 * @param {string} line
 * @param {HTMLElement} log
 */
async function start(line, log) {
  checkTyping();
  let isOpen = false;
  const state = await run("collect", { line }, async ({ messages, running }, r) => {
    log.textContent = messages.join("\n") || (running ? "Starting…" : "");
    log.scrollTop = log.scrollHeight;
    forget();
    const overview = await ask("overview", { r }).catch(() => null);
    return (isOpen = !!overview && (overview.running ? overview.end_s > 0 : !running));
  });
  if (!isOpen && state.messages.length === 1) fill(log);
  if (!isOpen) throw new Error(reasonOf(state));
  if (log.isConnected) location.hash = encode({ r: state.result, run: state.id });
}

export async function drawCollect() {
  const { analyses } = await ask("analyses");
  const analysis = analyses.find(({ name }) => name === typed("analysis")) ?? analyses[0];
  const line = el(
    "output",
    { className: "command", ariaLabel: "Command line" },
    commandLine(analysis),
  );
  const [log, failure] = [el("pre", { role: "log" }), el("div", { role: "alert" })];
  /** @param {import("./collect_line.js").Field} field */
  const row = ({ key, label, example = "", hint }) => {
    const input = el("input", {
      id: `new-${key}`,
      value: typed(key),
      placeholder: example,
      spellcheck: false,
    });
    input.oninput = () => {
      keep(key, input.value);
      line.value = commandLine(analysis);
    };
    return el("div", "field", el("label", {}, label, input), el("small", {}, hint));
  };
  const submit = el("button", "primary", "Start");
  const copy = button("Copy", () => navigator.clipboard.writeText(line.value));
  const form = el(
    "form",
    "card",
    el("h2", {}, "New analysis"),
    el(
      "div",
      "field",
      menu(
        "Analysis",
        analyses.map(({ name }) => [name, name]),
        analysis.name,
        (name) => (keep("analysis", name), redraw()),
      ),
      el("small", {}, `${analysis.description}.`),
    ),
    ...FIELDS.map(row),
    el(
      "details",
      { open: analysis.knobs.some(({ name }) => typed(name)) },
      el("summary", {}, "Knobs"),
      ...analysis.knobs.map(({ name, values, fallback, help }) =>
        row({ key: name, label: name, example: fallback, hint: `${help} (${values})` }),
      ),
    ),
    el("footer", {}, failure, log, el("div", "tools", line, submit, copy)),
  );
  form.onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    fill(failure);
    fill(log);
    await start(line.value, log).catch((error) =>
      fill(failure, el("p", "error", sentence(inFormWords(error.message)))),
    );
    submit.disabled = false;
  };
  return el("div", { className: "scroll", id: "scroll-new" }, form);
}
