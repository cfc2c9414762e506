// Several edges, and the truth about one that does not work.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { launch } from "../browser.mjs";
import { json, lookEveryWay, openPanel } from "./support.mjs";

const [credentials] = process.argv.slice(2);
const origin = "https://mcp.example.com";
const browser = await launch();
const { page, go, press, confirm, see, card } = await openPanel(browser);
const running = async () => (await json("status")).edges.map(({ kind }) => kind);
const edge = (name) => card("Edges").locator("li:not([inert])", { has: page.locator(".title", { hasText: name }) });
const toast = page.getByRole("status");
const uploads = () => readdirSync(join(process.env.HOME, ".edgeward/uploads")).length;

async function use(name, { url, file, place }) {
  await page.getByRole("radio", { name: new RegExp(`^${name}`) }).check();
  if (url) await page.getByRole("textbox", { name: "Public URL" }).fill(url);
  if (file) await page.getByLabel("Credentials file", { exact: true }).setInputFiles(file);
  if (place) await page.getByRole("radio", { name: place }).check();
  await press("Use this edge");
  await see("is saved", toast);
  assert.equal(await toast.locator(".good").count(), 0);
}

// Home's first advice is a button.
await press("Use a quick tunnel");
await see("Quick tunnel is saved", toast);
assert.deepEqual(await running(), ["quick"]);

await go("Settings", "Edges");
await use("Your own proxy", { url: origin, place: "In its place" });
await see(/^(Ready|Verified)$/, edge("Your own proxy"));

await use("Cloudflare tunnel", { url: "tunnel.example.com", file: credentials });
assert.deepEqual(await running(), ["external", "cloudflare"]);
for (const name of ["Your own proxy", "Cloudflare tunnel"]) await edge(name).getByRole("img", { name: "Availability and latency" }).waitFor();
await see(/^\d+(\.\d)?%$/, edge("Your own proxy"));
await lookEveryWay(page, "edges-two");
await press("Remove Cloudflare tunnel");
await confirm("Remove");
await see("Removed Cloudflare tunnel.");
assert.deepEqual(await running(), ["external"]);

// Neither a missing program nor a name that leads nowhere is green, and each has a way back.
await use("Tailscale Funnel", { place: "In its place" });
await see("does not work", toast);
await use("Your own proxy", { url: "asdf" });
await see("Needs attention", edge("Your own proxy"));
assert.equal(await card("Edges").locator(".badge.good").count(), 0);
await lookEveryWay(page, "edges-broken");
await press("Switch back");
await see(`${origin}/mcp`, edge("Your own proxy"));

// An uploaded secret outlasts all those switches, and another of its kind.
await use("Cloudflare tunnel", { url: "tunnel.example.com", place: "In its place" });
await use("Cloudflare tunnel", { url: "tunnel.example.com", file: credentials });
await use("This machine only", {});
assert.equal(uploads(), 2);
await press("Delete the Cloudflare credentials file");
await confirm("Delete");
await see("Deleted");
assert.equal(uploads(), 0);

console.log("passed");
await browser.close();
