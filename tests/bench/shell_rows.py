"""Shell lines with undo on, in repositories of three sizes. Each row is a name and a result."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from client import median, milliseconds
from servers import Edgeward

FILES_IN_A_FOLDER = 12
IDENTITY = ["-c", "user.name=Bench", "-c", "user.email=bench@example.com"]


def git(project, *args):
    settings = {"PATH": os.environ["PATH"], "HOME": project.parent}
    subprocess.run(["git", "-c", "gc.auto=0", *args], cwd=project, env=settings, check=True)


def make_project(project, files, size):
    for number in range(files):
        folder = number // FILES_IN_A_FOLDER
        file = project / f"{folder // 400}/{folder // 20 % 20}/{folder % 20}/{number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{number:015d}\n" * (size // 16))
    git(project, "init", "-q")
    git(project, "add", "-A")
    git(project, *IDENTITY, "commit", "-qm", "First")
    os.sync()


def lines(client, project):
    """The medians of a line that appends to a file, one that replaces it, and a commit."""
    file = "0/0/0/1.txt"

    def timed(line, part, times):
        return median(lambda: client.expect(part, "run_cmd", command=line), times)

    def with_git():
        git(project, "add", "-A")
        with open(project / file, "a") as appended:
            appended.write("x\n")
        git(project, "add", "-A")

    yield (
        "a line that appends to one file",
        timed(f"echo x >>{file}", f"changed {file}", 30),
    )
    yield (
        "one that replaces it, with `sed -i`",
        timed(f"sed -i 2d {file}", f"changed {file}", 10),
    )
    undos = [milliseconds(lambda: client.expect("undoing", "undo_change")) for _ in range(10)]
    yield "`undo_change` of that", statistics.median(undos)
    commit = f"echo x >>{file} && git add -A && git {' '.join(IDENTITY)} commit -qm Next"
    yield "a line that also commits", timed(commit, "updated .git", 5)
    yield "`git add -A` before and after, without edgeward", median(with_git, 10)


def measure(binary, scale):
    for files, size in [(2_500, 4096), (25_000, 4096), (250_000, 512)]:
        with tempfile.TemporaryDirectory() as scratch:
            project, files = Path(scratch, "project"), round(files * scale)
            make_project(project, files, size)
            with Edgeward(binary, [project]) as server:
                token = server.json("token", "create", "shell", "--profile", "develop")
                server.token = token["token"]
                client = server.connect()
                started = time.perf_counter()
                text = client.call("run_cmd", command="echo ready")
                while "ready\n" not in text:
                    text = client.call("run_cmd", command="echo ready")
                yield (
                    f"{files:,} files: the first command",
                    f"{time.perf_counter() - started:.2f} s",
                )
                for work, ms in lines(client, project):
                    yield f"{files:,} files: {work}", f"{ms:.1f} ms"
                yield (
                    f"{files:,} files: peak memory",
                    f"{server.megabytes('VmHWM'):.0f} MB",
                )
