"""The official Python client, from discovery to a tool call."""

import html
import json
import os
import re
import sys
from urllib.parse import urljoin

import anyio
import httpx2
from mcp import Client
from mcp.client.oauth import BrowserAuth, InMemoryOAuthStore, StoredTokens


class WatchedStore(InMemoryOAuthStore):
    tokens = None

    async def compare_and_set(self, key, expected, value, ttl):
        if key.kind == "tokens" and value:
            self.tokens = StoredTokens.model_validate_json(value).tokens
        return await super().compare_and_set(key, expected, value, ttl)


async def main(url, mode):
    store, consents = WatchedStore(), []

    async def browse(start):
        consents.append(start)
        page = await browser.get(start)
        hidden = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)">', page.text)
        form = {name: html.unescape(value) for name, value in hidden}
        form["passphrase"] = os.environ["PASSPHRASE"]
        await browser.post(urljoin(url, "/authorize"), data=form)

    async def open_url(start):
        tasks.start_soon(browse, start)

    auth = BrowserAuth("Python client", store=store, open_url=open_url)
    async with (
        httpx2.AsyncClient(follow_redirects=True, timeout=60) as browser,
        anyio.create_task_group() as tasks,
        Client(url, auth=auth, mode=mode) as client,
    ):
        before = store.tokens
        # With its access token revoked, the client has to refresh.
        revocation = {"client_id": before.client.client_id, "token": before.access_token}
        (await browser.post(urljoin(url, "/revoke"), data=revocation)).raise_for_status()
        listed = await client.list_tools()
        read = await client.call_tool("read_text_file", {"path": "hello.txt"})
        report = {
            "revision": client.protocol_version,
            "consents": len(consents),
            "refreshed": store.tokens.refresh_token != before.refresh_token,
            "tools": [tool.name for tool in listed.tools],
            "text": read.content[0].text,
        }
    print(json.dumps(report))


anyio.run(main, *sys.argv[1:])
