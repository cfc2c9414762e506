// Two copies of a small real extension, each with an origin of its own. The first gets a token.
import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { chromium } from "playwright-core";

const [edgeward, url, unbound] = process.argv.slice(2);
const folders = ["own", "other"].map((name) => {
  mkdirSync(name);
  // With no host permission, the browser insists on CORS.
  const manifest = { manifest_version: 3, name, version: "1", background: { service_worker: "worker.js" } };
  writeFileSync(`${name}/manifest.json`, JSON.stringify(manifest));
  writeFileSync(
    `${name}/worker.js`,
    `self.overview = async ({ url, token }) => {
      const headers = { authorization: "Bearer " + token, "content-type": "application/json" };
      const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "overview" } });
      const response = await fetch(url, { method: "POST", headers, body });
      return { status: response.status, text: await response.text() };
    };`,
  );
  return resolve(name);
});
const context = await chromium.launchPersistentContext(resolve("profile"), {
  executablePath: process.env.CHROMIUM,
  ignoreDefaultArgs: ["--disable-extensions"],
  args: ["--disable-gpu", "--disable-quic", `--disable-extensions-except=${folders}`, `--load-extension=${folders}`],
});
while (context.serviceWorkers().length < 2) await context.waitForEvent("serviceworker", { timeout: 60_000 });
const [own, other] = context.serviceWorkers();
const origin = own.url().replace("/worker.js", "");
const token = execFileSync(edgeward, ["token", "create", "clipper", "--origin", origin], { encoding: "utf8" }).trim();
const ask = (worker, token) =>
  worker.evaluate(async (asked) => {
    while (!self.overview) await new Promise((go) => setTimeout(go, 20));
    return self.overview(asked);
  }, { url, token });
console.log(JSON.stringify({ token, own: await ask(own, token), other: await ask(other, token), unbound: await ask(own, unbound) }));
await context.close();
