// A press does one thing, to what the owner aimed at, whatever clients do meanwhile.
import assert from "node:assert/strict";
import { existsSync, mkdirSync } from "node:fs";
import { resolve } from "node:path";
import { launch } from "../browser.mjs";
import { edgeward, json, newClient, openPanel, read, SHARED, write } from "./support.mjs";

const call = await newClient("tester");
const browser = await launch();
const { page, go, button, press, confirm, see, row, dialog } = await openPanel(browser);
const ownersDeeds = async () => (await edgeward("audit", "--kind", "owner", "--all", "--json")).split("\n").length;

/** The second click goes to the same place, whatever is there by then. */
async function doubleClickActsOnce(control, outcome) {
  const before = await ownersDeeds();
  await control.hover();
  await control.click({ trial: true });
  await control.evaluate(async (element) => {
    const { x, y, width, height } = element.getBoundingClientRect();
    element.click();
    await new Promise((resolve) => setTimeout(resolve, 300));
    document.elementFromPoint(x + width / 2, y + height / 2).click();
  });
  await see(outcome, page.getByRole("status"));
  await page.waitForFunction(() => !document.querySelector("[aria-disabled]"));
  assert.equal(await ownersDeeds(), before + 1, outcome);
}

await doubleClickActsOnce(button("Pause"), "Paused.");
assert.match(await call("overview"), /paused/);
assert.doesNotMatch(await page.locator("main").innerText(), /edgeward resume/);
// The keyboard keeps its place.
await button("Resume").focus();
await page.keyboard.press("Enter");
await see("Resumed.");
await button("Pause").and(page.locator(":focus")).waitFor();

await call("write_file", { path: "first.txt", content: "1\n" });
await go("Activity", "Changes");
await doubleClickActsOnce(row("first.txt").getByRole("button", { name: /^Undo/ }), "first.txt");
assert.ok(!existsSync(resolve(SHARED, "first.txt")));

// Rows hold still under the pointer.
await call("write_file", { path: "aimed.txt", content: "2\n" });
await page.mouse.move(0, 0);
await row("aimed.txt").getByRole("button", { name: /^Undo/ }).click({ trial: true });
await row("aimed.txt").getByRole("button", { name: /^Undo/ }).hover();
await call("write_file", { path: "newer.txt", content: "3\n" });
await button("Show 1 new").waitFor();
await page.mouse.down();
await page.mouse.up();
await see("Undid the change to aimed.txt.");
assert.deepEqual([existsSync(resolve(SHARED, "aimed.txt")), read("newer.txt")], [false, "3\n"]);

// An undo that conflicts has its way on in the panel.
write("newer.txt", "the owner's own\n");
await row("newer.txt").getByRole("button", { name: /^Undo/ }).click();
await see("Undoing it anyway would", dialog);
assert.equal(read("newer.txt"), "the owner's own\n");
await confirm("Undo anyway");
await see("Undid the change to newer.txt.");
assert.ok(!existsSync(resolve(SHARED, "newer.txt")));

// A run is taken back whole or not at all, with what its commands changed.
const other = await newClient("builder");
await edgeward("commands", "add", "cp");
await other("write_file", { path: "source.txt", content: "4\n" });
await other("run_cmd", { command: "cp source.txt built.txt" });
write("source.txt", "edited since\n");
await go("Activity", "Runs");
await row("builder").getByRole("link").click();
await see("built.txt", page.getByRole("region", { name: "Files" }));
await press("Undo this run");
await confirm("Cancel");
assert.deepEqual([read("source.txt"), read("built.txt")], ["edited since\n", "4\n"]);
write("source.txt", "4\n");
await doubleClickActsOnce(button("Undo this run"), "Undid 2 changes by builder.");
assert.ok(!["source.txt", "built.txt"].some((name) => existsSync(resolve(SHARED, name))));

for (const words of ["make one", "make two", "sleep"]) await edgeward("commands", "add", words);
await go("Access", "Commands");
await doubleClickActsOnce(button("Remove make one"), "Removed make one.");
await button("Remove make two").waitFor();

for (const seconds of [300, 301]) await call("run_cmd", { command: `sleep ${seconds}`, background: true });
await go("Activity", "Tasks");
await doubleClickActsOnce(button(/^Cancel/).first(), "Cancelled");
assert.equal((await json("tasks", "list")).tasks.filter(({ ending }) => !ending).length, 1);

mkdirSync("other");
await edgeward("folders", "add", "other");
await go("Access", "Folders");
await doubleClickActsOnce(button("Make read-only", row("other")), "is read-only.");

// A selection outlasts a change of the page.
await go("Home");
await page.getByRole("group", { name: "MCP URL" }).locator("code").selectText();
await call("run_cmd", { command: "touch asked" });
await see("touch asked");
assert.match(await page.evaluate(() => String(getSelection())), /\/mcp$/);

// Cancel gives the focus back, and Back closes a dialog.
await go("Access", "Clients");
await press("Revoke tester");
await confirm("Cancel");
await button("Revoke tester").and(page.locator(":focus")).waitFor();
await press("Limits of tester");
await dialog.waitFor();
await page.evaluate(() => history.go(-2));
await dialog.waitFor({ state: "detached" });

console.log("passed");
await browser.close();
