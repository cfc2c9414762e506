// A new user on a phone, from outside: connects a chat, makes a passkey, gets a notice, approves with
// one touch, reads a run, takes it back, pauses and revokes. They type the passphrase once.
import assert from "node:assert/strict";
import dns from "node:dns";
import { once } from "node:events";
import { existsSync } from "node:fs";
import http from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { callbackServer, launch, PHONE, strictPage } from "../browser.mjs";
import { connect } from "../official.mjs";
import { caller, hands, json, lookEveryWay, openPanel, read, SHARED, write } from "./support.mjs";

const [host, address] = process.argv.slice(2);
const origin = `https://${host}`;
const { lookup } = dns;
dns.lookup = (name, ...rest) => lookup(name === host ? address : name, ...rest);
const browser = await launch(`--host-resolver-rules=MAP ${host} ${address}`);

// Stands in for ntfy. One on this machine can be added only there.
const ntfy = http.createServer(async (request, response) => {
  const body = await text(request);
  const link = request.headers.click ?? body.match(/https:[^"\s]+/)?.[0];
  response.end("{}");
  ntfy.emit(link?.includes("/approve/") ? "approval" : "notice", link, body);
});
await once(ntfy.listen(0, "127.0.0.1").unref(), "listening");
const machine = await openPanel(browser);
await machine.page.getByRole("link", { name: "Get notifications" }).click();
await machine.page.getByLabel("Topic URL").fill(`http://127.0.0.1:${ntfy.address().port}/my-topic`);
await machine.press("Add");
await machine.dialog.getByRole("img", { name: /^QR code/ }).waitFor();
await Promise.all([once(ntfy, "notice"), machine.confirm("Test")]);
await machine.see("Sent.", machine.dialog);
await lookEveryWay(machine.page, "phone-subscribe");

const { page, go, button, see, card, row, dialog } = hands(await strictPage(browser, { ...PHONE, ignoreHTTPSErrors: true }));
const tap = (name, within) => button(name, within).tap();
const devtools = await page.context().newCDPSession(page);
await devtools.send("WebAuthn.enable");
const options = { protocol: "ctap2", transport: "internal", hasResidentKey: true, hasUserVerification: true, isUserVerified: true };
const { authenticatorId } = await devtools.send("WebAuthn.addVirtualAuthenticator", { options });
let [touches, passphrases] = [0, 0];
devtools.on("WebAuthn.credentialAsserted", () => touches++);
page.on("request", (request) => (passphrases += /passphrase(=[^&]|":)/.test(request.postData() ?? "")));

const callback = await callbackServer();
async function approve(consent) {
  await page.goto(consent.href);
  await page.getByLabel("Passphrase").fill(process.env.PASSPHRASE);
  await tap("Approve");
  await page.waitForURL("**/done");
  return callback.visits.pop().url;
}
const { client, kept } = await connect(`${origin}/mcp`, { approve, redirectUrl: callback.url });
const call = async (name, args = {}) => (await client.callTool({ name, arguments: args })).content[0].text;

await page.goto(`${origin}/owner`);
await button("Add a passkey").waitFor();
await lookEveryWay(page, "phone-new");
await tap("Add a passkey");
await see("Added a passkey.");

// It can go on the home screen.
const { errors, data } = await devtools.send("Page.getAppManifest");
const manifest = JSON.parse(data);
assert.deepEqual([errors, manifest.start_url, manifest.display], [[], "/owner", "standalone"]);
for (const { src, type } of manifest.icons) assert.equal((await fetch(origin + src)).headers.get("content-type"), type);

// From here on the session comes from the passkey, as it does once the passphrase is 12 hours old.
await page.context().clearCookies();
await page.reload();
await tap(/passkey/);
await card("State").waitFor();
assert.equal(touches, 1);

const before = "export function total(items) {\n  return items.reduce((sum, item) => sum + item.price, 0);\n}\n";
write("shop/cart.js", before);
write("shop/old.txt", "Not needed\n");
await call("edit_file", { path: "shop/cart.js", edits: [{ oldText: "item.price", newText: "item.price * item.count" }] });
await call("write_file", { path: "shop/NOTES.md", content: "The total now counts each item.\n" });
await call("delete_path", { path: "shop/old.txt" });

const [[link, notice]] = await Promise.all([once(ntfy, "approval"), call("run_cmd", { command: "sleep 0.1" })]);
assert.doesNotMatch(notice, /sleep/);
await page.goto(link);
await tap("Allow once");
await page.getByRole("heading", { name: "Allowed once" }).waitFor();
assert.equal(touches, 2);
assert.doesNotMatch(await call("run_cmd", { command: "sleep 0.1" }), /approve/);

// The next request is pushed to the open app.
await page.goto(`${origin}/owner`);
await card("State").waitFor();
await call("run_cmd", { command: "sleep 0.2" });
await card("Waiting for you").waitFor();
await lookEveryWay(page, "phone-request");
await tap("Allow once");
await see("Allowed.");
assert.equal(touches, 3);

await card("Latest work").getByRole("link").tap();
for (const line of ["sum + item.price * item.count", "+The total now counts", "-Not needed"]) await see(line, card("Files"));
await see("sleep 0.1", card("Commands"));
await lookEveryWay(page, "phone-run");
await tap("Undo this run");
await see("Undone");
assert.deepEqual([read("shop/cart.js"), read("shop/old.txt"), existsSync(join(SHARED, "shop/NOTES.md"))], [before, "Not needed\n", false]);
await lookEveryWay(page, "phone-run-undone");

await tap("Pause");
await button("Resume").waitFor();
assert.match(await call("overview"), /paused/);

// No page offers, or asks for, what only the machine may do.
page.on("response", (response) => assert.ok(response.status() !== 403 || response.url().endsWith("/pause"), response.url()));
const PAGES = { Home: [""], Connect: ["Gemini", "Local clients"], Access: ["Folders", "Providers", "Clients"], Settings: ["Edges", "Devices", "Notifications"] };
for (const [name, tabs] of Object.entries(PAGES)) {
  for (const tab of tabs) {
    await go(name, tab);
    await lookEveryWay(page, `phone-${name}-${tab}`);
  }
}

await go("Access", "Clients");
assert.match(await caller(kept.tokens.access_token)("overview"), /paused/);
await tap("Revoke TypeScript client");
await tap("Revoke", dialog);
await see("No client is connected");
assert.equal(await caller(kept.tokens.access_token)("overview"), "HTTP 401");
assert.deepEqual({ touches, passphrases }, { touches: 3, passphrases: 1 });

// Where no touch can be had, the passphrase does.
await devtools.send("WebAuthn.setUserVerified", { authenticatorId, isUserVerified: false });
page.removeAllListeners("response");
await tap("Resume");
await dialog.getByLabel("Passphrase").fill("wrong");
await tap("Confirm");
await Promise.all([see("That is not the passphrase", dialog), see("edgeward credentials", dialog)]);
await lookEveryWay(page, "phone-passphrase");
await dialog.getByLabel("Passphrase").fill(process.env.PASSPHRASE);
await tap("Confirm");
await see("Resumed.");
assert.equal((await json("status")).paused, false);

await machine.confirm("Close");
await machine.go("Settings", "Devices");
await machine.press("Add a phone");
assert.ok((await machine.copy("Link")).startsWith(`${origin}/owner/enrol#`));
await lookEveryWay(machine.page, "phone-invite");

await go("Settings", "Devices");
await tap(/^Sign out/, row("This one"));
await page.getByRole("heading", { name: "Signed out" }).waitFor();

console.log("passed");
await client.close();
await browser.close();
