// Each view of known workloads, against the CSV reports.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, afterEach, before, test } from "node:test";
import {
  actions,
  assertShows,
  drag,
  Folder,
  launchBrowser,
  newPage,
  settle,
  shown,
  sshOptions,
  visit,
  WORKLOADS,
} from "./harness.js";

const folder = new Folder();
const faults = [];
const browser = await launchBrowser();
const page = await newPage(browser, faults);
const { click, choose, press, search, table, tree, parameter, frames } = actions(page);
let url;

before(async () => {
  const collect = (analysis, name, ...command) =>
    folder.sonde("collect", analysis, "-r", name, ...command);
  const split = folder.compile("split.c", "split");
  collect("hotspots", "short", split, "plain", "0.3");
  collect("hotspots", "long", split, "plain", "1");
  collect("threading", "waits", folder.compile("waits.c", "waits.out"));
  collect("memory-consumption", "heap", folder.compile("heap.c", "heap.out"));
  const phases = folder.compile("phases.c", "phases");
  const device = [...sshOptions("host-launch:"), "-target-process", "device"];
  folder.run("cp", "phases", "device");
  collect("hotspots", "offload", ...device, phases, "./device");
  const late = folder.compile("late.c", "late.out", "-D_GNU_SOURCE");
  collect("latency", "late", late, "timerfd", "20", "pipe", "own");
  ({ url } = await folder.view("-source-search-dir", WORKLOADS));
});

afterEach(() => assert.deepEqual(faults.splice(0), []));

after(async () => {
  await browser.close();
  assert.deepEqual(await folder.close(), [0]);
});

const open = (fragment) => visit(page, `${url}#${fragment}`);
const find = (rows, name) => rows.find((row) => Object.values(row)[0] === name);
const box = (name) => page.locator(".box", { hasText: new RegExp(`^${name}$`) }).first();

function assertRanks(rows, expected, column = "CPU Time") {
  assert.ok(expected.length);
  for (const [index, row] of expected.slice(0, 3).entries()) {
    assert.equal(Object.values(rows[index])[0], Object.values(row)[0]);
    assertShows(rows[index][column], row[column]);
    assertShows(rows[index].Share, row.Share);
  }
}

test("the summary", async () => {
  await open("r=long");
  const summary = JSON.parse(folder.sonde("report", "summary", "-r", "long", "-format", "json"));
  assertShows(
    await page.locator('.headlines dt:text-is("CPU Time") + dd').textContent(),
    summary.cpu_s,
  );
  assert.deepEqual(
    await page.locator(".findings li").allTextContents(),
    summary.findings.map(({ text }) => text),
  );
  assertRanks(await table("Top Hotspots"), folder.rows("hotspots", "-r", "long"));
  const bars = await page
    .locator('.stages i[title^="sixty:"]')
    .evaluateAll((all) => all.map(({ title }) => parseFloat(title.slice(6))));
  const charted = bars.reduce((sum, seconds) => sum + seconds);
  assert.ok(Math.abs(charted / summary.top_hotspots[0]["CPU Time"] - 1) < 0.05, `${charted}`);
  await click("link", "thirty");
  assert.equal(await page.locator(".chosen h2").textContent(), "thirty");
});

test("bottom-up, with its stacks and search", async () => {
  await open("r=long");
  await click("link", "Bottom-up");
  assertRanks(await tree(), folder.rows("hotspots", "-r", "long"));
  const [heaviest] = folder
    .sonde("export", "folded", "-r", "long", "-filter", "function=thirty")
    .split("\n");
  await page.locator("#tree .label", { hasText: "thirty" }).click();
  assert.deepEqual(await frames(), heaviest.replace(/ \d+$/, "").split(";").slice(1).reverse());
  await press("ArrowRight");
  assert.deepEqual(
    (await tree()).slice(1, 3).map((row) => Object.values(row)[0]),
    (await frames()).slice(0, 2),
  );
  await page.keyboard.press("/");
  await settle(page, () => page.keyboard.insertText("THIRT"));
  assert.deepEqual(
    (await tree()).map((row) => Object.values(row)[0]),
    ["thirty", `${folder.rows("hotspots", "-r", "long").length - 1} more`],
  );
  await search("no such thing");
  assert.match(await page.textContent("main"), /Nothing matches/);
  await press("Escape");
  assert.deepEqual([await parameter("search"), await page.inputValue("#search")], [null, ""]);
  assertRanks(await tree(), folder.rows("hotspots", "-r", "long"));
});

