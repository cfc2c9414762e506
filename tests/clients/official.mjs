// The official TypeScript client, from discovery to a tool call.
import assert from "node:assert/strict";
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";
import { passConsent } from "./consent.mjs";

/** Signs in. `approve` takes the consent page's URL and returns the callback's. */
export async function connect(url, { approve, revision, redirectUrl = "http://127.0.0.1:1/callback" }) {
  const kept = { consents: 0 };
  const authProvider = {
    redirectUrl,
    clientMetadata: { client_name: "TypeScript client", redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
    clientInformation: () => kept.client,
    saveClientInformation: (client) => void (kept.client = client),
    tokens: () => kept.tokens,
    saveTokens: (tokens) => void (kept.tokens = tokens),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
    discoveryState: () => kept.discovery,
    saveDiscoveryState: (discovery) => void (kept.discovery = discovery),
    async redirectToAuthorization(page) {
      kept.consents += 1;
      kept.callback = await approve(page);
    },
  };
  const options = revision === "2026-07-28" ? { versionNegotiation: { mode: { pin: revision } } } : {};
  const newClient = () => new Client({ name: "test", version: "1" }, options);
  const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });

  const first = newTransport();
  await assert.rejects(newClient().connect(first), UnauthorizedError);
  await first.finishAuth(kept.callback.searchParams);
  const client = newClient();
  await client.connect(newTransport());
  return { client, kept };
}

if (import.meta.filename === process.argv[1]) {
  const [url, revision] = process.argv.slice(2);
  const { client, kept } = await connect(url, { revision, approve: (page) => passConsent(page, process.env.PASSPHRASE) });
  const before = kept.tokens;
  // With its access token revoked, the client has to refresh.
  const body = new URLSearchParams({ client_id: kept.client.client_id, token: before.access_token });
  assert.equal((await fetch(new URL("/revoke", url), { method: "POST", body })).status, 200);
  const { tools } = await client.listTools();
  const read = await client.callTool({ name: "read_text_file", arguments: { path: "hello.txt" } });
  console.log(
    JSON.stringify({
      revision: client.getNegotiatedProtocolVersion(),
      consents: kept.consents,
      refreshed: kept.tokens.refresh_token !== before.refresh_token,
      tools: tools.map((tool) => tool.name),
      text: read.content[0].text,
    }),
  );
  await client.close();
}
