"""The hosts on the far side of a test's network: package registries, git over HTTPS, a company's
proxy and a port that never answers. Usage: internet.py FOLDER"""

import base64
import hashlib
import io
import json
import os
import select
import socket
import ssl
import subprocess
import sys
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FOLDER = Path(sys.argv[1])


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


def tarball(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


def npm():
    about = {"name": "greet", "version": "1.0.0"}
    code = "module.exports = name => `Hello, ${name}!`\n"
    package = tarball({"package/package.json": json.dumps(about), "package/index.js": code})
    place = "registry.npmjs.org/greet/-/greet-1.0.0.tgz"
    digest = base64.b64encode(hashlib.sha512(package).digest()).decode()
    version = {**about, "dist": {"tarball": f"https://{place}", "integrity": f"sha512-{digest}"}}
    listing = {
        "name": "greet",
        "dist-tags": {"latest": "1.0.0"},
        "versions": {"1.0.0": version},
        "time": {"1.0.0": "2020-01-01T00:00:00Z"},
    }
    return {place: package, "registry.npmjs.org/greet": json.dumps(listing)}


def pypi():
    name = "greet-1.0.0-py3-none-any.whl"
    place, info = f"files.pythonhosted.org/{name}", "greet-1.0.0.dist-info"
    wheel = {
        "greet.py": "print('Hello')\n",
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1.0.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": f"greet.py,,\n{info}/METADATA,,\n{info}/WHEEL,,\n{info}/RECORD,,\n",
    }
    page = f'<!DOCTYPE html><a href="https://{place}">{name}</a>'
    return {place: zipped(wheel), "pypi.org/simple/greet/": page}


def crates():
    manifest = '[package]\nname = "greet"\nversion = "1.0.0"\n'
    crate = tarball({"greet-1.0.0/Cargo.toml": manifest, "greet-1.0.0/src/lib.rs": ""})
    digest = hashlib.sha256(crate).hexdigest()
    entry = {"name": "greet", "vers": "1.0.0", "deps": [], "features": {}, "cksum": digest}
    return {
        "index.crates.io/config.json": '{"dl": "https://static.crates.io/crates"}',
        "index.crates.io/gr/ee/greet": json.dumps(entry),
        "static.crates.io/crates/greet/1.0.0/download": crate,
    }


def go():
    place, module = "proxy.golang.org/example.com/greet/@v", "module example.com/greet\n"
    top = "example.com/greet@v1.0.0"
    return {
        f"{place}/list": "v1.0.0\n",
        f"{place}/v1.0.0.info": '{"Version": "v1.0.0"}',
        f"{place}/v1.0.0.mod": module,
        f"{place}/v1.0.0.zip": zipped({f"{top}/go.mod": module, f"{top}/a.go": "package greet\n"}),
    }


def maven():
    place = "repo.maven.apache.org/maven2/test/greet/1/greet-1.pom"
    pom = (
        "<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId>"
        "<artifactId>greet</artifactId><version>1</version><packaging>pom</packaging></project>"
    )
    return {place: pom, f"{place}.sha1": hashlib.sha1(pom.encode()).hexdigest()}


FILES = npm() | pypi() | crates() | go() | maven()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        print(self.server.server_port, self.requestline, flush=True)

    def answer(self, status, body="", headers=()):
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for header in [*headers, ("Content-Length", len(body))]:
            self.send_header(*header)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


class Site(Handler):
    def do_GET(self):
        place = self.headers["Host"] + self.path
        if self.path.startswith("/moved/"):
            target = "https://git.test" + self.path.removeprefix("/moved")
            self.answer(302, headers=[("Location", target)])
        elif ".git/" in self.path:
            self.git()
        elif self.path == "/hello":
            self.answer(200, f"hello from {self.headers['Host']}\n")
        elif place in FILES:
            kind = "text/html" if place.endswith("/") else "application/json"
            self.answer(200, FILES[place], [("Content-Type", kind)])
        else:
            self.answer(404)

    do_HEAD = do_POST = do_GET

    def git(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_open = self.path.startswith("/public") and "receive-pack" not in self.path
        if not is_open and self.headers["Authorization"] != basic("me:hunter2-git-token"):
            return self.answer(401, headers=[("WWW-Authenticate", 'Basic realm="git"')])
        path, _, query = self.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(FOLDER),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "me",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        env = os.environ | variables
        output = subprocess.check_output(["git", "http-backend"], input=body, env=env)
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.answer(int(headers.pop("Status", "200")[:3]), body, headers.items())


class Proxy(Handler):
    """It knows names that the machine can't resolve: to it, all of them are this host."""

    def is_signed_in(self):
        is_right = self.headers["Proxy-Authorization"] == basic("staff:hunter2-proxy")
        return is_right or self.answer(407)

    def do_GET(self):
        if self.is_signed_in():
            self.answer(200, f"the proxy got {self.path}\n")

    def do_CONNECT(self):
        self.close_connection = True
        if not self.is_signed_in():
            return
        with socket.create_connection(("127.0.0.1", 443)) as far:
            self.send_response(200)
            self.end_headers()
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


silent = socket.create_server(("", 9000))
servers = [ThreadingHTTPServer(("", port), Site) for port in (443, 80)]
servers.append(ThreadingHTTPServer(("", 3128), Proxy))
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(FOLDER / "site.pem")
servers[0].socket = tls.wrap_socket(servers[0].socket, True, do_handshake_on_connect=False)
for server in servers:
    threading.Thread(target=server.serve_forever).start()
print("listening", flush=True)