test("top-down opens the hot path", async () => {
  await open("r=long&view=top-down");
  const [rows, expected] = [await tree(), folder.rows("top-down", "-r", "long")];
  for (const name of ["sixty", "thirty", "ten"]) {
    assertShows(find(rows, name).Share, find(expected, name)["CPU Time:Total"]);
    assertShows(find(rows, name).Self, find(expected, name)["CPU Time:Self"]);
  }
  assert.equal((await frames())[0], "sixty");
  await press("Enter");
  assert.deepEqual([await parameter("view"), await parameter("function")], ["source", "sixty"]);
});

test("the flame graph zooms, searches and inverts", async () => {
  await open("r=long&view=flame");
  const share = find(folder.rows("top-down", "-r", "long"), "thirty")["CPU Time:Total"];
  const width = async (name) =>
    (100 * (await box(name).boundingBox()).width) / (await box("Total").boundingBox()).width;
  assert.ok(Math.abs((await width("thirty")) - share) < 0.2);
  await settle(page, () => page.getByLabel("Search").fill("thirty"));
  assertShows(/\((.*)\)/.exec(await page.textContent("output"))[1], share);
  assert.equal(await page.locator(".box.match").first().textContent(), "thirty");
  await settle(page, () => box("thirty").click());
  await page.reload();
  await page.waitForSelector("main[aria-busy=false]");
  assert.deepEqual([await width("thirty"), await box("sixty").count()], [100, 0]);
  await click("button", "Reset zoom");
  await click("checkbox", "Invert");
  assert.equal(await page.locator(".box").nth(1).textContent(), "sixty");
  await page.focus("#flame");
  assert.equal((await frames())[0], "thirty");
  await page.keyboard.press("ArrowLeft");
  assert.equal((await frames())[0], "sixty");
});

test("callers and callees", async () => {
  await open("r=long&view=calls&function=sixty");
  const expected = folder.rows("top-down", "-r", "long");
  const [caller] = await table("Caller");
  assert.equal(caller.Share, "100.0%");
  assertShows(
    find(await table("Function"), "sixty").Share,
    find(expected, "sixty")["CPU Time:Total"],
  );
  await settle(page, () => page.locator('[aria-label="Caller"] a').click());
  assert.deepEqual(
    (await table("Callee")).slice(0, 3).map((row) => row.Callee),
    ["sixty", "thirty", "ten"],
  );
});

test("source and assembly", async () => {
  await open("r=long&view=source&function=thirty");
  for (const [column, ...grouping] of [["Source"], ["Assembly", "-group-by", "address"]]) {
    const expected = folder.rows(
      "hotspots",
      "-r",
      "long",
      "-source-object",
      "function=thirty",
      ...grouping,
    );
    const rows = await table("Listing");
    assert.ok(expected.some((row) => row[column]));
    assert.deepEqual(
      rows.map((row) => row[column]),
      expected.map((row) => row[column]),
    );
    rows.forEach((row, index) => {
      for (const title of ["CPU Time", "Total"])
        assertShows(row[title] || "0s", expected[index][title]);
    });
    const hottest = Math.max(...expected.map((row) => Number(row.Share)));
    assertShows(await page.locator(".target .bar").first().textContent(), hottest);
    await click("checkbox", "Assembly");
  }
});

