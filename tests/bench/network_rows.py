"""A download and git's transfers from a shell line, each beside the same with no edgeward."""

import os
import socket
import ssl
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from client import milliseconds
from servers import Edgeward
from shell_rows import IDENTITY, git, make_project

MEGABYTE = os.urandom(1 << 20)


def serve(listener, tls, megabytes):
    """Answers every request with that many megabytes, at 1 Gbit/s if its path is `/paced`."""
    while True:
        with tls.wrap_socket(listener.accept()[0], server_side=True) as client:
            is_paced, started = b"/paced" in client.recv(65536), time.perf_counter()
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (megabytes << 20))
            for sent in range(megabytes):
                if is_paced:
                    due = started + sent * len(MEGABYTE) * 8 / 1e9
                    time.sleep(max(0, due - time.perf_counter()))
                client.sendall(MEGABYTE)


def start_site(folder, megabytes):
    """Gives its address. Its certificate is `site.pem`."""
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=site -keyout key -out site.pem"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*make.split(), *names], cwd=folder, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "site.pem", folder / "key")
    (folder / "key").unlink()
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=serve, args=(listener, tls, megabytes), daemon=True).start()
    return f"127.0.0.1:{listener.getsockname()[1]}"


def measure(binary, scale):
    """Each row is a name, and the milliseconds through edgeward and without it."""
    with tempfile.TemporaryDirectory() as scratch:
        project, remote = Path(scratch, "project"), Path(scratch, "remote.git")
        make_project(project, 2_500, 4096)
        git(project, "clone", "-q", "--bare", ".", remote)
        git(project, "remote", "add", "origin", remote)
        megabytes = round(256 * scale)
        site = start_site(project, megabytes)

        with Edgeward(binary, [project]) as server:
            server.token = server.json("token", "create", "net", "--profile", "develop")["token"]
            server.run("network", "allow", site)
            server.run("network", "allow", "--push", "*")
            client = server.connect()

            def confined(line):
                return client.call("run_cmd", command=line)

            def direct(line):
                settings = {"PATH": os.environ["PATH"], "HOME": scratch}
                run = {"shell": True, "cwd": project, "env": settings, "text": True}
                return subprocess.check_output(line, **run)

            def both(line, part, before=lambda: None):
                def once(run):
                    before()
                    said = []
                    took = milliseconds(lambda: said.append(run(line)))
                    assert part in said[0], f"{line}: no {part!r} in {said[0]}"
                    return took

                pairs = [(once(confined), once(direct)) for _ in range(5)]
                return [sorted(times)[2] for times in zip(*pairs)]

            def commit():
                (project / "data").write_bytes(os.urandom(1 << 20))
                git(project, "add", "data")
                git(project, *IDENTITY, "commit", "-qm", "Next")

            def fall_behind():
                other = Path(scratch, "other")
                if not other.exists():
                    git(project, "clone", "-q", remote, other)
                (other / "data").write_bytes(os.urandom(1 << 20))
                git(other, *IDENTITY, "commit", "-qam", "Next")
                git(other, "push", "-q")

            # Without `--noproxy`, curl would go to a loopback address by itself.
            curl = "curl -sS --noproxy '' --cacert site.pem -o /dev/null -w %{size_download}"
            for path, rate in [("paced", "at 1 Gbit/s"), ("", "as fast as loopback goes")]:
                download = both(f"{curl} https://{site}/{path}", str(megabytes << 20))
                yield f"{megabytes:,} MiB over HTTPS, {rate}", *download
            push = both("git push origin HEAD 2>&1", "HEAD -> ", commit)
            yield "`git push` of 1 MiB, to a folder that is not shared", *push
            pull = both("git pull --ff-only origin HEAD 2>&1", "Fast-forward", fall_behind)
            yield "`git pull` of 1 MiB from there", *pull
