"""Everything else that edgeward does. Each row is yielded as its name and its milliseconds."""

import base64
import hashlib
import json
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import parse_qs, urlencode, urlsplit

from client import HELLO, median, message, milliseconds, text_of
from data import numbered_lines, photo
from servers import Edgeward

# The smallest MCP server there is, so that the difference is all edgeward's.
ECHO_SERVER = """
import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    if "id" not in asked:
        continue
    result = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "echo", "version": "1"}},
        "tools/list": {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "echoed"}]},
    }.get(asked["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
    print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
"""


def measure(binary, data, source):
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        with Edgeward(binary, [work, *filter(None, [source])]) as server:
            client = server.connect()
            yield from reading(client, work)
            yield from changing(client, work)
            if source:
                yield from searching(client, source.resolve())
            yield from tasks(server, client)
            yield from providers(server, client)
            yield from signing_in(server)
            yield from owning(server)


def reading(client, work):
    yield "`overview`", median(lambda: client.expect(str(work), "overview"), 100)
    with open(work / "big.log", "w") as log:
        log.writelines([numbered_lines(32 << 20)] * 64 + ["the end\n"])
    tail = {"path": "big.log", "tail": 100}
    yield (
        "`tail` of a 2 GB log",
        median(lambda: client.expect("the end", "read_text_file", **tail), 20),
    )
    (work / "big.log").unlink()
    for width, height in [(640, 480), (4000, 3000)]:
        (work / "photo.png").write_bytes(photo(width, height))

        def look():
            blocks = client.result("read_image", path="photo.png")["content"]
            assert 0 < sum(len(block.get("data", "")) for block in blocks) < 1_000_000

        yield f"`read_image`, {width} by {height} PNG", median(look, 5)


def changing(client, work):
    for label, size, times in [("4 KB", 4 << 10, 50), ("30 MB", 30 << 20, 5)]:
        file, text = work / "edited.txt", numbered_lines(size)
        file.write_text(text)
        edit = {"path": file.name, "edits": [{"oldText": "line 000000042", "newText": "changed"}]}
        edits, undos = [], []
        for _ in range(times):
            edits.append(milliseconds(lambda e=edit: client.expect("+changed", "edit_file", **e)))
            undos.append(milliseconds(lambda: client.call("undo_change")))
            assert file.read_text() == text
        yield f"`edit_file`, {label}", statistics.median(edits)
        yield f"`undo_change`, {label}", statistics.median(undos)


def searching(client, source):
    files = sum(path.is_file() for path in source.rglob("*"))
    for tool, query, part in [
        ("find_path", "readme", "README"),
        ("search_content", "qu+i+z+ical", ""),
    ]:
        where = {"query": query, "path": str(source)}
        timed = median(lambda t=tool, p=part, w=where: client.expect(p, t, **w), 5)
        yield f"`{tool}`, a source tree of {files:,} files", timed


def tasks(server, client):
    server.run("commands", "add", "seq")
    yield (
        "`run_cmd` of an added command",
        median(lambda: client.expect("3", "run_cmd", command="seq 3"), 50),
    )
    long = {"command": "seq 5000000"}
    yield (
        "`run_cmd` that prints 39 MB",
        median(lambda: client.expect("5000000", "run_cmd", **long), 3),
    )
    task = re.search(r"task-\w+", client.call("run_cmd", **long))[0]
    page = {"id": task, "waitSeconds": 0}
    yield (
        "`task_output`, one page of that",
        median(lambda: client.expect("1234", "task_output", **page), 20),
    )


def providers(server, client):
    script = server.home / "echo.py"
    script.write_text(ECHO_SERVER)
    command = [sys.executable, str(script)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:

        def ask(method, params):
            child.stdin.write(message(method, params).encode() + b"\n")
            child.stdin.flush()
            return json.loads(child.stdout.readline())["result"]

        def directly():
            assert text_of(ask("tools/call", {"name": "echo"})) == "echoed"

        ask("initialize", HELLO)
        yield "A stdio server's tool, called directly", median(directly, 1000)
    server.run("providers", "add", "echo", "--", *command)
    yield "The same as a provider", median(lambda: client.expect("echoed", "echo__echo"), 1000)


def signing_in(server):
    http, credentials = HTTPConnection(urlsplit(server.gate).netloc), server.json("credentials")

    def post(path, **fields):
        form = urlencode({**credentials, "redirect_uri": "http://localhost/", **fields}).encode()
        http.request("POST", path, form, {"Content-Type": "application/x-www-form-urlencoded"})
        response = http.getresponse()
        return response.getheader("Location"), response.read()

    challenge = base64.urlsafe_b64encode(hashlib.sha256(b"v").digest())
    pkce = {"code_challenge": challenge, "code_challenge_method": "S256"}
    code = parse_qs(urlsplit(post("/authorize", response_type="code", **pkce)[0]).query)["code"][0]
    tokens = json.loads(
        post("/token", grant_type="authorization_code", code=code, code_verifier="v")[1]
    )

    def refresh():
        _, answer = post(
            "/token", grant_type="refresh_token", refresh_token=tokens["refresh_token"]
        )
        assert b"access_token" in answer

    yield "Token refresh", median(refresh, 200)


def owning(server):
    def command(part, *args):
        def run():
            assert part in server.run(*args)

        return f"`edgeward {' '.join(args)}`", median(run, 7)

    yield command("verified", "status")
    yield command("verified", "doctor", "--json")
    panel = HTTPConnection(urlsplit(server.panel).netloc)

    def post(path, key):
        panel.request("POST", path, b"{}", {"Authorization": f"Bearer {key}"})
        return json.load(panel.getresponse())

    session = post("/sign-in", server.json("panel", "--no-open")["url"].split("=")[1])["session"]

    def home():
        assert post("/api/status", session)["state"] and post("/api/health", session)["history"]

    yield "The data of the panel's Home", median(home, 20)
    with sqlite3.connect(server.home / ".edgeward/store.db") as store:
        store.execute("""
            WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 990000)
            INSERT INTO audit SELECT NULL, i, 'call', 'Claude', 'grant-1', 'funnel',
              'read_text_file', 'src/module-' || i || '.rs', 'ok', 100, 0 FROM n""")
    for part, args in [
        ("module-990000", []),
        ("module-7.rs", ["--search", "module-7.rs"]),
        ("bench", ["--kind", "owner"]),
    ]:
        name, ms = command(part, "audit", *args)
        yield f"{name}, a million rows", ms