test("a dragged range and a lane filter every view", async () => {
  await open("r=waits&view=bottom-up");
  await settle(page, () => drag(page, 0.25, 0.5));
  const options = ["-r", "waits", "-time-filter", await parameter("time")];
  const [begin, end] = (await parameter("time")).split(":");
  assert.ok(Math.abs(end / begin - 2) < 0.05);
  await choose("Group by", "sync-object");
  const longest = find(
    folder.rows("hotspots", ...options, "-group-by", "sync-object"),
    "Sleep in doze_longer",
  );
  assertShows(find(await tree(), "Sleep in doze_longer")["Wait Time"], longest["Wait Time"]);
  await settle(page, () => page.locator(".lane button").nth(1).click());
  const [row] = folder.rows("hotspots", ...options, "-filter", await parameter("filter"));
  await press("4");
  assertShows(await page.locator("main .readout b").textContent(), row["Wait Time"]);
  await press("z");
  assert.ok(parseFloat(await page.locator(".ruler .axis span").first().textContent()) >= begin);
  for (let i = 0; i < 3; i++) await press("Escape");
  assert.deepEqual(await Promise.all(["time", "span", "filter"].map(parameter)), [
    null,
    null,
    null,
  ]);
  await settle(page, () => page.goBack());
  assert.match(await parameter("filter"), /^thread=/);
});

/** The share of a lane's pixels that have a state's colour. */
const painted = (lane, state) =>
  page
    .locator(".lane", { hasText: lane })
    .first()
    .locator("canvas")
    .evaluate((canvas, state) => {
      const colour = parseInt(getComputedStyle(canvas).getPropertyValue(`--${state}`).slice(1), 16);
      const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
      let count = 0;
      for (let at = 0; at < data.length; at += 4)
        count += ((data[at] << 16) | (data[at + 1] << 8) | data[at + 2]) === colour;
      return (4 * count) / data.length;
    }, state);

test("lanes show waiting", async () => {
  await open("r=waits");
  const { elapsed_s } = JSON.parse(
    folder.sonde("report", "summary", "-r", "waits", "-format", "json"),
  );
  const [row] = folder.rows(
    "hotspots",
    "-r",
    "waits",
    "-group-by",
    "thread",
    "-filter",
    "sync-object=ledger_lock",
  );
  assert.ok(Math.abs((await painted(row.Thread, "waiting")) - row["Wait Time"] / elapsed_s) < 0.02);
});

test("both sides of an offload run share the axis", async () => {
  await open("r=offload&view=bottom-up");
  const targets = folder
    .rows("hotspots", "-r", "offload", "-group-by", "target")
    .map((row) => row.Target);
  assert.deepEqual((await page.locator(".group b").allTextContents()).sort(), [...targets].sort());
  assert.ok((await painted("device", "running")) > 0.4);
  await choose("Target", targets[0]);
  assertRanks(
    await tree(),
    folder.rows("hotspots", "-r", "offload", "-filter", `target=${targets[0]}`).slice(0, 2),
  );
});

test("the metrics are the analysis's own", async () => {
  await open("r=heap&view=bottom-up");
  assert.equal(
    (await tree())[0]["Allocation Size"],
    `${(folder.rows("hotspots", "-r", "heap")[0]["Allocation Size"] / 2 ** 20).toFixed(1)} MiB`,
  );
  await choose("Metric", "Live at Exit");
  assert.deepEqual(
    [Object.values((await tree())[0])[0], (await tree())[0]["Live at Exit"]],
    ["leak", "3.0 MiB"],
  );
  assert.equal(await page.locator(".lane.size").first().textContent(), "Heap Size up to 15.3 MiB");
});

