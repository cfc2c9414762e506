// The client for the conformance suite: has the running edgeward add the server, sign in and call it.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createInterface } from "node:readline";

const url = process.argv[2];
const name = `p${new URL(url).port}`;
const { client_id, client_secret, toolCalls } = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const edgeward = (...args) => JSON.parse(execFileSync(process.env.EDGEWARD, ["--json", ...args]));

async function signIn(...scope) {
  if (client_id) writeFileSync(name, client_secret);
  const flags = client_id ? ["--client-id", client_id, "--client-secret-file", name] : [];
  const login = spawn(process.env.EDGEWARD, ["providers", "login", name, ...flags, ...scope]);
  // The suite's consent page sends the browser straight back.
  createInterface({ input: login.stderr }).on("line", (line) => (/^ +http/.test(line) ? fetch(line.trim()) : console.error(line)));
  const [code] = await once(login, "close");
  return code === 0;
}

try {
  const { sign_in } = edgeward("providers", "add", name, "--url", url);
  // As an owner would, it tries a second time.
  if (sign_in === "needed" && !(await signIn())) await signIn();
  const served = edgeward("providers", "tools", name).tools.filter(({ standing }) => standing === "pinned");
  for (const call of toolCalls ?? served.map(({ tool }) => ({ name: tool, arguments: { a: 1, b: 2 } }))) {
    const words = ["call", served.find(({ tool }) => tool === call.name).name, JSON.stringify(call.arguments)];
    const advice = spawnSync(process.env.EDGEWARD, words, { encoding: "utf8" }).stdout.match(/providers login \w+(?: --scope '?([^`']+))?/);
    if (advice) {
      await signIn(...(advice[1] ? ["--scope", advice[1]] : []));
      spawnSync(process.env.EDGEWARD, words);
    }
  }
} finally {
  edgeward("providers", "remove", name);
}
