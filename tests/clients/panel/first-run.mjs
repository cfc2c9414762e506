// A first run on the machine: pick an edge, add a folder, connect a real client, see verified, undo, revoke.
import assert from "node:assert/strict";
import { callbackServer, launch, look, PHONE, strictPage } from "../browser.mjs";
import { connect } from "../official.mjs";
import { json, lookEveryWay, openPanel, read, SHARED, write } from "./support.mjs";

const [origin] = process.argv.slice(2);
const browser = await launch();
const { link, page, go, press, confirm, see, copy, card, row, dialog } = await openPanel(browser);
assert.equal(new URL(page.url()).hash, "#home");
await card("Findings").getByRole("link", { name: "https://tailscale.com/download" }).waitFor();
await lookEveryWay(page, "first-home");

const stranger = await strictPage(browser);
await stranger.goto(link);
await stranger.getByRole("heading", { name: "Sign in" }).waitFor();
await lookEveryWay(stranger, "first-signed-out");

await page.getByRole("link", { name: "Pick another edge" }).click();
await page.getByRole("radio", { name: /^Your own proxy/ }).check();
await page.getByRole("textbox", { name: "Public URL" }).fill("https://mcp.example.com/other");
await press("Use this edge");
await page.getByRole("alert").filter({ hasText: "path" }).waitFor();
await look(page, "first-edge");
await page.getByRole("textbox", { name: "Public URL" }).fill(origin);
await press("Use this edge");
await see(`${origin}/mcp`);

// A first folder takes the place of ~/edgeward, which is said beforehand.
write("notes.txt", "Buy milk\nCall the plumber\n");
await go("Access", "Folders");
await page.getByLabel("Folder", { exact: true }).fill(SHARED);
await press("Share folder");
await see(`${process.env.HOME}/edgeward`, dialog);
assert.equal((await json("folders", "list")).folders[0].source, "default");
await confirm("Share");
await see(`Sharing ${SHARED}`);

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
await row("TypeScript client").getByRole("listitem").filter({ hasText: "First call" }).getByRole("img", { name: "passed" }).waitFor();

await go("Home");
await page.getByRole("heading", { name: "Verified" }).waitFor();

await go("Activity", "Changes");
await page.getByRole("button", { name: /^Diff of/ }).click();
await see("+Buy oat milk");
await lookEveryWay(page, "first-diff");
await page.keyboard.press("Escape");
assert.match(read("notes.txt"), /oat milk/);
await page.getByRole("button", { name: /^Undo/ }).click();
await see("Undid the change to notes.txt.");
assert.equal(read("notes.txt"), "Buy milk\nCall the plumber\n");

await go("Access", "Clients");
await press("Revoke TypeScript client");
await confirm("Revoke");
await see("No client is connected");
await assert.rejects(client.callTool({ name: "overview", arguments: {} }));

console.log("passed");
await client.close();
await browser.close();
