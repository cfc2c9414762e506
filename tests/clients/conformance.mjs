// Runs scenarios of the official conformance suite, and prints every check as JSON.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync } from "node:fs";
import http from "node:http";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { passConsent } from "./consent.mjs";

const manifest = createRequire(import.meta.url).resolve("@modelcontextprotocol/conformance/package.json");
const suite = join(dirname(manifest), JSON.parse(readFileSync(manifest)).bin.conformance);
const [role, gate, ...rest] = process.argv.slice(2);

async function run(args, onLine = () => {}) {
  const results = mkdtempSync("conformance-");
  const child = spawn(process.execPath, [suite, role, ...args, "--output-dir", results], { stdio: ["ignore", "pipe", "inherit"] });
  createInterface({ input: child.stdout }).on("line", onLine);
  await once(child, "close");
  const files = readdirSync(results, { recursive: true }).filter((file) => file.endsWith("checks.json"));
  return files.flatMap((file) => JSON.parse(readFileSync(join(results, file))));
}

// The suite can't send a token, so a proxy adds one and leaves all else as it is.
async function testServer(scenarios) {
  const proxy = http.createServer((request, response) => {
    const headers = [...request.rawHeaders, "Authorization", `Bearer ${process.env.TOKEN}`];
    const onward = http.request(gate + request.url, { method: request.method, headers }, (answer) => {
      answer.pipe(response.writeHead(answer.statusCode, answer.rawHeaders));
    });
    request.pipe(onward.on("error", () => response.destroy()));
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  const checks = {};
  for (const name of scenarios) {
    const [scenario, revision] = name.split("@");
    const url = `http://127.0.0.1:${proxy.address().port}/mcp`;
    checks[name] = await run(["--url", url, "--scenario", scenario, "--spec-version", revision]);
  }
  proxy.closeAllConnections();
  proxy.close();
  return checks;
}

async function testAuthorization([clientId, port]) {
  const args = ["--url", gate, "--client-id", clientId, "--resource", `${gate}/mcp`, "--port", port];
  const checks = await run(args, async (line) => {
    const page = line.match(/http\S+\/authorize\?\S+/);
    if (page) await fetch(await passConsent(page[0], process.env.PASSPHRASE));
  });
  return { authorization: checks };
}

// Here the suite is a provider, and edgeward its client.
async function testClient(scenarios) {
  const command = `${process.execPath} ${join(import.meta.dirname, "add-provider.mjs")}`;
  const checks = {};
  for (const scenario of scenarios) checks[scenario] = await run(["--command", command, "--scenario", scenario, "--timeout", "240000"]);
  return checks;
}

const test = { server: testServer, authorization: testAuthorization, client: testClient }[role];
console.log(JSON.stringify(await test(rest)));
