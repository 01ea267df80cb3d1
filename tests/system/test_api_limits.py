"""Many, slow and outsize clients harm nobody else."""

import concurrent.futures
import contextlib
import http.client
import json
import os
import re
import resource
import select
import time
from pathlib import Path

import pytest

from harness import star_fabric, wait_for
from harness.api import FABRIC, JSON, STREAM, XML, ApiServer
from harness.manager import StandIn, dial
from harness.process import memory_kib

CLIENTS = 50
CONNECTIONS_MAX = 512
NS = "urn:ttp-fabric:yang:ttp-fabric"


@pytest.fixture
def api(net):
    api = ApiServer(net, star_fabric())
    yield api
    api.stop()


class Session(http.client.HTTPConnection):
    """A connection that is kept, for tests that make more requests than curl could start."""

    def __init__(self, api):
        super().__init__("localhost")
        self.sock = api.connect()
        self.sock.settimeout(60)

    def ask(self, method, path, body=None, headers=()):
        self.request(method, path, body and json.dumps(body),
                     {"Content-Type": JSON, **dict(headers)})
        reply = self.getresponse()
        reply.body = reply.read()
        return reply


def at_once(function):
    with concurrent.futures.ThreadPoolExecutor(CLIENTS) as pool:
        return list(pool.map(function, range(CLIENTS)))


