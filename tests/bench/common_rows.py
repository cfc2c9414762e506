"""The work that any comparable server can do."""

import itertools
import re
import shutil
import statistics
import subprocess
import time

from client import median, milliseconds
from data import RARE_WORD

FIND_FIRST = "`find_path`, first call"
SEARCH = "`search_content`, rare word"
COUNT = "`run_cmd` of `wc -l`"


def find(client, data, query, numbers):
    text = client.call("find_path", query=query, path=str(data.tree))
    found = {int(number) for number in re.findall(r"needle-(\d+)\.\w\w$", text, re.MULTILINE)}
    assert found == set(numbers), text


def measure(server, data):
    """Figures by work and unit."""
    rows, starts, first_finds = {}, [], []
    for _ in range(5 if server.command else 1):
        server.stop()
        starts.append(milliseconds(server.connect))
        time.sleep(0.5)
        client, idle = server.connect(), server.megabytes("VmRSS")
        first_finds.append(milliseconds(lambda c=client: find(c, data, "needle", data.needles)))
    rows["Start to first answer", " ms"] = statistics.median(starts) if server.command else None
    rows["Memory, idle", " MB"] = idle

    read = {"name": f"{server.prefix}read_text_file", "arguments": {"path": str(data.small)}}
    last_line = data.small.read_text().splitlines()[-1]
    for work, request in [
        ("`read_text_file` of 4 KB, 16 connections", ("tools/call", read, last_line)),
        ("`tools/list`, 16 connections", ("tools/list", {}, "search_content")),
    ]:
        client.rate(*request, seconds=1)
        rows[work, "/s"] = client.rate(*request)

    client = server.connect()
    rows[FIND_FIRST, " ms"] = statistics.median(first_finds)
    needles = itertools.cycle(data.needles)

    def find_another():
        number = next(needles)
        find(client, data, f"needle-{number}.", [number])

    rows["`find_path`, later calls with other queries", " ms"] = median(find_another, 7)
    fresh = data.tree / "needle-0.md"
    fresh.touch()
    try:
        find(client, data, "needle", [0, *data.needles])
    finally:
        fresh.unlink()

    def search():
        text = client.call("search_content", query=RARE_WORD, path=str(data.tree))
        assert {int(n) for n in re.findall(rf"{RARE_WORD} (\d+)", text)} == set(data.needles), text

    rows[SEARCH, " ms"] = median(search, 5)
    count = {"command": "wc -l small.txt", "cwd": str(data.root)}
    rows[COUNT, " ms"] = median(lambda: client.expect("64 small.txt", "run_cmd", **count), 200)
    rows["Memory, peak after all these rows", " MB"] = server.megabytes("VmHWM")
    return {row: value for row, value in rows.items() if value is not None}


def limits(data):
    """The same work with no server, by whichever of these programs is installed."""
    commands = {
        FIND_FIRST: ("fd", [shutil.which("fd") or shutil.which("fdfind"), "needle", data.tree]),
        SEARCH: ("ripgrep", [shutil.which("rg"), "-i", RARE_WORD, data.tree]),
        COUNT: ("bare spawn", [shutil.which("wc"), "-l", data.small]),
    }
    return {
        work: (name, median(lambda c=command: subprocess.check_output(c), 5))
        for work, (name, command) in commands.items()
        if command[0]
    }
