"""The servers under test."""

import json
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from client import Client


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Other:
    """Any MCP server. Without `command` it must be running already."""

    def __init__(self, url, token, prefix="", pid=None, command=None):
        self.url, self.token, self.prefix = url, token, prefix
        self.pid, self.command, self.process, self.options = pid, command, None, {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def connect(self):
        """Starts it if need be, and returns at its first answer."""
        if self.command and not self.process:
            quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
            self.process = subprocess.Popen(self.command, **quiet, **self.options)
            self.pid = self.process.pid
        while True:
            try:
                return Client(self.url, self.token, self.prefix)
            except ConnectionRefusedError:
                assert self.process and self.process.poll() is None, f"nothing at {self.url}"
                time.sleep(0.0005)

    def stop(self):
        if self.process:
            self.process.terminate()
            try:
                self.process.wait(5)
            except subprocess.TimeoutExpired:
                self.process.kill()
                self.process.wait()
            self.process = None

    def megabytes(self, field):
        if not self.pid:
            return None
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) / 1024


class Edgeward(Other):
    """With its defaults but for the rate limit, in a scratch home folder, and with no edge."""

    def __init__(self, binary, folders):
        self.binary, self.scratch = binary, tempfile.TemporaryDirectory()
        self.home = Path(self.scratch.name)
        gate, panel = free_port(), free_port()
        self.gate, self.panel = f"http://127.0.0.1:{gate}", f"http://127.0.0.1:{panel}"
        roots = [word for folder in folders for word in ("--root", folder)]
        super().__init__(f"{self.gate}/mcp", "", command=[binary, "--local", *roots])
        env = {
            "HOME": self.home,
            "PATH": os.environ["PATH"],
            "GATEKEEPER_PORT": str(gate),
            "PANEL_PORT": str(panel),
            "PROBE_RESOLVERS": "127.0.0.1:1",
        }
        self.options = {"env": env, "cwd": self.home}
        self.token = self.json("token", "create", "bench")["token"]
        # The limit is checked as ever, but never reached.
        self.run("config", "set", "gate.calls_per_minute", "1000000000")

    def __exit__(self, *_):
        self.stop()
        self.scratch.cleanup()

    def run(self, *args):
        done = subprocess.run(
            [self.binary, *args], check=False, capture_output=True, text=True, **self.options
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def json(self, *args):
        return json.loads(self.run("--json", *args))


class Bare(Other):
    """The least server that rmcp can be. It answers every call with one file."""

    def __init__(self, binary, file):
        port = free_port()
        super().__init__(f"http://127.0.0.1:{port}/mcp", "", command=[binary, str(port), file])
