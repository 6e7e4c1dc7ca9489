// Starting a collection from the page, and steering it while it runs.
import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { after, afterEach, before, test } from "node:test";
import { Folder, launchBrowser, newPage, settle, shown, sshOptions, visit } from "./harness.js";

const folder = new Folder();
const faults = [];
let browser, page, server;

before(async () => {
  folder.compile("split.c", "my split");
  server = await folder.view();
  browser = await launchBrowser();
  page = await newPage(browser, faults, { viewport: { width: 1024, height: 700 } });
});

afterEach(() => assert.deepEqual(faults.splice(0), []));

after(async () => {
  await browser?.close();
  assert.equal((await folder.close())[0], 0);
});

const click = (name) => page.getByRole("button", { name, exact: true }).click();
const summary = (name) =>
  JSON.parse(folder.sonde("report", "summary", "-r", name, "-format", "json"));
const CPU_TIME = '.headlines dt:text-is("CPU Time") + dd';

test("an empty folder leads to the form, which explains what it refuses", async () => {
  await visit(page, server.url);
  await settle(page, () => page.getByText("Start a new analysis").click());
  for (const [application, duration, words] of [
    ["true > out", "", /put > in single quotes/],
    ["'open", "", /quote is not closed/],
    ["./missing", "", /^Cannot run \.\/missing/],
    ["", "", /Fill in “Application”, or “Running process”/],
    ["true", "soon", /^“Duration” takes a number/],
  ]) {
    await page.getByLabel("Application").fill(application);
    await page.getByLabel("Duration").fill(duration);
    await click("Start");
    const { y, height } = await page.locator("form .error", { hasText: words }).boundingBox();
    assert.ok(y > 0 && y + height < 700);
  }
  await page.getByLabel("Duration").fill("");
  assert.ok(!existsSync(join(folder.path, "r000hs")));
});

test("a run is started, followed, marked, paused, resumed and stopped", async () => {
  await page.getByLabel("Application").fill("'./my split' plain 100");
  await page.getByText("Knobs").click();
  await page.getByLabel("sampling-interval").fill("2");
  await page.reload();
  const line = await page.getByLabel("Command line").textContent();
  assert.equal(line, "sonde collect hotspots -knob sampling-interval=2 -- './my split' plain 100");
  await click("Start");
  await page.getByRole("link", { name: "sixty" }).first().waitFor();
  assert.equal(await page.textContent("#condition"), "");
  const first = await page.textContent(CPU_TIME);
  await page.locator(CPU_TIME, { hasNotText: first }).waitFor();
  await settle(page, () => page.keyboard.press("2"));
  await page.getByLabel("Group by").focus();
  await settle(page, () => page.getByLabel("Group by").selectOption("module"));
  const menu = await page.getByLabel("Group by").elementHandle();
  const top = page.locator("#tree tbody tr:first-child td:nth-child(2)");
  await top.filter({ hasNotText: await top.textContent() }).waitFor();
  assert.ok(await menu.evaluate((element) => element === document.activeElement));
  await settle(page, () => page.getByRole("link", { name: "Summary" }).click());
  await click("Mark");
  await page.locator(".overlay .mark").waitFor();
  await click("Pause");
  await page.getByText("Paused", { exact: true }).waitFor();
  await click("Resume");
  await page.getByText("Live", { exact: true }).waitFor();
  await click("Stop");
  await page.locator(".live").waitFor({ state: "detached" });
  const { cpu_s, paused_s, marks, complete, targets } = summary("r000hs");
  assert.deepEqual(
    [complete, marks.length, paused_s > 0, targets[0].interval_s],
    [true, 1, true, 0.002],
  );
  assert.equal(await page.textContent(CPU_TIME), `${cpu_s.toFixed(3)}s`);
  assert.equal(await page.locator(".overlay .pause").count(), 1);
});

test("the form keeps its values, and opens a result of any name", async () => {
  for (const name of ["named", "runs/deep@@"]) {
    await settle(page, () => page.getByRole("link", { name: "New analysis" }).click());
    assert.equal(await page.getByLabel("sampling-interval").inputValue(), "2");
    await page.getByLabel("Application").fill("true");
    await page.getByLabel("More options").fill(`-r ${name}`);
    await click("Start");
    await page.locator(".headlines").waitFor();
    assert.equal(await page.inputValue("#result"), name.replace("@@", "00"));
  }
});

