#!/usr/bin/python3
"""Stands in for systemctl, loginctl and journalctl, whichever it is linked as.

It starts a unit from its file, with nothing but the unit's own environment, and never restarts it.
Its state is in files beside the link.
"""

import os
import pwd
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

link = Path(sys.argv[0])
pid_file, journal, loaded, enabled, linger = (
    link.with_name(name) for name in ("pid", "journal", "loaded", "enabled", "linger")
)


def running():
    try:
        pid = int(pid_file.read_text())
        return None if ") Z " in Path(f"/proc/{pid}/stat").read_text() else pid
    except OSError:
        return None


def stop():
    if pid := running():
        os.kill(pid, signal.SIGTERM)
    while running():
        time.sleep(0.02)
    pid_file.unlink(missing_ok=True)


def start():
    lines = loaded.read_text().replace("%%", "%").splitlines()
    pairs = [line.split("=", 1) for line in lines if "=" in line]
    unit = dict(pairs)
    env = dict(shlex.split(value)[0].split("=", 1) for key, value in pairs if key == "Environment")
    account = {}
    if user := unit.get("User"):
        account = {"user": user, "group": pwd.getpwnam(user).pw_gid, "extra_groups": []}
    with journal.open("a") as log:
        process = subprocess.Popen(
            shlex.split(unit["ExecStart"]),
            cwd=unit["WorkingDirectory"],
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            **account,
        )
    pid_file.write_text(str(process.pid))


def systemctl(scope, verb, name=None):
    user_units = Path.home() / ".config/systemd/user"
    folder = user_units if scope == "--user" else Path("/etc/systemd/system")
    if name and not verb.startswith("is-") and not (folder / name).exists():
        return f"Unit {name} not found."
    match verb:
        case "show-environment":
            pass
        case "daemon-reload":
            loaded.write_text("".join(unit.read_text() for unit in folder.glob("edgeward*")))
        case "enable":
            enabled.touch()
        case "disable":
            enabled.unlink(missing_ok=True)
        case "is-enabled":
            return 0 if enabled.exists() else 1
        case "is-active":
            return 0 if running() else 3
        case "stop":
            stop()
        case "restart":
            stop()
            start()
        case _:
            return f"Unknown command verb {verb}."
    return 0


def loginctl(*arguments):
    if "show-user" in arguments:
        print("Linger=yes" if linger.exists() else "Linger=no")
    elif link.with_name("deny-linger").exists():
        return "Could not enable linger: Access denied"
    else:
        linger.touch()
    return 0


def journalctl(*_arguments):
    print("\n".join(journal.read_text().splitlines()[-8:]))


sys.exit(globals()[link.name](*sys.argv[1:]))
