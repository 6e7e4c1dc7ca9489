// The views of large, real results: a compiler, a threaded server and an offload run.
import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, before, test } from "node:test";
import { brief } from "../../host/viewer/page/format.js";
import {
  actions,
  assertShows,
  Folder,
  launchBrowser,
  newPage,
  settle,
  sshOptions,
  visit,
  WORKLOADS,
} from "./harness.js";
import { assertLists, firstCell, Oracle, sum } from "./oracle.js";

const DRAWS = Number(process.env.SONDE_DRAWS ?? 3);
const REQUESTS = 600;
const VIEWS = ["summary", "bottom-up", "top-down", "flame", "calls", "source", "compare"];

const folder = new Folder();
const faults = [];
const browser = await launchBrowser();
const page = await newPage(browser, faults);
const { click, press, search, table, tree, frames } = actions(page);
const sleepers = {};
let url;

before(async () => {
  const collect = (analysis, name, ...command) =>
    folder.sonde("collect", analysis, "-r", name, "-no-summary", ...command);
  const compile = ["g++", "-O2", "-c", join(WORKLOADS, "regex.cpp")];
  collect("hotspots", "compiler", ...compile);
  for (const name of ["earlier", "server"])
    sleepers[name] = collect(
      "threading",
      name,
      "/usr/bin/python3",
      join(WORKLOADS, "server.py"),
      `${REQUESTS}`,
    ).trim();
  const device = [...sshOptions("host-launch:"), "-target-process", "device"];
  const phases = folder.compile("phases.c", "phases");
  folder.run("cp", "phases", "device");
  collect("hotspots", "offload", ...device, phases, "./device");
  ({ url } = await folder.view());
});

afterEach(() => assert.deepEqual(faults.splice(0), []));

after(async () => {
  await browser.close();
  assert.deepEqual(await folder.close(), [0]);
});

const open = (choices) => visit(page, `${url}#${new URLSearchParams(choices)}`);
const api = async (route, parameters) =>
  (await fetch(`${url}api/${route}?${new URLSearchParams(parameters)}`)).json();

function drawChoices(r, { metrics, dimensions, end_s }, seed) {
  const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
  const pick = (all) => all[Math.floor(random() * all.length)];
  const choices = [
    ["r", r],
    [
      "metric",
      pick(metrics.filter(({ title, unavailable }) => !unavailable && !/Spin/.test(title))).title,
    ],
    ["group", pick([...dimensions, { name: "function" }, { name: "function" }]).name],
  ];
  for (const { name, values } of dimensions.filter(({ values }) => values.length > 1))
    if (random() < 0.25)
      choices.push(["filter", `${name}${pick(["=", "=", "!="])}${pick(values.slice(0, 3))}`]);
  const begin = random() * 0.6 * end_s;
  if (random() < 0.6)
    choices.push([
      "time",
      `${begin.toFixed(4)}:${(begin + (0.05 + random() * 0.5) * end_s).toFixed(4)}`,
    ]);
  if (random() < 0.4) choices.push(["stacks", pick(["user-only", "user-plus-one"])]);
  if (random() < 0.3) choices.push(["inline", "off"]);
  return choices;
}

for (const [index, r] of ["compiler", "server", "offload"].entries())
  test(`every view of the ${r} equals the reports, whatever is chosen`, async () => {
    const overview = await api("overview", { r });
    let [compared, listings] = [0, 0];
    for (let seed = 1; compared < DRAWS || !listings; seed++) {
      assert.ok(seed < 20 * DRAWS, "too few choices select anything");
      const choices = drawChoices(r, overview, (1000 * index + seed) * 104729);
      const oracle = new Oracle(folder, page, choices);
      if (!sum(oracle.report("hotspots", "-limit", "1"), oracle.metric)) continue;
      compared++;
      await open([...choices, ["baseline", "earlier"]]);
      const checks = [
        "summary",
        "bottomUp",
        "topDown",
        "flame",
        "calls",
        "source",
        ...(r === "server" ? ["compare"] : []),
      ];
      for (const [key, check] of checks.entries()) {
        // No function stays chosen, so that each view opens on its own heaviest.
        if (key)
          await settle(page, () =>
            page.evaluate(
              (hash) => (location.hash = hash),
              `${new URLSearchParams([...choices, ["baseline", "earlier"], ["view", VIEWS[key]]])}`,
            ),
          );
        const wasListed = await oracle[check]("earlier").catch((error) => {
          throw new Error(`${check} of ${JSON.stringify(choices)}`, { cause: error });
        });
        if (wasListed) listings++;
      }
    }
  });

