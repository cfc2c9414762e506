// Stands in for the owner's browser: fills in the consent form and returns where it redirects.
import assert from "node:assert/strict";

const unescape = (html) => html.replace(/&#(\d+);/g, (_, code) => String.fromCodePoint(code));

export async function passConsent(url, passphrase) {
  const page = await fetch(url, { redirect: "manual" });
  assert.equal(page.status, 200, page.headers.get("location") ?? "no consent page");
  const hidden = (await page.text()).matchAll(/<input type="hidden" name="(\w+)" value="([^"]*)">/g);
  const body = new URLSearchParams([...hidden].map(([, name, value]) => [name, unescape(value)]));
  body.set("passphrase", passphrase);
  const answer = await fetch(new URL("/authorize", url), { method: "POST", body, redirect: "manual" });
  assert.equal(answer.status, 303);
  return new URL(answer.headers.get("location"));
}
