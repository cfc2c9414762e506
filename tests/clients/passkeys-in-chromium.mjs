// The gate's own pages with a virtual authenticator: enrolment, sign-in, approvals and consent.
import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { launch, look, PHONE, strictPage } from "./browser.mjs";

const [invitation, consent, first, second, script] = process.argv.slice(2);
const panel = new URL("/owner", invitation).href;
const callback = http.createServer((_, response) => response.end("connected"));
await once(callback.listen(new URL(new URL(consent).searchParams.get("redirect_uri")).port, "127.0.0.1").unref(), "listening");

const browser = await launch();
const page = await strictPage(browser, { ...PHONE, ignoreHTTPSErrors: true });
// The panel has tests of its own.
await page.route(/\/owner\/.*\.(js|css)/, (route) => route.abort());
const devtools = await page.context().newCDPSession(page);
await devtools.send("WebAuthn.enable");
const options = { protocol: "ctap2", transport: "internal", hasResidentKey: true, hasUserVerification: true, isUserVerified: true };
const { authenticatorId } = await devtools.send("WebAuthn.addVirtualAuthenticator", { options });
let touches = 0;
devtools.on("WebAuthn.credentialAsserted", () => touches++);

const tap = (name) => page.getByRole("button", { name }).tap();
const heading = (name) => page.getByRole("heading", { name, exact: true }).waitFor();
const arrival = (url) => page.waitForResponse((response) => response.url() === url && response.request().method() === "GET");

async function lookAtAll(name) {
  for (const [size, viewport] of Object.entries({ desktop: { width: 1280, height: 800 }, phone: PHONE.viewport })) {
    await page.setViewportSize(viewport);
    for (const colorScheme of ["dark", "light"]) {
      await page.emulateMedia({ colorScheme });
      await look(page, `gate-${name}-${size}-${colorScheme}`);
    }
  }
}

await page.goto(new URL("/mcp", panel).href);
assert.equal(await page.locator("pre").innerText(), page.url());
await lookAtAll("address");

await page.goto(invitation);
await lookAtAll("enrol");
await tap("Make a passkey");
await page.waitForURL(panel);

// Signed in, the request shows at once, and only allowing it takes a touch.
await page.goto(script);
assert.match(await page.locator("pre").innerText(), /^\W*rm -rf proj'?$/m);
await lookAtAll("request");
await tap("Deny");
await heading("Denied");
assert.equal(await page.getByRole("button").count(), 0);
await page.getByText("Change your answer").tap();
await page.getByRole("button", { name: "Allow once" }).waitFor();
await lookAtAll("denied");
await page.goto(first);
await page.goBack();
await heading("Denied");
await page.goto(first);
await page.context().setOffline(true);
await tap("Allow once");
await page.getByRole("alert").getByText("edgeward did not answer").waitFor();
await page.context().setOffline(false);
await devtools.send("WebAuthn.setUserVerified", { authenticatorId, isUserVerified: false });
await tap("Allow once");
await page.getByRole("alert").getByText("No passkey was used").waitFor();
assert.ok(await page.getByLabel("Passphrase").isVisible());
await lookAtAll("no-touch");
await devtools.send("WebAuthn.setUserVerified", { authenticatorId, isUserVerified: true });
assert.equal(touches, 0);
await page.getByRole("button", { name: "Allow once" }).dblclick();
await heading("Allowed once");
await lookAtAll("allowed");
assert.equal(touches, 1);

// As in a chat's own browser, which has no cookie.
await page.context().clearCookies();
await page.goto(second);
await lookAtAll("unlock");
await page.getByLabel("Keep this browser signed in").uncheck();
await tap("Show the request");
await tap("Allow for an hour");
await heading("Allowed for an hour");
assert.deepEqual([touches, await page.context().cookies()], [2, []]);

await page.goto(`${panel}#access`);
await lookAtAll("sign-in");
await Promise.all([arrival(panel), tap("Use a passkey")]);
await page.getByLabel("Passphrase").waitFor({ state: "detached" });
assert.deepEqual([touches, page.url()], [3, `${panel}#access`]);

await page.context().clearCookies();
await page.goto(consent);
await lookAtAll("consent");
await tap("Approve");
await page.waitForURL(/callback\?code=/);
assert.deepEqual([touches, (await page.context().cookies()).length], [4, 1]);

// The passphrase stays the way back in.
await page.goto(consent);
await page.getByText("Use the passphrase").tap();
await page.getByLabel("Passphrase").fill(process.env.PASSPHRASE);
await page.getByLabel("Passphrase").press("Enter");
await page.waitForURL(/callback\?code=/);
assert.equal(touches, 4);
console.log("touched");
await browser.close();