test("from the list of results to a comparison", async () => {
  await open("r=long&view=results");
  assert.deepEqual((await table("Results")).map((row) => row.Result).sort(), [
    "heap",
    "late",
    "long",
    "offload",
    "short",
    "waits",
  ]);
  await settle(page, () =>
    page.locator("tr", { hasText: "short" }).getByText("Baseline for long").click(),
  );
  const [[row], [expected]] = [
    await table("Differences"),
    folder.rows("hotspots", "-r", "long", "-baseline", "short"),
  ];
  assert.deepEqual([row.Function, row.Verdict], ["sixty", "worse"]);
  assertShows(row.Difference, expected.Difference);
  await box("sixty").hover();
  const before = find(folder.rows("top-down", "-r", "short"), "sixty")["CPU Time:Self"];
  assert.ok(
    Math.abs(/was ([\d.]+)s/.exec(await page.textContent("main .readout"))[1] - before) < 0.03,
  );
  assert.match(await box("sixty").getAttribute("style"), /--worse\) [1-9]/);
  await click("button", "Swap");
  assert.match(await box("sixty").getAttribute("style"), /--better\) [1-9]/);
  assert.match(await page.textContent("main .notice"), /baseline ran something else: .*plain 1,/);
  await click("link", "thirty");
  assert.deepEqual([await parameter("view"), (await frames())[0]], ["source", "thirty"]);
});

test("empty and failed states say what to do", async () => {
  await open("r=long&view=flame&filter=module%3Dnothing");
  await click("button", "Clear the filters");
  assert.equal(await box("sixty").count(), 1);
  for (const [fragment, words] of [
    ["r=missing", /no result named missing/],
    ["r=long&time=3:1", /rising seconds/],
    ["r=long&metric=bogus", /cpu-time/],
  ]) {
    await open(fragment);
    assert.match(await page.textContent("main [role=alert]"), words);
  }
  await click("link", "Reset the view");
  assert.equal(await page.locator(".headlines").count(), 1);
});

test("the theme follows the system until it is switched", async (context) => {
  const own = await launchBrowser({ colorScheme: "dark" });
  context.after(() => own.close());
  const dark = await newPage(own, faults, { colorScheme: "dark" });
  const isDark = () =>
    dark.evaluate(() => parseInt(getComputedStyle(document.body).backgroundColor.slice(4)) < 100);
  await visit(dark, url);
  assert.ok(await isDark());
  await dark.keyboard.press("t");
  await visit(dark, url);
  assert.ok(!(await isDark()));
});

test("the summary as one file", async () => {
  folder.sonde("report", "summary", "-r", "long", "-format", "html", "-report-output", "long.html");
  await page.goto(`file://${join(folder.path, "long.html")}`);
  assertRanks(await shown(page.locator("table").first()), folder.rows("hotspots", "-r", "long"));
  assert.match(await page.locator("aside").first().textContent(), /sixty takes/);
  assert.ok(await page.locator("svg text", { hasText: "sixty" }).first().isVisible());
});