test("a broken link shows at once, and so does the failure that follows", async (context) => {
  const config = readFileSync(sshOptions()[1], "utf8");
  const [port, sockets] = [Number(/Port (\d+)/.exec(config)[1]), []];
  const proxy = createServer((near) => {
    const far = connect(port, "127.0.0.1");
    for (const socket of [near, far]) sockets.push(socket.on("error", () => socket.destroy()));
    near.pipe(far).pipe(near);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  const cut = () => (proxy.close(), sockets.forEach((socket) => socket.destroy()));
  context.after(cut);
  folder.write(
    "config",
    `Port ${proxy.address().port}\nHostKeyAlias [127.0.0.1]:${port}\n${config}`,
  );
  await settle(page, () => page.getByRole("link", { name: "New analysis" }).click());
  await page
    .getByLabel("Application")
    .fill(`sh -c 'while [ -d ${folder.path} ]; do sleep 0.2; done'`);
  await page
    .getByLabel("More options")
    .fill(`-ssh-config config -t ${sshOptions().at(-1)} -r cut -reconnect-grace 1`);
  await click("Start");
  await page.getByText("Live", { exact: true }).waitFor();
  await settle(page, () => page.keyboard.press("2"));
  for (const socket of sockets) socket.unpipe().pause();
  await page.getByText("No contact", { exact: true }).waitFor();
  assert.match(await page.textContent("#condition"), /Nothing has come from \S+ for \d+ s/);
  cut();
  await page.locator("#condition .error", { hasText: /lost the agent/ }).waitFor();
  await page.locator(".live").waitFor({ state: "detached" });
});

test("the list of results holds still while it refreshes", async () => {
  const { child, ended } = folder.start(
    "collect",
    "hotspots",
    "-r",
    "grows",
    "./my split",
    "plain",
    "100",
  );
  while (!existsSync(join(folder.path, "grows", "0.rec"))) await page.waitForTimeout(50);
  await settle(page, () => page.getByRole("link", { name: "Results" }).click());
  const places = () =>
    page
      .locator("tbody td")
      .evaluateAll((all) =>
        all.map(
          (cell) =>
            `${cell.offsetLeft} ${cell.parentElement.offsetTop} ${cell.parentElement.cells[0].textContent}`,
        ),
      );
  const before = await places();
  folder.sonde("collect", "hotspots", "-r", "a-new-one-with-a-very-long-name", "true");
  await page.getByRole("link", { name: "a-new-one" }).waitFor();
  child.kill();
  await ended;
  await page.getByText("(running)").waitFor({ state: "detached" });
  assert.deepEqual((await places()).slice(0, before.length), before);
  assert.match((await shown(page.locator("table"))).at(-1).Result, /^a-new-one/);
});

test("a running result that is replaced by another shows the new one", async () => {
  for (const program of ["./my split", "./again"]) {
    folder.run("sh", "-c", "rm -rf same && cp 'my split' again");
    const { child, ended } = folder.start(
      "collect",
      "hotspots",
      "-r",
      "same",
      program,
      "plain",
      "100",
    );
    const modules = async () => {
      // Only an overview that succeeds reads a running result anew.
      if (!(await fetch(`${server.url}api/overview?r=same`)).ok) return [];
      const { names = [] } = await (await fetch(`${server.url}api/tree?r=same`)).json();
      return names.filter(({ name }) => name === "sixty").map(({ module }) => module);
    };
    while (!(await modules()).length) await page.waitForTimeout(100);
    assert.deepEqual(await modules(), [program.slice(2)]);
    child.kill();
    await ended;
  }
});

test("ending the viewer ends its collections whole, and the page says that it is gone", async () => {
  await settle(page, () => page.keyboard.press("9"));
  await page.getByLabel("Application").fill("sleep 100");
  await page.getByLabel("More options").fill("");
  await click("Start");
  await page.getByText("Live", { exact: true }).waitFor();
  server.child.kill("SIGINT");
  await server.ended;
  assert.ok(summary("r001hs").complete);
  await page.getByText("run sonde view again").waitFor();
});
