// Runs sonde and a browser as a user would: Chromium, or the one that SONDE_BROWSER names.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { chromium, firefox } from "playwright-core";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const WORKLOADS = join(ROOT, "tests", "workloads");
const SONDE = resolve(process.env.SONDE_BUILD ?? join(ROOT, "build"), "sonde");

/** Firefox is made to prefer dark colours here, and Chromium for each page. */
export function launchBrowser({ colorScheme } = {}) {
  const name = process.env.SONDE_BROWSER ?? "chromium";
  const executablePath = execFileSync("which", [name], { encoding: "utf8" }).trim();
  // This channel drives an unpatched Firefox, through WebDriver BiDi.
  return name === "chromium"
    ? chromium.launch({ executablePath })
    : firefox.launch({
        executablePath,
        channel: "moz-firefox",
        firefoxUserPrefs: { "ui.systemUsesDarkTheme": Number(colorScheme === "dark") },
      });
}

/** The options that reach this machine over SSH, with `prefix` before the target. */
export function sshOptions(prefix = "") {
  const words = JSON.parse(process.env.SONDE_SSH);
  return [...words.slice(0, -1), prefix + words.at(-1)];
}

export const unquote = (cell) =>
  cell
    .trim()
    .replace(/^"(.*)"$/, "$1")
    .replaceAll('""', '"');

/** A scratch folder, with a cache of its own. */
export class Folder {
  constructor() {
    this.path = mkdtempSync(join(tmpdir(), "sonde-viewer-"));
    const env = { ...process.env, XDG_CACHE_HOME: join(this.path, ".cache") };
    this.options = { cwd: this.path, env, maxBuffer: 2 ** 30 };
    this.started = [];
  }

  run(program, ...args) {
    return execFileSync(program, args, { ...this.options, encoding: "utf8", stdio: "pipe" });
  }

  write(name, bytes) {
    writeFileSync(join(this.path, name), bytes, { mode: 0o755 });
  }

  sonde(...args) {
    return this.run(SONDE, ...args);
  }

  compile(source, name, ...flags) {
    this.run("gcc", "-O2", "-g", "-pthread", ...flags, "-o", name, join(WORKLOADS, source));
    return `./${name}`;
  }

  /** A CSV report, as objects. A tree's depth is dropped. */
  rows(...args) {
    const text = this.sonde("report", ...args, "-format", "csv", "-csv-delimiter", "tab");
    const [titles, ...rows] = text
      .replace(/\n$/, "")
      .split("\n")
      .map((line) => line.split("\t").map(unquote));
    return rows.map((row) => Object.fromEntries(titles.map((title, index) => [title, row[index]])));
  }

  start(...args) {
    const child = spawn(SONDE, args, { ...this.options, stdio: ["ignore", "pipe", "ignore"] });
    this.started.push({ child, ended: once(child, "exit") });
    return this.started.at(-1);
  }

  async view(...args) {
    const server = this.start("view", "-no-browser", ...args);
    const [line] = await once(server.child.stdout, "data");
    return { ...server, url: `${line}`.trim() };
  }

  /** Returns the exit status of all that it started. */
  async close() {
    for (const { child } of this.started) child.kill();
    const ends = await Promise.all(this.started.map(({ ended }) => ended));
    rmSync(this.path, { recursive: true });
    return ends.map(([status]) => status);
  }
}

/** Does something that changes the URL, and waits for the page to follow. */
export async function settle(page, action) {
  await page.evaluate(() => (document.querySelector("main").ariaBusy = "true"));
  await action();
  await page.waitForSelector("main[aria-busy=false]");
}

/** Script errors, refusals by the content policy, dialogs and foreign requests go into `faults`. */
export async function newPage(browser, faults, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1400, height: 900 }, ...options });
  page.setDefaultTimeout(20000);
  page.on("pageerror", (error) => faults.push(error.stack));
  // Chromium may still be asking for the icon when `visit` has left the page for about:blank.
  const harmless = /Failed to load|icon\.svg' from origin 'null'/;
  page.on("console", (message) => harmless.test(message.text()) || faults.push(message.text()));
  page.on("dialog", (dialog) => faults.push(dialog.message()));
  page.on(
    "request",
    (request) =>
      /^(file:|http:\/\/127\.0\.0\.1:)/.test(request.url()) || faults.push(request.url()),
  );
  return page;
}

export async function visit(page, url) {
  await page.goto("about:blank");
  await page.goto(url);
  await page.waitForSelector("main[aria-busy=false]");
}

/** What a table shows, as objects. Its rows of sums are among them. */
export function shown(locator) {
  return locator.evaluate((table) => {
    const [titles, ...rows] = [...table.rows].map((row) =>
      [...row.cells].map((cell) => cell.textContent),
    );
    return rows.map((row) => Object.fromEntries(titles.map((title, index) => [title, row[index]])));
  });
}

/** Between two fractions of the timeline's width. */
export async function drag(page, from, to) {
  const { x, y, width } = await page.locator(".lane canvas").first().boundingBox();
  await page.mouse.move(x + from * width, y + 5);
  await page.mouse.down();
  await page.mouse.move(x + to * width, y + 5, { steps: 3 });
  await page.mouse.up();
}

const UNITS = { KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30 };

/** A figure on the page is the number, rounded to the digits that it shows. */
export function assertShows(text, number, context = "") {
  const message = `${text} is not ${number} ${context}`;
  if (number === "" || number === null) return assert.equal(text, "unknown", message);
  const [, digits = "", unit] =
    /^[+-]?\d+(?:\.(\d+))? ?([A-Za-z%]*)/.exec(text) ?? assert.fail(message);
  const scale = UNITS[unit] ?? 1;
  // A CSV file has six decimals.
  const slack = Number(text === "0s" ? 0 : 0.5 * 10 ** -digits.length * scale) + 1e-6;
  assert.ok(Math.abs(parseFloat(text) * scale - Number(number)) <= slack, message);
}

/** What a user does on a page, and reads from it. */
export function actions(page) {
  return {
    click: (role, name) =>
      settle(page, () => page.getByRole(role, { name, exact: true }).first().click()),
    choose: (label, option) =>
      settle(page, () => page.getByLabel(label, { exact: true }).selectOption(option)),
    press: (key) => settle(page, () => page.keyboard.press(key)),
    search: (text) => settle(page, () => page.getByLabel("Search").fill(text)),
    table: (name) => shown(page.locator(`table[aria-label="${name}"]`)),
    tree: () => shown(page.locator("#tree")),
    parameter: (name) =>
      page.evaluate((name) => new URLSearchParams(location.hash.slice(1)).get(name), name),
    frames: () =>
      page
        .locator(".stacks[aria-busy=false]")
        .waitFor()
        .then(() => page.locator(".stacks li a").allTextContents()),
  };
}
