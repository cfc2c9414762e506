// Lists the tools and makes the given calls, with each official TypeScript client. Prints what came.
import * as current from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, calls] = process.argv.slice(2);
const info = { name: "test", version: "1" };
const pinned = { versionNegotiation: { mode: { pin: "2026-07-28" } } };
const reports = [];
for (const [client, Transport] of [
  [new Client(info), StreamableHTTPClientTransport],
  [new current.Client(info), current.StreamableHTTPClientTransport],
  [new current.Client(info, pinned), current.StreamableHTTPClientTransport],
]) {
  const headers = { authorization: `Bearer ${process.env.TOKEN}` };
  await client.connect(new Transport(new URL(url), { requestInit: { headers } }));
  const tools = (await client.listTools()).tools.map((tool) => tool.name);
  const errors = [];
  for (const call of JSON.parse(calls)) errors.push((await client.callTool(call)).isError === true);
  reports.push({ tools, errors });
  await client.close();
}
console.log(JSON.stringify(reports));
