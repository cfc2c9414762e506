// What the panel says is what happened.
import assert from "node:assert/strict";
import { launch } from "../browser.mjs";
import { CONFIG, edgeward, GATE, json, newClient, openPanel, read, SHARED, write } from "./support.mjs";

const call = await newClient("tester");
const browser = await launch();
const { page, go, button, press, confirm, see, card, row, dialog } = await openPanel(browser);
const tester = async () => (await json("clients", "list")).clients.find(({ name }) => name === "tester");

// A form saves all or nothing, and its fault is beside it, in the owner's own spelling.
await go("Access", "Clients");
await press("Limits of tester");
await dialog.getByLabel("Only these folders").fill(SHARED);
await dialog.getByLabel("Expires after").fill("next week");
await confirm("Save");
await see(/^next week is no length of time/, dialog.getByRole("alert").locator(".."));
assert.deepEqual((await tester()).folders, []);
await confirm("Close");

await edgeward("commands", "add", "make test");
await edgeward("commands", "add", "--exact", "make test");
await go("Access", "Commands");
await press("Remove exactly make test");
await see("Removed make test.");
assert.deepEqual((await json("commands", "list")).commands, [{ prefix: "make test" }]);

// A --root folder is not shared for good by a trip through read-only.
await go("Access", "Folders");
await press("Make read-only");
await press("Allow changes");
await see("is writable.");
assert.ok(!read(CONFIG).includes(SHARED));

// A wrong secret is forgotten once the right one has been given.
const { client_id, client_secret, passphrase } = await json("credentials");
const post = (path, fields) => fetch(`${GATE}${path}`, { method: "POST", body: new URLSearchParams(fields), redirect: "manual" });
const redirect_uri = "http://127.0.0.1:1/callback";
const pkce = { code_challenge: "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM", code_challenge_method: "S256" };
const consent = await post("/authorize", { response_type: "code", client_id, redirect_uri, passphrase, ...pkce });
const code = new URL(consent.headers.get("location")).searchParams.get("code");
const exchange = { grant_type: "authorization_code", client_id, redirect_uri, code, code_verifier: "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk" };
await go("Connect", "Local clients");
await button("Copy Passphrase").waitFor();
assert.equal((await post("/token", { ...exchange, client_secret: "wrong" })).status, 401);
const failed = card("Recent attempts").getByRole("img", { name: "failed" });
await failed.waitFor();
assert.equal((await post("/token", { ...exchange, client_secret })).status, 200);
await failed.waitFor({ state: "detached" });

await newClient("brief", "--expires", "1s");
await go("Access", "Clients");
await edgeward("commands", "add", "make more");
await see(/^Expired$/, row("brief"));

await call("overview");
await go("Home");
await see("Verified", card("State"));
const good = read(CONFIG);
write(CONFIG, "[gate\n");
await page.reload();
await see("Needs attention", card("State"));
await see("config.toml", card("State"));
write(CONFIG, good);
for (const { id } of (await json("clients", "list")).clients) await edgeward("clients", "revoke", id);
await see("Ready", card("State"));
assert.doesNotMatch(await page.locator("body").innerText(), /client is connected|Verified/);

// An instance that does not answer is not shown as ready.
await page.context().setOffline(true);
await press("Pause");
await see("edgeward does not answer");
await see("No answer", page.getByRole("banner"));
await page.context().setOffline(false);
await see("Ready", page.getByRole("banner"));

console.log("passed");
await browser.close();