test("the lightest function is found, with its callers and stacks", async () => {
  const all = folder.rows("hotspots", "-r", "compiler");
  // A namesake that only calls others is in no row of that report.
  const { functions } = await api("calls", { r: "compiler", "functions-limit": 1e6 });
  const isAlone = (name) => functions.filter((other) => other.name.includes(name)).length === 1;
  const name = all.map(firstCell).findLast((name) => /^\w{12,}$/.test(name) && isAlone(name));
  const row = all.find((row) => row.Function === name);
  for (const view of ["bottom-up", "top-down"]) {
    await open({ r: "compiler", view });
    await search(name);
    assert.equal(await page.locator("[aria-selected=true] mark").count(), 1);
    assert.equal((await frames())[0], await page.textContent("[aria-selected=true] mark"));
  }
  await press("Escape");
  await press("4");
  await search(name);
  assert.ok(parseFloat(await page.textContent("output")) >= row["CPU Time"] - 0.0005);
  assert.ok(await page.locator(".box.match").count());
  await open({ r: "compiler", view: "calls", search: name });
  await click("link", name);
  assertShows(/self (\S*),/.exec(await page.textContent(".chosen"))[1], row["CPU Time"]);
  assert.ok((await table("Caller")).length);
});

test("a hot leaf has all its stacks, and its callers add up", async () => {
  const [hottest] = folder.rows("hotspots", "-r", "compiler");
  const filter = ["-filter", `function=${hottest["Function (Full)"]}`];
  const stacks = folder
    .rows("callstacks", "-r", "compiler", ...filter)
    .slice(1)
    .map((row) => Number(row["CPU Time"]))
    .filter(Boolean);
  await open({ r: "compiler", view: "bottom-up" });
  const weight = () => page.textContent(".stacks[aria-busy=false] b");
  assertShows(await weight(), stacks[0]);
  assert.match(await page.textContent(".stacks .tools"), new RegExp(`1 of ${stacks.length}\\D`));
  await page.getByLabel("Previous stack").click();
  assertShows(await weight(), stacks.at(-1));
  await page.focus("#tree");
  await press("ArrowRight");
  const callers = await page.locator("#tree [aria-level='2'] td:nth-child(2)").allTextContents();
  const seconds = callers.reduce((sum, text) => sum + parseFloat(text), 0);
  assert.ok(Math.abs(seconds - hottest["CPU Time"]) <= 0.0005 * callers.length, `${callers}`);
});

test("sorting and paging cover the whole result", async () => {
  const expected = folder.rows("hotspots", "-r", "compiler");
  await open({ r: "compiler", view: "bottom-up" });
  await click("button", `${expected.length - 60} more`);
  assert.equal((await tree()).length, 181);
  assertLists(await tree(), expected, ["CPU Time", "Share"]);
  for (let i = 0; i < 2; i++) await click("button", "Functions, then their callers");
  const [last] = folder.rows("hotspots", "-r", "compiler", "-sort-desc", "Function");
  assert.equal(firstCell((await tree())[0]), brief(last.Function));
  await press("5");
  await click("button", "Self");
  const rows = await table("Function");
  rows.slice(0, -1).forEach((row, index) => assertShows(row.Self, expected[index]["CPU Time"]));
  assert.ok(Math.abs(parseFloat(rows.at(-1).Self) - sum(expected.slice(60), "CPU Time")) < 0.002);
});

