"""How edgeward holds up while it is busy, and over a long run."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from client import HELLO, milliseconds
from data import RARE_WORD
from servers import Edgeward

BUSY_SECONDS = 8
SOAK_MARKS = [100_000, 1_000_000, 3_000_000]


def measure(binary, data):
    """Yields each row as its name and its figure."""
    with Edgeward(binary, [data.root]) as server:
        yield from while_busy(server, data)
    with Edgeward(binary, [data.root]) as server:
        yield from soak(server, data)


def while_busy(server, data):
    client = server.connect()
    server.run("commands", "add", "sh")
    for number in range(8):
        printing = f"sh -c 'while sleep 0.01; do echo {number}; done'"
        client.expect("task-", "run_cmd", command=printing, background=True)
    until = time.monotonic() + BUSY_SECONDS

    def search():
        searcher = server.connect()
        while time.monotonic() < until:
            searcher.expect(RARE_WORD, "search_content", query=RARE_WORD)

    def read():
        assert client.call("read_text_file", path="small.txt") == expected

    expected, times = data.small.read_text(), []
    with ThreadPoolExecutor() as pool:
        searches = [pool.submit(search) for _ in range(2)]
        while time.monotonic() < until:
            times.append(milliseconds(read))
            time.sleep(0.002)
        for done in searches:
            done.result()
    p99 = statistics.quantiles(times, n=100)[-1]
    yield "p99 of a small read, beside 2 searches of the tree and 8 tasks", f"{p99:.1f} ms"


def soak(server, data):
    client = server.connect()
    read = {"name": "read_text_file", "arguments": {"path": "small.txt"}}
    mix = [
        (3, "tools/call", read, data.small.read_text().splitlines()[-1]),
        (1, "tools/list", {}, "search_content"),
        (1, "initialize", HELLO, "serverInfo"),
    ]
    calls = hellos = 0
    for mark in SOAK_MARKS:
        while calls < mark or hellos < mark / 10:
            for seconds, method, params, part in mix:
                answered = round(client.rate(method, params, part, seconds) * seconds)
                calls, hellos = calls + answered, hellos + answered * (method == "initialize")
        work = f"Own memory and descriptors after {calls:,} calls, {hellos:,} of them `initialize`"
        yield work, held(server)


def held(server):
    # Spare threads end after 10 s of rest.
    time.sleep(12)
    descriptors = len(list(Path(f"/proc/{server.pid}/fd").iterdir()))
    return f"{server.megabytes('RssAnon'):.1f} MB, {descriptors}"
