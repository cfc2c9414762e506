// A first run: pick an edge, add a folder, connect a real client, see verified, undo, revoke.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { callbackServer, launch, look, PHONE, strictPage } from "./browser.mjs";
import { connect } from "./official.mjs";
import { openPanel } from "./panel.mjs";

const [link, origin, folder] = process.argv.slice(2);
const browser = await launch();
const { page, go, press, confirm, see, copy } = await openPanel(browser, link);
assert.equal(new URL(page.url()).hash, "#home");
await see("tailscale_missing");
await look(page, "first-home");

const stranger = await strictPage(browser);
await stranger.goto(link);
await stranger.getByRole("heading", { name: "Sign in" }).waitFor();
await look(stranger, "first-signed-out");

await page.getByRole("link", { name: "Pick another edge" }).click();
await page.getByLabel("Your own proxy").check();
await page.getByRole("textbox", { name: "Public URL" }).fill("https://mcp.example.com/other");
await press("Switch to it");
await page.getByRole("alert").filter({ hasText: "path" }).waitFor();
await look(page, "first-edge");
await page.getByRole("textbox", { name: "Public URL" }).fill(origin);
await page.getByRole("textbox", { name: "Public URL" }).press("Enter");
await see("Your own proxy, saved");

await go("Access");
await page.getByLabel("Folder", { exact: true }).fill(folder);
await press("Share folder");
await see(`Sharing ${folder}`);

await go("Connect");
const [url, passphrase] = [await copy("Remote MCP server URL"), await copy("Passphrase")];
assert.equal(url, `${origin}/mcp`);
assert.ok(!(await page.content()).includes(passphrase));
const callback = await callbackServer();
async function approve(consentUrl) {
  const phone = await strictPage(browser, { ...PHONE, ignoreHTTPSErrors: true });
  await phone.goto(consentUrl.href);
  await phone.getByLabel("Passphrase").fill(passphrase);
  await press("Approve", phone);
  await phone.waitForURL("**/done");
  return callback.visits.pop().url;
}
const { client } = await connect(url, { approve, redirectUrl: callback.url });
const edit = { path: "notes.txt", edits: [{ oldText: "milk", newText: "oat milk" }] };
assert.equal((await client.callTool({ name: "edit_file", arguments: edit })).isError, false);
const attempt = page.locator(".attempt", { hasText: "TypeScript client" });
await attempt.getByRole("listitem").filter({ hasText: "First call" }).getByRole("img", { name: "passed" }).waitFor();

await go("Home");
await page.getByRole("heading", { name: "Verified" }).waitFor();

await go("Activity", "Changes");
await page.getByRole("button", { name: /^Diff of/ }).click();
await see("+Buy oat milk");
await look(page, "first-diff");
await page.keyboard.press("Escape");
assert.match(readFileSync(join(folder, "notes.txt"), "utf8"), /oat milk/);
await page.getByRole("button", { name: /^Undo/ }).click();
await see("Undone.");

await go("Access", "Clients");
await press("Revoke TypeScript client");
await confirm("Revoke");
await see("No client is connected");
await assert.rejects(client.callTool({ name: "overview", arguments: {} }));

console.log("walked through");
await client.close();
await browser.close();