test("a recursion thousands deep can be searched and sorted", async () => {
  folder.write(
    "deep.c",
    `#include "burn.h"
    __attribute__((noinline)) void bottom(void) { BURN(0.05, 400001); }
    __attribute__((noinline)) int dive(int depth) { return depth ? dive(depth - 1) + 1 : (bottom(), 0); }
    int main(void) { return dive(3000) != 3000; }`,
  );
  folder.run("gcc", "-O1", `-I${WORKLOADS}`, "deep.c", "-o", "deep.out");
  folder.sonde("collect", "hotspots", "-r", "deep", "./deep.out");
  await open({ r: "deep", view: "top-down", search: "bottom" });
  await settle(page, () => page.locator("th button", { hasText: "Self" }).click());
  assert.ok((await page.getAttribute("[aria-selected=true]", "aria-level")) > 3000);
});

test("the timeline keeps the longest waiter, and sums the threads that it leaves out", async () => {
  const threads = folder.rows("hotspots", "-r", "server", "-group-by", "thread");
  assert.ok(threads.length > REQUESTS);
  const { lanes, more, metrics } = await api("lanes", { r: "server", bins: 100 });
  const drawn = new Set(lanes.map(({ thread }) => thread));
  assert.ok(drawn.has(`python3 (TID: ${sleepers.server})`));
  const rest = threads.filter((row) => !drawn.has(row.Thread));
  // These threads may not have waited at all. The report rounds each to a microsecond.
  metrics.forEach((metric, index) => {
    const [shown, reported] = [more.totals[index], sum(rest, metric)];
    assert.ok(Math.abs(shown - reported) <= rest.length * 1e-6, `${metric}: ${shown}, ${reported}`);
  });
  await open({ r: "server" });
  await page.locator(".lane").last().scrollIntoViewIfNeeded();
  assert.match(
    await page.textContent("#more-lanes"),
    new RegExp(`^${rest.length} more: Wait Time`),
  );
  await settle(page, () => page.click("#more-lanes"));
  assert.equal(await page.locator(".lane:not(.ruler)").count(), threads.length);
});

test("a comparison keeps to the chosen one of many namesakes", async () => {
  const thread = `python3 (TID: ${sleepers.server})`;
  const waited = (r) =>
    folder.rows("hotspots", "-r", r, "-group-by", "thread", "-filter", `thread=${sleepers[r]}`)[0];
  await open({ r: "server", view: "compare", filter: `thread=${thread}`, group: "thread" });
  const [row] = await table("Differences");
  assertShows(row["Wait Time"], waited("server")["Wait Time"]);
  assertShows(row.Baseline, waited("earlier")["Wait Time"]);
  assertShows(
    /was (\S*),/.exec(await page.textContent("main .readout"))[1],
    waited("earlier")["Wait Time"],
  );
  await click("button", "Swap");
  assertShows((await table("Differences"))[0].Baseline, waited("server")["Wait Time"]);
});

test("the summary as one file says what it is, and is small and well filled", async () => {
  const options = ["-r", "compiler", "-filter", "process=cc1plus", "-time-filter", "0.1:"];
  folder.sonde("report", "summary", ...options, "-format", "html", "-report-output", "one.html");
  assert.ok(statSync(join(folder.path, "one.html")).size < 500_000);
  await page.goto(`file://${join(folder.path, "one.html")}`);
  assert.match(await page.title(), /^g\+\+ -O2 -c .*regex\.cpp on \S+: hotspots$/);
  assert.match(await page.textContent(".selection"), /process=cc1plus; from 0\.1 s to the end/);
  const filled = await page.locator("svg").evaluate((svg) => {
    const area = ({ width, height }) => width * height;
    const boxes = [...svg.querySelectorAll("g rect")].map((box) => area(box.getBBox()));
    return boxes.reduce((sum, one) => sum + one) / area(svg.viewBox.baseVal);
  });
  assert.ok(filled > 0.5, `${filled}`);
});
