"""The manager's API, through real curl."""

import json
import socket
import xml.etree.ElementTree as ElementTree

from .util import wait_for

DATA = "/restconf/data"
FABRIC = DATA + "/ttp-fabric:fabric"
STATE = DATA + "/ttp-fabric:state"
OPERATIONS = "/restconf/operations/ttp-fabric:"
STREAM = "/restconf/streams/NETCONF/"
JSON = "application/yang-data+json"
XML = "application/yang-data+xml"
PASSWORD = "correct horse: é"


class Reply:
    def __init__(self, text):
        head, _, self.text = text.partition("\n\n")
        if head.startswith("HTTP/1.1 100"):
            head, _, self.text = self.text.partition("\n\n")
        status, *lines = head.splitlines()
        self.status = int(status.split()[1])
        self.headers = {name.lower(): value for name, _, value in
                        (line.partition(": ") for line in lines)}

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def value(self):
        """What the document has under its one name."""
        [value] = self.json.values()
        return value

    @property
    def xml(self):
        return ElementTree.fromstring(self.text)

    @property
    def error(self):
        assert self.headers["content-type"] == JSON
        [error] = self.json["ietf-restconf:errors"]["error"]
        return error


class Curl:
    """One way in: a base URL, and curl's options for it."""

    def __init__(self, host, url, *options):
        self.host = host
        self.url = url
        self.command = ["curl", "-qsSg", "--noproxy", "*", *options]

    def __call__(self, method, path, body=None, status=200, type=JSON, **headers):
        """A dict is sent as JSON. Other keywords are headers. Checks the status unless None."""
        argv = [*self.command, "-i", *(["-I"] if method == "HEAD" else ["-X", method])]
        if body is not None:
            argv += ["--data-binary", "@-"]
            headers["Content-Type"] = type
        for name, value in headers.items():
            argv += ["-H", f"{name.replace('_', '-')}: {value}"]
        body = json.dumps(body) if isinstance(body, dict) else body or ""
        output = self.host.run(*argv, self.url + path, text=False,
                               input=body.encode() if isinstance(body, str) else body).stdout
        reply = Reply(output.decode().replace("\r\n", "\n"))
        assert status in (None, reply.status), reply.text
        return reply

    def get(self, path):
        return self("GET", path).value

    def invoke(self, operation, status=200, **leaves):
        leaves = {name.replace("_", "-"): value for name, value in leaves.items()}
        return self("POST", OPERATIONS + operation, {"ttp-fabric:input": leaves}, status)

    def patch(self, path, *edits, status=200):
        """Each edit is (operation, target) or (operation, target, value)."""
        listed = [dict(zip(("edit-id", "operation", "target", "value"), (f"e{number}", *edit)))
                  for number, edit in enumerate(edits, 1)]
        body = {"ietf-yang-patch:yang-patch": {"patch-id": "p", "edit": listed}}
        return self("PATCH", path, body, status, "application/yang-patch+json")

    def stream(self, encoding="json"):
        """Returns curl's Process once the event stream is open."""
        reader = self.host.start(*self.command, "-N", "-H", "Accept: text/event-stream",
                                 self.url + STREAM + encoding)
        wait_for(lambda: reader.output.startswith(b":"), "the stream to open")
        return reader


class ApiServer:
    """A running fabricmgr. `secure` adds a CA, a password file, and HTTPS on its own loopback."""

    URL = "https://127.0.0.1:8443"

    def __init__(self, network, fabric=None, secure=False, prefix=()):
        self.directory = network.directory
        self.host = network.host("manager") if secure else network.local
        self.socket = self.host.rundir / "fabricmgr.sock"
        self.argv = [*prefix, "fabricmgr", "--state", "store"]
        if fabric:
            self.argv += ["--fabric", self.write("seed.json", fabric)]
        if secure:
            self.cert("init")
            self.cert("issue", "manager", "localhost", "--host", "127.0.0.1", "--out", "tls")
            self.argv += ["--tls", "tls", "--listen", "127.0.0.1:8443", "--users", "users.json"]
        self.curl = Curl(self.host, "http://localhost", "--unix-socket", self.socket)
        self.start()

    def write(self, name, fabric):
        """Saves a Fabric, a document or a text, and returns the file's name."""
        document = fabric.document() if hasattr(fabric, "document") else fabric
        text = document if isinstance(document, str) else json.dumps(document, indent=1)
        (self.directory / name).write_text(text)
        return name

    def connect(self):
        client = socket.socket(socket.AF_UNIX)
        self.host.network.on_close(client.close)
        client.settimeout(10)
        client.connect(str(self.socket))
        return client

    def start(self):
        self.process = self.host.start(*self.argv)
        wait_for(lambda: self.process.poll() is not None or "managing" in self.process.errors,
                 "fabricmgr to start")
        assert self.process.poll() is None, self.process.errors

    def stop(self):
        """Under the sanitizers, a leak shows in the exit status."""
        self.process.terminate()
        self.process.finish()

    def cert(self, *words, **options):
        return self.host.cli("cert", *words, "--ca", "ca", **options)

    def https(self, *options):
        return Curl(self.host, self.URL, "--cacert", "ca/ca.pem", *options)

    def with_certificate(self, role, name=None):
        name = name or role
        self.cert("issue", role, name)
        return self.https("--cert", f"{name}/cert.pem", "--key", f"{name}/key.pem")

    def with_password(self, role, name=None, password=PASSWORD):
        name = name or role
        self.host.cli("user", "set", name, "--role", role, "--file", "users.json",
                      "--password-file", "-", input=password + "\n")
        return self.https("--user", f"{name}:{password}")
