"""An MCP client that adds as little time as it can, and ways to time it."""

import http.client
import json
import re
import statistics
import subprocess
import tempfile
import time
from urllib.parse import urlsplit

REVISION = "2025-11-25"
HELLO = {
    "protocolVersion": REVISION,
    "capabilities": {},
    "clientInfo": {"name": "bench", "version": "1"},
}


# For wrk: posts one body, and counts the answers that lack the expected text.
CHECK = """
function setup(thread) only = thread end
function init(args) wrk.method, wrk.body, expected, wrong = "POST", args[1], args[2], 0 end
function response(status, _, body)
  if status ~= 200 or not body:find(expected, 1, true) then wrong = wrong + 1 end
end
function done() print("wrong answers: " .. only:get("wrong")) end
"""


def message(method, params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


def text_of(result):
    text = "\n".join(block.get("text", "") for block in result["content"])
    assert not result.get("isError"), text
    return text


def milliseconds(work):
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def median(work, times):
    return statistics.median(milliseconds(work) for _ in range(times))


class Client:
    def __init__(self, url, token, prefix=""):
        self.url, self.prefix = url, prefix
        self.http = http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)
        self.headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }
        self.request("initialize", HELLO)
        self.headers["MCP-Protocol-Version"] = REVISION

    def request(self, method, params):
        body = message(method, params).encode()
        self.http.request("POST", urlsplit(self.url).path, body, self.headers)
        response = self.http.getresponse()
        answer = response.read()
        assert response.status == 200, answer
        if session := response.getheader("Mcp-Session-Id"):
            self.headers["Mcp-Session-Id"] = session
        if response.getheader("Content-Type", "").startswith("text/event-stream"):
            answer = re.findall(rb"^data: ?(\{.*)", answer, re.MULTILINE)[-1]
        return json.loads(answer)["result"]

    def call(self, tool, **arguments):
        return text_of(self.result(tool, **arguments))

    def result(self, tool, **arguments):
        return self.request("tools/call", {"name": self.prefix + tool, "arguments": arguments})

    def expect(self, part, tool, **arguments):
        text = self.call(tool, **arguments)
        assert part in text, f"{tool} {arguments}: no {part!r} in {text[:500]}"
        return text

    def rate(self, method, params, part, seconds=3):
        """Answers a second over 16 connections. wrk checks that each one holds `part`."""
        headers = [word for item in self.headers.items() for word in ("-H", ": ".join(item))]
        with tempfile.NamedTemporaryFile("w", buffering=1) as script:
            script.write(CHECK)
            command = ["wrk", "-t1", "-c16", f"-d{seconds}s", "-s", script.name, *headers, self.url]
            command += ["--", message(method, params), part]
            report = subprocess.check_output(command, text=True)
        assert "Socket errors" not in report and "wrong answers: 0\n" in report, report
        return float(re.search(r"Requests/sec:\s+(\S+)", report)[1])
