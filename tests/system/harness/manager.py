"""A fabricmgr of its own, and stand-in nodes that speak the manager protocol to it."""

import contextlib
import http.client
import json
import socket
import threading

from .fabric import Fabric
from .network import Host
from .util import unique_name, wait_for


def dial(path):
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(str(path))
    except OSError:
        connection.close()
        raise
    return connection


def file_text(fabric):
    return json.dumps(fabric.document() if isinstance(fabric, Fabric) else fabric, indent=1)


class Api:
    """RESTCONF on the Unix socket of a run directory."""

    def __init__(self, rundir):
        self.path = rundir / "fabricmgr.sock"

    def request(self, method, path, body=None):
        with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = dial(self.path)
            connection.sock.settimeout(30)
            connection.request(method, f"/restconf/{path}", body and json.dumps(body),
                               {"Content-Type": "application/yang-data+json"})
            reply = connection.getresponse()
            return reply.status, json.loads(reply.read() or "{}")

    def _operate(self, name, leaves):
        leaves = {key.replace("_", "-"): value for key, value in leaves.items()}
        return self.request("POST", f"operations/ttp-fabric:{name}", {"ttp-fabric:input": leaves})

    def call(self, name, **leaves):
        """The output of an operation that must succeed."""
        status, reply = self._operate(name, leaves)
        assert status in (200, 204), reply
        return reply.get("ttp-fabric:output", {})

    def refusal(self, name, status, **leaves):
        """The message of an operation that must fail with that status."""
        got, reply = self._operate(name, leaves)
        assert got == status, reply
        return reply["ietf-restconf:errors"]["error"][0]["error-message"]

    def apply(self, fabric, **leaves):
        return self.call("config-apply", file=file_text(fabric), **leaves)

    def config(self):
        return self.request("GET", "data/ttp-fabric:fabric")[1]

    def state(self, name=None):
        """The state tree, or one of its lists by key."""
        state = self.request("GET", "data/ttp-fabric:state")[1]["ttp-fabric:state"]
        return {entry["name"]: entry for entry in state.get(name, [])} if name else state

    def pods(self):
        return {name: pod.get("member", []) for name, pod in self.state("pod").items()}

    def events(self, kind):
        return [event["message"] for event in self.call("events", limit=10000).get("event", [])
                if event["kind"] == kind]


class Manager(Host):
    def __init__(self, network, fabric=None, *options):
        super().__init__(network, None, network.directory / unique_name())
        self.rundir.mkdir()
        self.store = self.rundir / "state"
        self.command = ["fabricmgr", "--state", self.store, *options]
        self.api = Api(self.rundir)
        self.process = None
        if fabric:
            (self.rundir / "fabric.json").write_text(file_text(fabric))
            self.command += ["--fabric", self.rundir / "fabric.json"]

    def _answers(self):
        assert self.process.poll() is None, self.process.errors
        with contextlib.suppress(FileNotFoundError, ConnectionRefusedError), dial(self.api.path):
            return True

    def up(self):
        self.process = self.start(*self.command)
        self.network.on_close(self.down)
        wait_for(self._answers, "fabricmgr to start")
        return self

    def down(self):
        """Under the sanitizers, a leak shows in the exit status."""
        if self.process.returncode is None:
            self.process.terminate()
            self.process.finish()

    def dial(self):
        return dial(self.rundir / "fabricmgr-nodes.sock")

    def node(self, name, connection=None, **hello):
        node = StandIn(connection or self.dial(), name, hello)
        self.network.on_close(node.close)
        return node

    def nodes(self):
        """A stand-in for each managed node, once all have their slices and their links are up."""
        fabric = self.api.config()["ttp-fabric:fabric"]
        ends = [link[side] for link in fabric.get("link", []) for side in "ab"]
        nodes = {}
        for name in (node["name"] for node in fabric["node"] if node.get("managed", True)):
            ports = {end["port"]: {"state": "up"} for end in ends if end["node"] == name}
            nodes[name] = self.node(name, ports=ports).served()
        assert self.api.call("wait").keys() == {"revision"}
        return nodes


class StandIn:
    """Applies and acknowledges slices in a thread. Clear `running` to make it hang."""

    def __init__(self, connection, name, hello):
        self.connection = connection
        self.messages = []
        self.tables = {}
        self.refusal = None
        self.running = threading.Event()
        self.running.set()
        self._generation = 0
        self.send(**{"type": "hello", "version": 1, "name": name, **hello})
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.thread.start()

    def send(self, **message):
        self.connection.sendall(json.dumps(message).encode() + b"\n")

    def _apply(self, message):
        assert message["base"] in (0, self._generation)
        tables = self.tables if message["base"] else {}
        for name, rows in message["tables"].items():
            merged = {**tables.get(name, {}), **rows}
            tables = {**tables, name: {key: row for key, row in merged.items() if row}}
        self.tables = {name: rows for name, rows in tables.items() if rows}
        self._generation = message["generation"]

    def _answer(self, request):
        self.send(type="reply", id=request["id"], result={})

    def _hear(self, message):
        """For subclasses: any message, before it is noted."""

    def _run(self):
        with contextlib.suppress(OSError), self.connection.makefile() as lines:
            for message in map(json.loads, lines):
                self.running.wait()
                if message["type"] == "slice" and not self.refusal:
                    self._apply(message)
                self._hear(message)
                self.messages.append(message)
                if message["type"] == "request":
                    self._answer(message)
                if message["type"] == "slice":
                    self.send(type="ack", generation=message["generation"],
                              **({"error": self.refusal} if self.refusal else {}))

    def slices(self):
        return [message for message in self.messages if message["type"] == "slice"]

    def served(self):
        wait_for(self.slices, "a slice")
        return self

    def dismissal(self):
        """Waits until the manager hangs up, and returns its reason."""
        wait_for(lambda: not self.thread.is_alive(), "the manager to hang up")
        return self.messages[-1]["message"]

    def report(self, port, state, **members):
        self.send(type="state", ports={port: {"state": state, **members}})

    def hops(self, node_id):
        return [hop["port"] for hop in self.tables["routes"][str(node_id)]["hops"]]

    def close(self):
        with contextlib.suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)
        self.running.set()
        self.thread.join()
        self.connection.close()
