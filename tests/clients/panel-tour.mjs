// Uses what a first run does not, then looks at every page: light and dark, narrow and wide.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { launch, look, PHONE } from "./browser.mjs";
import { openPanel, WIDE } from "./panel.mjs";

const [link, url] = process.argv.slice(2);
const browser = await launch();
const { page, go, press, confirm, see, copy } = await openPanel(browser, link);

async function call(name, args, token = process.env.TOKEN) {
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, arguments: args } });
  return (await (await fetch(url, { method: "POST", headers, body })).json()).result.content[0].text;
}

await see('mkdir "<b>made"');
await look(page, "tour-request");
await press("Allow once");
await page.getByRole("region", { name: "Request" }).waitFor({ state: "detached" });
await call("run_cmd", { command: "mkdir '<b>made'" });

// The keyboard keeps its place while the page follows the instance.
await page.getByRole("button", { name: "Pause" }).focus();
await page.keyboard.press("Enter");
await page.getByRole("button", { name: "Resume" }).and(page.locator(":not([aria-busy=true])")).waitFor();
assert.match(await call("overview", {}), /paused/);
await page.keyboard.press("Enter");
await page.getByRole("button", { name: "Pause" }).waitFor();

await go("Connect", "Gemini");
assert.match(await copy("Client secret"), /^ews_/);
assert.ok((await copy("Instructions")).length <= 1500);
await see("<u>New chat");
await press("Allow…");
await confirm("Allow callback");
await page.getByRole("button", { name: "Remove https://chat.example/cb" }).waitFor();

await go("Access", "Commands");
await page.getByLabel("Starts with").fill("sleep");
await press("Allow command");
await page.getByRole("button", { name: "Remove sleep" }).waitFor();
const task = (await call("run_cmd", { command: "sleep 300", background: true })).match(/task-\w+/)[0];
await go("Activity", "Tasks");
await press(`Cancel ${task}`);
await see("cancelled");

await go("Access", "Operations");
await page.getByRole("button", { name: /^Turn on/ }).first().click();
await page.getByRole("button", { name: /^Turn off/ }).waitFor();

await go("Access", "Providers");
const everything = join(import.meta.dirname, "node_modules/@modelcontextprotocol/server-everything/dist/index.js");
await page.getByLabel("Name").fill("demo");
await page.getByLabel("Command or URL").fill(`node '${everything}'`);
await page.getByLabel("Secrets").fill("API_KEY=hunter2-hunter2");
await press("Add provider");
await press("Tools of demo");
await page.getByRole("listitem").filter({ has: page.getByText("echo", { exact: true }) }).getByLabel("Read-only").check();
await look(page, "tour-provider-tools");
await confirm("Save");

await go("Access", "Clients");
await page.getByLabel("Name", { exact: true }).fill("nightly");
await page.getByRole("region", { name: "New token" }).getByLabel("Profile").selectOption("observe");
await press("Create token");
const nightly = await copy("Token");
await page.keyboard.press("Escape");
assert.match(await call("demo__echo", { message: "hello" }, nightly), /hello/);
await press("Limits of nightly");
await page.getByRole("dialog").getByLabel("Expires after").fill("30d");
await confirm("Save");
await see("· Expires");
await page.getByLabel("Profile of nightly").selectOption("autonomous");
await page.getByRole("dialog").waitFor();
await page.keyboard.press("Escape");
assert.match(await call("overview", {}, nightly), /`observe`/);

await page.getByLabel("Name", { exact: true }).fill("nightly");
await press("Create token");
const twin = await copy("Token");
await page.keyboard.press("Escape");
const revokeAll = page.getByRole("button", { name: "Revoke all named nightly" }).first();
await revokeAll.waitFor();
await page.setViewportSize(PHONE.viewport);
await look(page, "tour-twins");
await page.setViewportSize(WIDE);
await revokeAll.click();
await confirm("Revoke all");
await see("Revoked nightly.");
for (const token of [nightly, twin]) assert.equal((await fetch(url, { headers: { authorization: `Bearer ${token}` } })).status, 401);

await go("Access", "Folders");
const shared = await page.getByRole("region", { name: "Shared folders" }).getByRole("listitem").locator("code").innerText();
await press("Make read-only");
await page.getByRole("button", { name: "Allow changes" }).waitFor();
await page.getByLabel("Folder", { exact: true }).fill(shared);
await press("Share folder");
await see("is read-only now");
assert.match(await call("write_file", { path: "new.txt", content: "" }), /read-only/);
await confirm("Allow");
await page.getByRole("button", { name: "Make read-only" }).waitFor();

await go("Activity", "Audit");
await page.getByLabel("Search the audit").fill("notes.html");
await page.waitForFunction(() => document.querySelectorAll("tbody tr").length === 1);
const [download] = await Promise.all([page.waitForEvent("download"), press("Export")]);
assert.equal(JSON.parse(readFileSync(await download.path(), "utf8")).action, "write_file");

const PAGES = { Home: [""], Edge: ["Choose", "Doctor"], Connect: ["Claude", "Local clients"], Access: ["Folders", "Commands", "Operations", "Providers", "Clients"], Activity: ["Audit", "Tasks", "Changes"] };
for (const [name, tabs] of Object.entries(PAGES)) {
  for (const tab of tabs) {
    await go(name, tab);
    if (tab === "Doctor") await press("Run doctor");
    if (tab === "Doctor") await page.getByRole("region", { name: "Result" }).waitFor();
    await page.waitForFunction(() => !document.querySelector("main .live:empty"));
    assert.equal(await page.locator("main :is(script, b, i, u, img[src=x], [role=alert]:not(:empty))").count(), 0, `${name} ${tab}`);
    assert.doesNotMatch(await page.locator("main").innerText(), /undefined|\[object|NaN|hunter2/);
    for (const [size, viewport] of Object.entries({ narrow: PHONE.viewport, wide: WIDE })) {
      await page.setViewportSize(viewport);
      for (const colorScheme of ["dark", "light"]) {
        await page.emulateMedia({ colorScheme });
        await look(page, ["panel", name, tab, size, colorScheme].filter(Boolean).join("-").toLowerCase().replace(" ", "-"));
      }
    }
  }
}

console.log("toured");
await browser.close();
