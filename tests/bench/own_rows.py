"""Everything else that edgeward does. Each row is yielded as its name and its milliseconds."""

import base64
import hashlib
import itertools
import json
import os
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import parse_qs, urlencode, urlsplit

import document_rows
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
    text = "echoed " * asked.get("params", {}).get("arguments", {}).get("times", 1)
    result = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "echo", "version": "1"}},
        "tools/list": {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": text}]},
    }.get(asked["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
    print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
"""


def measure(binary, data, source, scale):
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        with Edgeward(binary, [work, *filter(None, [source])]) as server:
            client = server.connect()
            yield from reading(client, work)
            yield from document_rows.measure(client, work, scale)
            yield from changing(client, work)
            yield from arranging(client, work)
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


def with_undo(client, times, part, tool, **arguments):
    """The median times of a change and of undoing it."""
    changes, undos = [], []
    for _ in range(times):
        changes.append(milliseconds(lambda: client.expect(part, tool, **arguments)))
        undos.append(milliseconds(lambda: client.expect("undoing", "undo_change")))
    return statistics.median(changes), statistics.median(undos)


def changing(client, work):
    for label, size, times in [("4 KB", 4 << 10, 50), ("30 MB", 30 << 20, 5)]:
        file, text = work / "edited.txt", numbered_lines(size)
        file.write_text(text)
        edit = {"path": file.name, "edits": [{"oldText": "line 000000042", "newText": "changed"}]}
        done, undone = with_undo(client, times, "+changed", "edit_file", **edit)
        assert file.read_text() == text
        yield f"`edit_file`, {label}", done
        yield "`undo_change` of that", undone
    digest = hashlib.sha256(text.encode()).hexdigest()
    described = median(lambda: client.expect(digest, "get_file_info", path=file.name), 5)
    yield f"`get_file_info`, {label}", described


def arranging(client, work):
    names = (f"new/{number}.txt" for number in itertools.count())
    content = numbered_lines(4 << 10)

    def create():
        client.expect("created", "write_file", path=next(names), content=content)

    yield "`write_file`, 4 KB", median(create, 50)
    for number in range(5_000):
        file = work / f"many/{number % 100}/{number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content)
    os.sync()
    listed = median(lambda: client.expect("0/100.txt", "list_directory", path="many", depth=2), 20)
    yield "`list_directory`, a page of 2,000 entries", listed
    for tool, verb, arguments in [
        ("move_file", "moved", {"source": "many", "destination": "moved"}),
        ("delete_path", "deleted", {"path": "many"}),
    ]:
        done, undone = with_undo(client, 3, verb, tool, **arguments)
        assert (work / "many/99/4999.txt").read_text() == content
        yield f"`{tool}`, a folder of 5,000 files", done
        yield "`undo_change` of that", undone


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
    piped = {"command": "echo a 3 | cut -d' ' -f2 | sort"}
    yield (
        "`run_cmd` of three default commands in a pipe",
        median(lambda: client.expect("3", "run_cmd", **piped), 50),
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

        def directly(times):
            asked = {"name": "echo", "arguments": {"times": times}}
            assert text_of(ask("tools/call", asked)) == "echoed " * times

        def as_provider(times):
            assert client.call("echo__echo", times=times) == "echoed " * times

        ask("initialize", HELLO)
        server.run("providers", "add", "echo", "--", *command)
        for label, times in [("7 bytes", 1), ("98 KB", 14_000)]:
            direct = median(lambda t=times: directly(t), 500)
            yield f"A stdio server's answer of {label}, asked directly", direct
            yield "The same as a provider", median(lambda t=times: as_provider(t), 500)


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

    def visit(method, path, status, body=None, **headers):
        http.request(method, path, body, headers)
        response = http.getresponse()
        response.read()
        assert response.status == status
        return response

    yield "A stranger's visit to `/owner`", median(lambda: visit("GET", "/owner", 200), 200)
    typed = json.dumps({"passphrase": credentials["passphrase"]}).encode()
    cookie = visit("POST", "/owner/sign-in", 200, typed).getheader("Set-Cookie").split(";")[0]
    yield (
        "The waiting requests, through `/owner`",
        median(lambda: visit("POST", "/owner/api/approvals.list", 200, b"{}", Cookie=cookie), 200),
    )


def owning(server):
    def command(part, *args):
        def run():
            assert part in server.run(*args)

        return f"`edgeward {' '.join(args)}`", median(run, 7)

    yield command("verified", "status")
    yield command("verified", "doctor", "--json")
    yield command("Commands", "call", "overview")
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
              'read_text_file', 'src/module-' || i || '.rs', 'ok', 100, 0, NULL FROM n""")
    for part, args in [
        ("module-990000", []),
        ("module-7.rs", ["--search", "module-7.rs"]),
        ("bench", ["--kind", "owner"]),
    ]:
        name, ms = command(part, "audit", *args)
        yield f"{name}, a million rows", ms
