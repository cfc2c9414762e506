// Every waiting request is in one list, whole, and an answer holds only for what was shown.
import assert from "node:assert/strict";
import { launch } from "../browser.mjs";
import { edgeward, json, lookEveryWay, newClient, openPanel } from "./support.mjs";

const call = await newClient("tester");
const browser = await launch();
const { page, go, button, press, confirm, see, card, row, dialog } = await openPanel(browser);
const waiting = card("Waiting for you");
const rules = async () => (await json("commands", "list")).commands;

async function ask(command) {
  const id = (await call("run_cmd", { command })).match(/\/approve\/(\w+)/)[1];
  await page.mouse.move(0, 0);
  return id;
}

// A request that appears under a finger takes no press at first.
await page.evaluate(() => {
  const observer = new MutationObserver(() => {
    const allow = document.querySelector(".requests .primary");
    if (allow) observer.disconnect();
    allow?.click();
  });
  observer.observe(document.body, { childList: true, subtree: true });
});
await ask("touch sudden");
await button("Allow once").click({ trial: true });
assert.equal((await json("approvals", "list")).approvals.length, 1);

// A script keeps its lines, a name its letters, and the buttons come after the last line.
await ask(`sh -c '${"echo \"checking\"\n".repeat(40)}rm -rf proj'`);
await ask("touch ملف.txt हिन्दी");
await see("ملف.txt", waiting);
await see("हिन्दी", waiting);
const lastLine = await waiting.getByText(/^\W*rm -rf proj'?$/).boundingBox();
assert.ok(lastLine.y < (await button("Allow once", row("rm -rf proj")).boundingBox()).y);
await see(/Waits until \d/, waiting);
await lookEveryWay(page, "requests-two");
await press("Deny all");
await waiting.waitFor({ state: "detached" });

// A denial can be changed.
assert.match(await call("run_cmd", { command: "touch ملف.txt हिन्दी" }), /denied/);
await lookEveryWay(page, "requests-denied");
await press("Change…", row("ملف"));
await confirm("Allow for an hour");
await see("Allowed.");
assert.doesNotMatch(await call("run_cmd", { command: "touch ملف.txt हिन्दी" }), /denied|approve/);
await press("Withdraw");
await see("Withdrawn.");
assert.match(await call("run_cmd", { command: "touch ملف.txt हिन्दी" }), /denied/);

// "Always" leaves a rule, and no row that only seems to withdraw it.
await ask("touch always");
await press("Always allow");
await confirm("Always allow");
await waiting.waitFor({ state: "detached" });
assert.equal(await row("touch always").count(), 0);
await go("Access", "Commands");
await press("Remove exactly touch always");
await see("Removed");
assert.deepEqual(await rules(), []);

// Denied elsewhere while the dialog is open, and before the page hears of it.
await go("Home");
const late = await ask("touch late");
await press("Always allow");
await dialog.waitFor();
const shown = await edgeward("--json", "approvals", "list");
await page.route("**/approvals.list", (route) => route.fulfill({ body: shown }));
await edgeward("approvals", "deny", late);
await confirm("Always allow");
await see("denied meanwhile");
await page.unroute("**/approvals.list");
assert.deepEqual(await rules(), []);

// And where the page does hear of it, the dialog goes.
const stale = await ask("touch stale");
await press("Always allow", row("touch stale"));
await dialog.waitFor();
await edgeward("approvals", "deny", stale);
await dialog.waitFor({ state: "detached" });

await ask("touch lowered");
await see("touch lowered", waiting);
await edgeward("clients", "profile", "tester", "observe");
await waiting.waitFor({ state: "detached" });

console.log("passed");
await browser.close();