def descriptors(api):
    """Without the store's, which come and go as its thread writes."""
    count = 0
    for entry in Path(f"/proc/{api.process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            count += not entry.readlink().is_relative_to(api.directory / "store")
    return count


def cpu_seconds(api):
    fields = Path(f"/proc/{api.process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def hung_up(client):
    poller = select.poll()
    poller.register(client, select.POLLRDHUP)
    return bool(poller.poll(0))


def test_fifty_clients_lose_no_update(api):
    at_once(lambda n: api.curl("POST", FABRIC, {"ttp-fabric:pod": [{"name": f"p{n}"}]}, 201))
    assert {pod["name"] for pod in api.curl.get(FABRIC + "/pod")} == {
        "train", *(f"p{n}" for n in range(CLIENTS))}


def test_fifty_clients_count_with_if_match(api):
    def increment(_):
        session = Session(api)
        while True:
            read = session.ask("GET", FABRIC + "/mtu")
            written = session.ask("PUT", FABRIC + "/mtu",
                                  {"ttp-fabric:mtu": json.loads(read.body)["ttp-fabric:mtu"] + 1},
                                  {"If-Match": read.headers["ETag"]})
            if written.status != 412:
                return

    at_once(increment)
    assert api.curl.get(FABRIC + "/mtu") == 1500 + CLIENTS


def test_fifty_commands_get_fifty_ids(api):
    at_once(lambda n: api.host.cli("node", "add", f"n{n}", timeout=60))
    assert len({node["id"] for node in api.curl.get(FABRIC + "/node")}) == 3 + CLIENTS


def test_slow_clients_stall_nobody_and_make_room(api):
    before = descriptors(api)
    slow = [api.connect() for _ in range(CONNECTIONS_MAX)]
    for client in slow[1::2]:
        client.sendall(f"PUT {FABRIC} HTTP/1.1\r\nContent-Length: 100\r\n\r\n{{".encode())
    assert api.curl.get(FABRIC + "/mtu") == 1500
    assert hung_up(slow[0]) and not hung_up(slow[-1])
    for client in slow:
        client.close()
    wait_for(lambda: descriptors(api) == before, "the connections to be freed")


@pytest.mark.long
def test_a_client_that_trickles_is_dropped_and_a_quiet_stream_is_not(api):
    def trickle():
        with contextlib.suppress(BrokenPipeError):
            client.sendall(b"x")
        time.sleep(1)
        return hung_up(client)

    reader, client = api.curl.stream(), api.connect()
    client.sendall(b"GET / HTTP/1.1\r\nX: ")
    wait_for(trickle, "the deadline", timeout=70)
    api.curl.invoke("pod-create", pod="late")
    wait_for(lambda: b"late" in reader.output, "the event")


def test_unfinished_bodies_are_bounded(api):
    clients = [api.connect() for _ in range(24)]
    for client in clients:
        client.sendall(f"PUT {FABRIC} HTTP/1.1\r\nContent-Length: 8000000\r\n\r\n".encode() +
                       b" " * 7000000)
    assert api.curl.get(FABRIC + "/mtu") == 1500
    assert 16 <= sum(not hung_up(client) for client in clients) <= 20


def test_a_client_that_reads_no_replies_stalls_nobody(api):
    deaf = api.connect()
    deaf.sendall(b"GET /restconf/yang/ttp-fabric.yang HTTP/1.1\r\n\r\n" * 2000)
    api.curl.invoke("pod-create", pod="other")
    assert deaf.recv(12) == b"HTTP/1.1 200"


def test_a_stream_that_is_never_read_is_dropped(api):
    def flap():
        for _ in range(250):
            node.report("p0", "down", reason="&" * 200)
            node.report("p0", "removed", reason="&" * 200)
        api.curl.invoke("wait")
        return hung_up(deaf)

    deaf, reader = api.connect(), api.curl.stream()
    deaf.sendall(f"GET {STREAM}xml HTTP/1.1\r\n\r\n".encode())
    node = StandIn(dial(api.host.rundir / "fabricmgr-nodes.sock"), "gpu1", {}).served()
    api.host.network.on_close(node.close)
    wait_for(flap, "the stream to be dropped", timeout=25)
    assert "does not read its event stream" in api.process.errors
    api.curl.invoke("pod-create", pod="last")
    wait_for(lambda: b"pod last" in reader.output, "the good reader to catch up")
    numbers = [int(n) for n in re.findall(rb'"sequence":(\d+)', reader.output)]
    assert numbers == list(range(numbers[0], numbers[-1] + 1))


def test_streams_are_limited_and_freed(api):
    before = descriptors(api)
    streams = [api.connect() for _ in range(128)]
    for stream in streams:
        stream.sendall(f"GET {STREAM}json HTTP/1.1\r\n\r\n".encode())
        assert stream.recv(12) == b"HTTP/1.1 200"
    assert api.curl("GET", STREAM + "json", status=503).error["error-tag"] == "resource-denied"
    for stream in streams:
        stream.close()
    wait_for(lambda: descriptors(api) == before, "the streams to be freed")
    api.curl.stream()


def test_oversized_requests_are_refused_unread(api):
    client = api.connect()
    client.sendall(f"PUT {FABRIC} HTTP/1.1\r\nContent-Length: {1 << 40}\r\n\r\n".encode())
    assert client.recv(12) == b"HTTP/1.1 413"
    api.curl("PUT", FABRIC, " " * (9 << 20), 413)
    api.curl("GET", FABRIC, status=400, X="x" * 20000)
    assert memory_kib(api.process.pid, "VmHWM") < 100 * 1024


@pytest.mark.parametrize("media, body, status, words", [
    (JSON, '{"a":' * 50000, 400, "deep"),
    (JSON, '{"a":' + "[" * 4000000, 413, "at most"),
    (JSON, '{"a": [' + "{}," * 2000000 + "{}]}", 413, "at most"),
    (JSON, json.dumps({"ttp-fabric:fabric": {"pod": [{"name": "a"}] * 90000}}), 400, "twice"),
    (JSON, json.dumps({"ttp-fabric:fabric": {"pod": [{"name": f"p{n}"} for n in range(90000)]}}),
     400, "pod"),
    (XML, "<a>" * 100000, 400, "depth"),
    (XML, "<a>" * 40 + "</a>" * 40, 400, "deep"),
    (XML, "<a>" + "<b/>" * 1000000 + "</a>", 413, "at most"),
    (XML, "<a " + "".join(f'b{n}="" ' for n in range(200000)) + "/>", 413, "attributes"),
    (XML, f'<fabric xmlns="{NS}">' + "<mtu>2000</mtu>" * 150000 + "</fabric>", 400, "twice"),
], ids=lambda value: str(value)[:24])
def test_monstrous_bodies_cost_little(api, media, body, status, words):
    reply = api.curl("PUT", FABRIC, body, status, media, Accept=JSON)
    assert words in reply.error["error-message"]
    # Far above what linear work takes, and far below what quadratic work would.
    assert cpu_seconds(api) < 5


def test_clients_leave_the_store_its_descriptors(net):
    api = ApiServer(net, star_fabric(), prefix=["prlimit", "--nofile=64"])
    for _ in range(100):
        api.connect()
    api.curl("PUT", FABRIC + "/mtu", {"ttp-fabric:mtu": 2000}, 201)
    assert "raise the limit on open files" in api.process.errors
    api.stop()


def test_running_out_of_descriptors(api):
    session = Session(api)
    assert session.ask("GET", FABRIC).status == 200
    limits = resource.prlimit(api.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(api.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    waiting = Session(api)
    wait_for(lambda: "cannot accept" in api.process.errors, "the warning")
    spent = cpu_seconds(api)
    time.sleep(0.5)  # in which a listener that spins would show
    assert cpu_seconds(api) - spent < 0.1
    assert session.ask("GET", FABRIC).status == 200
    resource.prlimit(api.process.pid, resource.RLIMIT_NOFILE, limits)
    assert waiting.ask("GET", FABRIC).status == 200
