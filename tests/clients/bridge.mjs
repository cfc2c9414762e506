// The official TypeScript client, through `edgeward bridge` as the printed settings start it.
// It says "connected", waits until a file says that the instance has restarted, and calls again.
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [settings, revision, restarted] = process.argv.slice(2);
const options = revision === "2026-07-28" ? { versionNegotiation: { mode: { pin: revision } } } : {};
const client = new Client({ name: "test", version: "1" }, options);
await client.connect(new StdioClientTransport(JSON.parse(settings).mcpServers.edgeward));
const { tools } = await client.listTools();
const image = await client.callTool({ name: "all__get-tiny-image", arguments: {} });
const weather = await client.callTool({ name: "all__get-structured-content", arguments: { location: "Chicago" } });
console.error("connected");

while (!existsSync(restarted)) await sleep(20);
const overview = await client.callTool({ name: "overview", arguments: {} });
console.log(
  JSON.stringify({
    revision: client.getNegotiatedProtocolVersion(),
    tools: tools.map((tool) => tool.name),
    image: image.content[1].mimeType,
    weather: weather.structuredContent,
    overview: overview.content[0].text,
  }),
);
await client.close();
