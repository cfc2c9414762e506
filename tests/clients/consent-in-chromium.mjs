// The owner passes consent on a phone, for the official client.
import assert from "node:assert/strict";
import { callbackServer, launch, look, PHONE, strictPage } from "./browser.mjs";
import { connect } from "./official.mjs";

const browser = await launch();
const callback = await callbackServer();

async function approve(consentUrl) {
  const page = await strictPage(browser, { ...PHONE, javaScriptEnabled: false });
  await page.goto(consentUrl.href);
  await page.getByRole("button", { name: "Deny" }).click();
  await page.waitForURL("**/done");
  assert.equal(callback.visits.pop().url.searchParams.get("error"), "access_denied");

  await page.goto(consentUrl.href);
  assert.match(await page.locator("main").innerText(), /Let TypeScript client use your machine[^]*Returns to\s+http:\/\/localhost:\d+/);
  await look(page, "consent");
  await page.getByLabel("Observe").check();
  await page.getByLabel("Passphrase").fill("not the passphrase");
  await page.getByLabel("Passphrase").press("Enter");
  await page.getByRole("alert").waitFor();
  assert.ok(await page.getByLabel("Observe").isChecked());
  await page.emulateMedia({ colorScheme: "dark" });
  await look(page, "consent-wrong-dark");

  await page.getByLabel("Passphrase").fill(process.env.PASSPHRASE);
  await page.getByLabel("Passphrase").press("Enter");
  await page.waitForURL("**/done");
  const { method, url } = callback.visits.pop();
  assert.equal(method, "GET");
  return url;
}

const { client } = await connect(process.argv[2], { approve, redirectUrl: callback.url });
console.log((await client.callTool({ name: "overview", arguments: {} })).content[0].text);
await client.close();
await browser.close();