test("a comparison finds a thread by its name", async () => {
  await open("r=long&view=compare&baseline=short");
  const before = await table("Differences");
  await settle(page, () => page.locator(".lane button").click());
  assert.deepEqual(await table("Differences"), before);
  await open("r=long&view=compare&baseline=short&time=0.8:");
  const notices = (await page.locator("main .notice").allTextContents()).join(" ");
  assert.match(notices, /cuts the baseline too.* 0\.000 s of the baseline's 0\.3/);
  assert.match(notices, /Nothing in the baseline matches/);
});

test("a flame graph matches calls through code that the baseline names differently", async () => {
  folder.write(
    "held.c",
    `#include "burn.h"
    __attribute__((noinline)) void leaf(void) { BURN(0.4, 400001); }
    __attribute__((noinline)) void callee(void) { leaf(); }
    static inline __attribute__((always_inline)) void part(void) { callee(); }
    int main(void) { part(); return 0; }`,
  );
  for (const level of ["g0", "g2"]) {
    folder.run("gcc", "-O1", `-${level}`, `-I${WORKLOADS}`, "held.c", "-o", "held.out");
    folder.run("objcopy", "--remove-section=.note.gnu.build-id", "held.out");
    folder.sonde("collect", "hotspots", "-r", level, "./held.out");
  }
  for (const pair of ["r=g0&baseline=g2", "r=g2&baseline=g0"]) {
    await open(`view=compare&${pair}`);
    await box("main").hover();
    assert.match(await page.textContent(".readout"), /unmatched/);
    await box("callee").hover();
    assert.match(await page.textContent(".readout"), /was 0\.[34].*within noise/);
  }
});

test("a summary's link keeps the figure that it stood beside", async () => {
  folder.sonde("collect", "threading", "-r", "spins", "./waits.out", "crowd");
  for (const metric of ["CPU Time", "Wait Time"]) {
    await open(`r=spins&metric=${metric}`);
    const [{ Function: name, [metric]: seconds }] = await table("Top Hotspots");
    await settle(page, () => page.locator('[aria-label="Top Hotspots"] a').first().click());
    assert.match(await page.textContent(".chosen"), new RegExp(`^${name}.*self ${seconds}`));
  }
});

test("namesakes stay apart", async () => {
  const source = (call, seconds) => `#include "burn.h"
    static __attribute__((noinline)) void helper(void) { BURN(${seconds}, 400001); }
    int other(void); int ${call}(void) { helper(); return ${call === "main" ? "other()" : 0}; }`;
  folder.write("a.c", source("main", 0.3));
  folder.write("b.c", source("other", 0.1));
  folder.run("gcc", "-O1", "-g", `-I${WORKLOADS}`, "a.c", "b.c", "-o", "twins.out");
  folder.sonde("collect", "hotspots", "-r", "twins", "./twins.out");
  await open("r=twins");
  await settle(page, () => page.locator('[aria-label="Top Hotspots"] a').nth(1).click());
  assert.equal((await table("Caller"))[0].Caller, "other");
  await click("link", "Show the source");
  assert.match(await page.textContent("main .tools"), /b\.c/);
  assert.equal((await table("Listing")).length, 1);
});

test("overloads show their parameters, and a long listing only its hot parts", async () => {
  folder.write(
    "pair.cpp",
    `#include "burn.h"
    __attribute__((noinline)) void work(int) { BURN(0.1, 400001); asm(".rept 9000; nop; .endr"); }
    __attribute__((noinline)) void work(double) { BURN(0.05, 400002); }
    int main() { work(1); work(1.0); }`,
  );
  folder.run("g++", "-O1", "-g", `-I${WORKLOADS}`, "pair.cpp", "-o", "pair.out");
  folder.sonde("collect", "hotspots", "-r", "overloads", "./pair.out");
  for (const view of ["summary", "calls", "bottom-up"]) {
    await open(`r=overloads&view=${view}`);
    const suffixes = await page
      .locator("[data-suffix]")
      .evaluateAll((all) => all.map(({ dataset }) => dataset.suffix));
    assert.deepEqual(suffixes, ["(int)", "(double)"]);
  }
  await open("r=overloads&view=source&assembly=1");
  const rows = await table("Listing");
  assert.ok(rows.length < 100 && rows.some((row) => /^\d{4} more/.test(row.Assembly)));
});

test("a result that is collected again replaces the old one", async () => {
  await open("r=twins&view=bottom-up");
  folder.run("rm", "-r", "twins");
  folder.sonde("collect", "hotspots", "-r", "twins", "./split", "plain", "0.2");
  await press("1");
  await press("2");
  assertRanks(await tree(), folder.rows("hotspots", "-r", "twins"));
});

test("the summary's table follows the Metric menu", async () => {
  await open("r=waits");
  for (const metric of ["Wait Time", "CPU Time"]) {
    assert.equal(await page.getByLabel("Metric").inputValue(), metric);
    const report = folder.sonde(
      "report",
      "summary",
      "-r",
      "waits",
      "-metric",
      metric,
      "-format",
      "json",
    );
    assertRanks(await table("Top Hotspots"), JSON.parse(report).top_hotspots, metric);
    if (metric === "Wait Time") await choose("Metric", "CPU Time");
  }
});

test("a row that a filter removes is no longer selected", async () => {
  await open("r=long&view=bottom-up");
  await page.locator("#tree .label", { hasText: /^ten$/ }).click();
  assert.equal((await frames())[0], "ten");
  await settle(page, () => page.evaluate(() => (location.hash += "&filter=function%3Dthirty")));
  assert.equal(await page.locator("[aria-selected=true] .label").textContent(), "thirty");
  assert.equal((await frames())[0], "thirty");
  await press("6");
  assert.match(
    await page.locator("select option").filter({ hasText: "(split)" }).first().textContent(),
    /^thirty/,
  );
});

test("a frame of a stack opens at its line, which can be scrolled to its end", async () => {
  folder.write(
    "sites.c",
    `#include "burn.h"
    __attribute__((noinline)) void work(double seconds) { BURN(seconds, 400001); }
    __attribute__((noinline)) void other(void) { BURN(0.2, 400002); }
    int main(void) {
      other();
      work(0.02);
      work(0.1); /* ${"long ".repeat(60)}*/
      return 0;
    }`,
  );
  folder.run("gcc", "-O1", "-g", `-I${WORKLOADS}`, "sites.c", "-o", "sites.out");
  folder.sonde("collect", "hotspots", "-r", "sites", "./sites.out");
  folder.sonde("archive", "-r", "sites", "-source-search-dir", ".");
  await open("r=sites&view=bottom-up&search=work");
  assert.equal(await page.locator(".stacks li").nth(1).textContent(), "mainsites.c:7…");
  await settle(page, () => page.locator(".stacks li a", { hasText: /^main$/ }).click());
  assert.match(await page.textContent(".target"), /work\(0\.1\)/);
  const totals = Object.fromEntries(
    (await table("Listing")).map((row) => [row["Source Line"], parseFloat(row.Total)]),
  );
  for (const [line, seconds] of [
    [5, 0.2],
    [6, 0.02],
    [7, 0.1],
  ])
    assert.ok(Math.abs(totals[line] - seconds) < 0.01, `${line}: ${totals[line]}`);
  const isWhole = await page
    .locator(".target td")
    .last()
    .evaluate((cell) => {
      const pane = cell.closest(".scroll");
      pane.scrollLeft = pane.scrollWidth;
      const past = cell.getBoundingClientRect().right - pane.getBoundingClientRect().right;
      return pane.scrollLeft > 0 && cell.scrollWidth <= cell.clientWidth && past < 1;
    });
  assert.ok(isWhole);
});

test("the source of one target is not mixed with another's", async () => {
  const options = [...sshOptions(), "-t", "local", `${folder.path}/split`, "plain", "0.2"];
  folder.sonde("collect", "hotspots", "-r", "pair", ...options);
  await open("r=pair&view=source&function=sixty");
  const rows = folder.rows(
    "hotspots",
    "-r",
    "pair",
    "-filter",
    "function=sixty",
    "-group-by",
    "target",
  );
  assert.equal(rows.length, 2);
  for (const row of rows) {
    if ((await page.getByLabel("On", { exact: true }).inputValue()) !== row.Target)
      await choose("On", row.Target);
    const [line] = (await table("Listing")).filter((line) => line["CPU Time"]);
    assertShows(line["CPU Time"], row["CPU Time"]);
  }
});

test("only a run of the same command becomes the baseline by itself", async () => {
  await open("r=short&view=compare");
  assert.match(await page.textContent("main"), /Choose a baseline/);
  folder.sonde("collect", "hotspots", "-r", "again", `${folder.path}/split`, "plain", "0.3");
  await open("r=again&view=compare");
  assert.equal(await page.getByLabel("Baseline", { exact: true }).inputValue(), "short");
});

test("a time range can be typed", async () => {
  await open("r=long");
  await page.getByLabel("From (seconds)").focus();
  await page.keyboard.type("0.25");
  await press("Tab");
  await page.keyboard.type("0.5");
  await press("Enter");
  assert.equal(await page.locator(".headlines dd").first().textContent(), "0.250s");
  await page.getByLabel("From (seconds)").fill("0.6");
  await page.getByLabel("To (seconds)").focus();
  assert.equal(await parameter("time"), "0.25:0.5");
});

test("a device's queue has a lane, and regions filter", async () => {
  folder.run("gcc", "-O2", "-g", "-o", "kernels", join(WORKLOADS, "kernels.c"), "-lOpenCL");
  folder.sonde("collect", "gpu-hotspots", "-r", "gpu", "./kernels");
  await open("r=gpu&view=bottom-up");
  assertRanks(await tree(), folder.rows("hotspots", "-r", "gpu").slice(0, 2), "GPU Time");
  const { gpu_busy_percent } = JSON.parse(
    folder.sonde("report", "summary", "-r", "gpu", "-format", "json"),
  );
  assert.ok(Math.abs(100 * (await painted("OpenCL queue 1", "task")) - gpu_busy_percent) < 3);
  folder.sonde(
    "collect",
    "hpc-performance",
    "-r",
    "hpc",
    folder.compile("regions.c", "regions", "-fopenmp"),
  );
  await open("r=hpc");
  const [{ Region: region }] = await table("OpenMP Regions");
  await click("link", region);
  assertRanks(
    await tree(),
    folder.rows("hotspots", "-r", "hpc", "-filter", `region=${region}`).slice(0, 1),
  );
});

test("a late cycle opens with its path, the CPUs and each step's stack", async () => {
  await open("r=long");
  assert.equal(await page.locator("#tab-latency").count(), 0);
  await open("r=late");
  await click("link", "Latency");
  const reported = folder.rows("late-cycles", "-r", "late");
  const listed = await table("Late cycles, worst first");
  const causes = (rows) => rows.map((row) => [row.Cycle, row.Cause, row["Cause Function"]]);
  assert.deepEqual(causes(listed), causes(reported.slice(0, 10)));
  const [loop] = folder.rows("latency", "-r", "late");
  const counts = await page.locator('table[aria-label="Cycle times"] td.number').allTextContents();
  // The last one ends with the program, and is not timed.
  assert.equal(
    counts.map(Number).reduce((sum, count) => sum + count),
    loop.Cycles - 1,
  );

  await settle(page, () => page.locator('.cycles a.late[title^="Cycle 8:"]').click());
  const own = reported.find((row) => row.Cycle === "8" && row.Thread === loop.Thread);
  const [begin, end] = (await parameter("span")).split(":").map(Number);
  assert.ok(begin < own.Start && Math.abs((end - begin) / own["Cycle Time"] - 1.1) < 0.01);
  assert.match(await page.locator(".story").textContent(), /which slept for [\d.]+ ms in retry/);
  const filters = ["-filter", "cycle=8", "-filter", `thread=${loop.Thread}`];
  const steps = (rows) => rows.map((row) => [row.Thread, row.State, row.Function]);
  assert.deepEqual(
    steps(await table("Steps")),
    steps(folder.rows("critical-path", "-r", "late", ...filters)),
  );
  assert.ok((await page.locator(".path .stacks li a").allTextContents()).includes("retry"));
  assert.ok((await page.locator(".cpus .track").count()) >= 2);
  assert.ok((await page.locator('.cpus .run[title^="server"]').count()) >= 2);
  assert.ok((await page.locator(".arrows line").count()) >= 4);
  const path = folder.rows("critical-path", "-r", "late", ...filters);
  const other = path.findIndex((row) => row.Function === "ask");
  await page.locator("#scroll-steps tbody tr").nth(other).click();
  const frames = await page.locator(".path .stacks li a").allTextContents();
  assert.ok(frames.includes("ask") && !frames.includes("retry"), `${frames}`);

  // This one computes for many sampling intervals, so its running step has a stack too.
  await settle(page, () => page.locator('.cycles a.late[title^="Cycle 16:"]').click());
  await page.locator("#scroll-steps tbody tr", { hasText: "resize" }).first().click();
  assert.ok((await page.locator(".path .stacks li a").allTextContents()).includes("resize"));

  await click("link", "Bottom-up");
  await choose("Cycle", "late");
  const [hottest] = folder.rows("hotspots", "-r", "late", "-filter", "cycle=late");
  assertShows(find(await tree(), "resize")["CPU Time"], hottest["CPU Time"]);
});
