// The owner opens an approval link on a phone. Prints what they were shown.
import assert from "node:assert/strict";
import { launch, look, PHONE, strictPage } from "./browser.mjs";

const browser = await launch();
const page = await strictPage(browser, { ...PHONE, javaScriptEnabled: false });
await page.goto(process.argv[2]);
assert.doesNotMatch(await page.content(), /mkdir/);
await look(page, "approval-locked");
await page.getByLabel("Passphrase").fill(process.env.PASSPHRASE);
await page.getByLabel("Passphrase").press("Enter");
const allow = page.getByRole("button", { name: "Allow once" });
await allow.waitFor();
console.log(await page.locator("main").innerText());
await look(page, "approval-request");
await allow.tap();
await page.getByRole("heading", { name: "Allowed once" }).waitFor();
await page.emulateMedia({ colorScheme: "dark" });
await look(page, "approval-done-dark");
await browser.close();
