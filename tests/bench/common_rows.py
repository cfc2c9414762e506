"""The work that any comparable server can do. Figures are kept by work and unit."""

import itertools
import re
import shutil
import statistics
import subprocess
import time

from client import median, milliseconds
from data import RARE_WORD
from servers import Bare

FIND_FIRST = "`find_path`, first call", " ms"
SEARCH = "`search_content`, rare word", " ms"
COUNT = "`run_cmd` of `wc -l`", " ms"


def measure(server, data):
    first_finds = []

    def find_first(client):
        first_finds.append(milliseconds(lambda: find(client, data, "needle", data.needles)))

    rows = starting(server, find_first) | reading(server, data)
    client = server.connect()
    rows["`tools/list`, 16 connections", "/s"] = warm_rate(client, "tools/list", {}, "find_path")
    rows[FIND_FIRST] = statistics.median(first_finds)
    rows |= searching(server.connect(), data)
    client, count = server.connect(), {"command": "wc -l small.txt", "cwd": str(data.root)}
    rows[COUNT] = median(lambda: client.expect("64 small.txt", "run_cmd", **count), 200)
    rows["Resident memory, peak after all these rows", " MB"] = server.megabytes("VmHWM")
    return rows


def starting(server, then):
    """Starts the server several times if it can, and gives `then` a client of each."""
    starts, own, idle = [], [], []
    for _ in range(5 if server.command else 1):
        server.stop()
        starts.append(milliseconds(server.connect))
        time.sleep(2)
        own.append(server.megabytes("RssAnon"))
        idle.append(server.megabytes("VmRSS"))
        then(server.connect())
    return {
        ("Start to first answer", " ms"): server.command and statistics.median(starts),
        ("Own memory, idle", " MB"): server.pid and statistics.median(own),
        ("Resident memory, idle", " MB"): server.pid and statistics.median(idle),
    }


def warm_rate(client, *request):
    client.rate(*request, seconds=1)
    return statistics.median(client.rate(*request, seconds=2) for _ in range(3))


def reading(server, data):
    client, last_line = server.connect(), data.small.read_text().splitlines()[-1]
    read = {"name": f"{server.prefix}read_text_file", "arguments": {"path": str(data.small)}}

    def after_a_pause():
        """A chat's calls come seconds apart, when whatever a server keeps for a moment is gone."""
        time.sleep(1.5)
        return milliseconds(lambda: client.expect(last_line, "read_text_file", **read["arguments"]))

    lone = statistics.median(after_a_pause() for _ in range(7))
    return {
        ("`read_text_file` of 4 KB, after a pause", " ms"): lone,
        ("`read_text_file` of 4 KB, 16 connections", "/s"): warm_rate(
            client, "tools/call", read, last_line
        ),
    }


def find(client, data, query, numbers):
    text = client.call("find_path", query=query, path=str(data.tree))
    found = {int(number) for number in re.findall(r"needle-(\d+)\.\w\w$", text, re.MULTILINE)}
    assert found == set(numbers), text


def searching(client, data):
    needles = itertools.cycle(data.needles)

    def find_another():
        number = next(needles)
        find(client, data, f"needle-{number}.", [number])

    def search():
        text = client.call("search_content", query=RARE_WORD, path=str(data.tree))
        assert {int(n) for n in re.findall(rf"{RARE_WORD} (\d+)", text)} == set(data.needles), text

    rows = {("`find_path`, later calls with other queries", " ms"): median(find_another, 7)}
    fresh = data.tree / "needle-0.md"
    fresh.touch()
    try:
        find(client, data, "needle", [0, *data.needles])
    finally:
        fresh.unlink()
    return rows | {SEARCH: median(search, 5)}


def limits(bare, data):
    """The same work by a server that checks nothing, and by whichever programs are installed."""
    with Bare(bare, data.small) as server:
        rows = starting(server, lambda _: None) | reading(server, data)
    found = {row: ("bare rmcp", figure) for row, figure in rows.items()}
    commands = {
        FIND_FIRST: ("fd", [shutil.which("fd") or shutil.which("fdfind"), "needle", data.tree]),
        SEARCH: ("ripgrep", [shutil.which("rg"), "-i", RARE_WORD, data.tree]),
        COUNT: ("bare spawn", [shutil.which("wc"), "-l", data.small]),
    }
    return found | {
        row: (name, median(lambda c=command: subprocess.check_output(c), 5))
        for row, (name, command) in commands.items()
        if command[0]
    }
