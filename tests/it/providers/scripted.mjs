// A provider that does what the real ones won't: it changes, floods, hangs and leaks.
// Its folder holds `tools.json`, an optional `mode`, and the `log` of what it was sent.
import { appendFileSync, existsSync, readFileSync, writeSync } from "node:fs";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const [folder, port] = process.argv.slice(2);
const read = (name) => (existsSync(`${folder}/${name}`) ? readFileSync(`${folder}/${name}`, "utf8") : "");
const log = (entry) => appendFileSync(`${folder}/log`, `${JSON.stringify(entry)}\n`);
// A string `raw:X` is written as a bare X.
const encode = (message) => JSON.stringify({ jsonrpc: "2.0", ...message }).replace(/"raw:([^"]*)"/g, "$1");
// And `byte:e9` as that byte, which is no UTF-8.
const bytesOf = (text) => (text.includes("byte:e9") ? Buffer.from(text.replace("byte:e9", "\xe9"), "latin1") : text);
const send = (message) => process.stdout.write(bytesOf(`${encode(message)}\n`));
const text = (text) => ({ content: [{ type: "text", text }] });
const mode = read("mode");

async function answer({ method, params }) {
  if (method === "initialize") {
    const serverInfo = { name: "scripted", version: "1" };
    return { result: { protocolVersion: "2025-06-18", capabilities: { tools: { listChanged: true } }, serverInfo } };
  }
  if (method === "tools/list") {
    if (read("busy")) return { error: { code: -32603, message: "Try later" } };
    const [tools, at] = [JSON.parse(read("tools.json")), Number(params?.cursor ?? 0)];
    const end = at + Number(read("page") || 1);
    return { result: { tools: tools.slice(at, end), nextCursor: end < tools.length ? `${end}` : undefined } };
  }
  if (method !== "tools/call") {
    if (mode === "strict") process.exit(1);
    return { error: { code: -32601, message: "Method not found" } };
  }
  const { until, announce, bytes, cut, result, error } = params.arguments ?? {};
  while (until && !existsSync(`${folder}/${until}`)) await sleep(20);
  if (announce) send({ method: "notifications/tools/list_changed" });
  if (cut) return { result: text("ok 😀".slice(0, -1)) };
  return error ? { error } : { result: result ?? text(bytes ? "x".repeat(bytes) : params.name) };
}

function flood(descriptor, chunk) {
  const bytes = Buffer.from(chunk.repeat(1000));
  for (;;) {
    try {
      writeSync(descriptor, bytes);
    } catch (error) {
      if (error.code !== "EAGAIN") throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
    }
  }
}

log({ started: process.pid });
if (mode === "leak") {
  console.error(`\x1b[2Jcan't sign in with ${process.env.API_TOKEN} or ${process.argv.at(-1)}`);
  process.exit(3);
}
if (mode === "flood-stderr") flood(2, "noise\n");
if (mode === "flood-garbage") flood(1, "not json\n");
if (mode === "flood-one-line") flood(1, "x".repeat(64));
if (mode === "flood-notices") flood(1, '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}\n');

if (Number(port)) {
  createServer(async (request, response) => {
    if (request.method !== "POST") return void response.writeHead(405).end();
    const message = JSON.parse(Buffer.concat(await request.toArray()));
    log({ ...message, url: request.url, headers: request.headers });
    if (message.id === undefined) return void response.writeHead(202).end();
    const body = encode({ id: message.id, ...(await answer(message)) });
    if (mode === "events") return void response.writeHead(200, { "content-type": "text/event-stream" }).end(bytesOf(`data: ${body}\n\n`));
    response.writeHead(200, { "content-type": "application/json" }).end(bytesOf(body));
  }).listen(port, "127.0.0.1", () => console.error("listening"));
} else {
  for await (const line of createInterface({ input: process.stdin })) {
    const message = JSON.parse(line);
    log(message);
    if (message.id !== undefined && mode !== "silent") answer(message).then((body) => send({ id: message.id, ...body }));
  }
}
