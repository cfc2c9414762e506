"""Lists the tools and makes the given calls, on both protocols. Prints what came."""

import json
import os
import sys

import anyio
import httpx2
from mcp import Client


class Bearer(httpx2.Auth):
    def auth_flow(self, request):
        request.headers["authorization"] = f"Bearer {os.environ['TOKEN']}"
        yield request


async def main(url, calls):
    reports = []
    for mode in ["legacy", "auto"]:
        async with Client(url, auth=Bearer(), mode=mode) as client:
            tools = [tool.name for tool in (await client.list_tools()).tools]
            results = [await client.call_tool(**call) for call in json.loads(calls)]
            reports.append({"tools": tools, "errors": [bool(one.is_error) for one in results]})
    print(json.dumps(reports))


anyio.run(main, *sys.argv[1:])
