"""Two users on one node: neither can use up, take over or crowd out what the other needs."""

import contextlib
import errno
import json
import os
import select
import signal
import socket
import sys
from pathlib import Path

import pytest

from harness import TOP, wait_for
from harness.library import Address, _library, try_open
from harness.manager import dial
from harness.memory import OP_WRITE, FabricAddress, MemoryEndpoint, Operation
from harness.network import Host
from node_tools import write_config
from test_guests import ATTACH, attach, connect
from test_ttpd_manager import TABLES, StandInManager

ALICE, BOB = 61001, 61002
MIB = 1 << 20


@contextlib.contextmanager
def acting_as(uid):
    """The daemon knows a client by the effective id that it had when it connected."""
    # Loaded first: that user may not be able to read it.
    _library()
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)


def endpoint(host, uid, service=0):
    with acting_as(uid):
        return MemoryEndpoint(host, service)


def opening(host, uid, service=0):
    with acting_as(uid):
        return try_open(host, service)


def ask(host, request="quotas"):
    with dial(host.rundir / "ttpd.sock") as control, control.makefile() as replies:
        control.sendall(json.dumps({"request": request}).encode() + b"\n")
        return json.loads(replies.readline())


def usage(host, uid, column="used"):
    rows = [user[column] for user in ask(host)["users"] if user["uid"] == uid]
    return {key: value for row in rows for key, value in row.items() if value}


@pytest.fixture(scope="module")
def manager(module_net):
    manager = StandInManager(module_net)
    manager.accept()
    assert not manager.slice(TABLES)
    (manager.node.rundir / "ttpd.sock").chmod(0o666)
    manager.settings = json.loads(manager.config.read_text())
    manager.defaults = ask(manager.node)["quotas"]
    return manager


@pytest.fixture
def node(net, manager):
    """Node 1, whose applications talk to each other. node.set() reloads its settings."""
    host = Host(net, manager.node.namespace, manager.node.rundir)
    host.daemon = manager.node.daemon

    def reload(quotas=None, **settings):
        reloads = host.daemon.errors.count("reloaded")
        write_config(host, **manager.settings, quotas=quotas or {}, **settings)
        host.daemon.send_signal(signal.SIGHUP)
        wait_for(lambda: host.daemon.errors.count("reloaded") > reloads)
        assert ask(host)["quotas"] == {**manager.defaults, **(quotas or {})}

    host.set = reload
    wait_for(lambda: not usage(host, ALICE) and not usage(host, BOB), "all to be given back")
    return host


def take_endpoint(node, uid, number):
    return opening(node, uid) or endpoint(node, uid) and 0


def take_service(node, uid, number):
    service = uid % 100 * 100 + number + 1
    return opening(node, uid, service) or endpoint(node, uid, service) and 0


def take_region(node, uid, number):
    region = endpoint(node, uid).region(MIB)
    return region if isinstance(region, int) else 0


def take_flow(node, uid, number):
    return endpoint(node, uid).connect(endpoint(node, 0).address)


def take_sender(node, uid, number):
    return endpoint(node, 0).connect(endpoint(node, uid).address)


@pytest.mark.parametrize("quota, take, error", [
    ("endpoints", take_endpoint, errno.EDQUOT),
    ("services", take_service, errno.EDQUOT),
    ("regions", take_region, errno.EDQUOT),
    ("region-mib", take_region, errno.EDQUOT),
    ("flows", take_flow, errno.EDQUOT),
    ("flows-to-a-node", take_flow, errno.EDQUOT),
    ("senders", take_sender, errno.ENOBUFS),
])
def test_a_quota_stops_only_the_user_who_has_used_it_up(node, quota, take, error):
    node.set({quota: 2})
    refused = usage(node, ALICE, "refused").get(quota, 0), node.counter("quota-refusals")
    assert [take(node, ALICE, number) for number in range(3)] == [0, 0, -error]
    assert [take(node, BOB, number) for number in range(2)] == [0, 0]
    assert [take(node, 0, number) for number in range(3)] == [0, 0, 0]
    assert usage(node, ALICE)[quota] == 2
    assert (usage(node, ALICE, "refused")[quota] - 1, node.counter("quota-refusals") - 1) == refused
    node.set({quota: 3})
    assert take(node, ALICE, 3) == 0


def test_the_user_and_the_operator_are_told(node):
    node.set({"raw-endpoints": 0})
    endpoint(node, ALICE)
    with acting_as(ALICE):
        assert try_open(node, raw=True) == -errno.EDQUOT
    rows = [line.split() for line in node.cli("quotas").stdout.splitlines()]
    assert [str(ALICE), "raw-endpoints", "0", "0", "1"] in rows
    assert [str(ALICE), "endpoints", "1", "768"] in [row[:4] for row in rows]
    assert "flows-to-a-node" in node.cli("quotas", "--limits").stdout


def test_endpoints_that_have_closed_with_messages_unsent_count(node):
    node.set({"closed-endpoints": 2})
    reader = endpoint(node, 0)
    for _ in range(2):
        sender = endpoint(node, ALICE)
        assert sender.send(reader.address, bytes(60000)) == 0
        sender.close()
    assert (opening(node, ALICE), opening(node, BOB)) == (-errno.EDQUOT, 0)
    assert [len(reader.recv()) for _ in range(2)] == [60000] * 2
    wait_for(lambda: opening(node, ALICE) == 0)


def wait_until_let_go(node):
    wait_for(lambda: "memfd:ttp-" not in Path(f"/proc/{node.daemon.pid}/maps").read_text(),
             "the daemon to unmap all endpoints")


def test_answers_that_are_left_unread_count_as_closed_endpoints(net, node):
    node.set({"closed-endpoints": 3})
    with acting_as(ALICE):
        ties = [connect(net, node) for _ in range(3)]
    for tie in ties:
        tie.sendall(ATTACH)
        assert select.select([tie], [], [], 10)[0]
        tie.shutdown(socket.SHUT_RDWR)
    wait_until_let_go(node)
    assert usage(node, ALICE) == {"closed-endpoints": 3}
    assert (opening(node, ALICE), opening(node, BOB)) == (-errno.EDQUOT, 0)
    ties[0].close()
    assert opening(node, ALICE) == 0


def test_memory_that_is_kept_after_closing_stays_in_the_quotas(node):
    node.set()
    sender, reader = endpoint(node, 0), endpoint(node, ALICE)
    assert [sender.send(reader.address, bytes(60000)) for _ in range(8)] == [0] * 8
    assert [len(reader.recv()) for _ in range(8)] == [60000] * 8
    rings = usage(node, ALICE)["ring-mib"]
    areas = [path for path in Path("/proc/self/map_files").iterdir()
             if "memfd:ttp-daemon" in os.readlink(path)]
    with contextlib.ExitStack() as kept:
        for area in areas:
            kept.enter_context(area.open("rb"))
        sender.close()
        reader.close()
        wait_until_let_go(node)
        used = usage(node, ALICE)
        # The last receipts may have raised the credit further.
        assert used.pop("ring-mib") >= rings and used == {"closed-endpoints": 1}
    wait_for(lambda: not usage(node, ALICE), "the quotas to be given back")


def test_past_the_quota_for_rings_senders_are_slowed_and_lose_nothing(node):
    def stream(uid):
        sender, reader = endpoint(node, 0), endpoint(node, uid)
        for number in range(8):
            messages = [bytes([number, i]) * 30000 for i in range(16)]
            assert [sender.send(reader.address, message) for message in messages] == [0] * 16
            assert [reader.recv() for _ in messages] == messages
        return usage(node, uid)["ring-mib"]

    node.set({"ring-mib": 1})
    assert [stream(ALICE) for _ in range(2)] == [1, 1] and usage(node, ALICE, "refused")["ring-mib"]
    node.set()
    assert stream(BOB) > 1


def test_the_service_of_a_dead_application_and_its_messages_go_to_no_other_user(node):
    node.set()
    server, client = endpoint(node, ALICE, 700), endpoint(node, 0)
    assert opening(node, BOB, 700) == -errno.EADDRINUSE
    assert client.send(Address(1, 700), b"secret") == 0 and client.connect(Address(1, 700)) == 0
    server.close()
    assert opening(node, BOB, 700) == -errno.EADDRINUSE
    assert client.flush(Address(1, 700)) == -errno.EPIPE
    successor = endpoint(node, ALICE, 700)
    assert client.send(Address(1, 700), b"fresh") == 0 and successor.recv() == b"fresh"
    # One that nobody was sending to is free at once.
    endpoint(node, ALICE, 701).close()
    assert opening(node, BOB, 701) == 0


def test_a_reserved_service_is_never_anothers(node):
    node.set(reserved_services={str(ALICE): "800-809, 49152-65534", "nobody": 900,
                                str(BOB): 65535})
    assert [opening(node, BOB, service) for service in (799, 800, 809, 810, 900)] == [
        0, -errno.EADDRINUSE, -errno.EADDRINUSE, 0, -errno.EADDRINUSE]
    assert opening(node, ALICE, 805) == opening(node, 0, 805) == 0
    assert endpoint(node, BOB).address.service == 65535 and opening(node, BOB) == -errno.EADDRINUSE
    assert "800-809" in node.cli("quotas", "--limits").stdout


@pytest.mark.parametrize("settings, cause", [
    ({"quotas": {"rings": 1}}, "use one of: endpoints"),
    ({"quotas": {"flows": -1}}, '"flows" must be a whole number'),
    ({"reserved_services": {"no such": "1"}}, 'no user "no such"'),
    ({"reserved_services": {"0": "1-5", "1": "5"}}, "service 5 twice"),
    ({"reserved_services": {"0": "9-1"}}, "lower number first"),
    ({"reserved_services": {"0": "65536"}}, "65535"),
])
def test_bad_settings_are_refused_with_their_cause(local, settings, cause):
    local.rundir.mkdir()
    config = write_config(local, node="a", **settings)
    assert cause in local.run("ttpd", "--config", config, "--check", status=1).stderr


def test_a_region_opens_only_to_its_key(node):
    node.set()
    alice, bob = endpoint(node, ALICE), endpoint(node, BOB)
    secret, own = alice.region(4096), bob.region(4096)
    secret.bytes[:6] = b"secret"
    for key in 0, own.address.key, secret.address.key ^ 1:
        guess = FabricAddress(1, secret.address.space, 0, key)
        assert {bob.read(guess, 6), bob.write(guess, b"forged"),
                bob.copy(own.address, guess, 6)} == {-errno.EKEYREJECTED}
    assert bob.read(secret.address, 6) == b"secret"


def test_a_crowd_on_the_control_socket_displaces_only_its_own(net, node):
    def client(uid):
        with acting_as(uid):
            connection = dial(node.rundir / "ttpd.sock")
        net.on_close(connection.close)
        connection.settimeout(10)
        return connection

    patient, crowd = client(BOB), [client(ALICE) for _ in range(300)]
    assert crowd[0].recv(1) == b""
    patient.sendall(b'{"request": "capture", "port": "p0"}\n')
    assert b"may capture" in patient.recv(1000)


@pytest.mark.skipif(not os.path.exists("/dev/fuse"), reason="needs FUSE")
def test_files_that_never_close_pile_up_only_to_their_senders_quota(net, node):
    node.set({"descriptors": 8})
    path = net.directory / "stuck"
    path.touch()
    server = net.local.start("unshare", "--mount", sys.executable,
                             TOP / "tests/system/stuck_file.py", path, node.daemon.pid)
    wait_for(lambda: server.output, "the mount")
    stuck = os.open(f"/proc/{server.pid}/root{path}", os.O_RDONLY)
    before = len(os.listdir(f"/proc/{node.daemon.pid}/fd"))
    for _ in range(20):
        with acting_as(ALICE):
            tie, _ = attach(net, node)
        socket.send_fds(tie, [b"\0"], [stuck])
        wait_for(lambda: usage(node, ALICE).get("descriptors"))
    os.close(stuck)
    wait_for(lambda: usage(node, ALICE) == {"endpoints": 8, "closed-endpoints": 12,
                                            "descriptors": 8})
    # Each of those endpoints has three.
    wait_for(lambda: len(os.listdir(f"/proc/{node.daemon.pid}/fd")) <= before + 8 * 4)
    bob = endpoint(node, BOB)
    assert all(bob.write(bob.region(4096).address, b"x") == 0 for _ in range(20))
    server.stop()
    wait_for(lambda: "descriptors" not in usage(node, ALICE))


@pytest.fixture(scope="module")
def slow_pair(module_net):
    hosts = module_net.pair("--rate-mbps", 200, "--quota", "endpoints=32")
    (hosts[0].rundir / "ttpd.sock").chmod(0o666)
    return hosts


def test_many_flows_win_no_larger_share_of_a_connection(slow_pair, net):
    near, far = (Host(net, host.namespace, host.rundir) for host in slow_pair)
    reader, count = endpoint(far, 0), 16
    senders = [(endpoint(near, ALICE), b"a") for _ in range(32)] + [(endpoint(near, BOB), b"b")]
    assert opening(near, ALICE) == -errno.EDQUOT
    for sender, mark in senders:
        assert [sender.send(reader.address, mark * 65000) for _ in range(count)] == [0] * count
    arrived = {b"a": 0, b"b": 0}
    while arrived[b"b"] < count:
        arrived[reader.recv()[:1]] += 1
    # If flows took turns, all 32 times as many would have come by now.
    assert arrived[b"a"] < 12 * count


def test_nor_do_many_endpoints_with_memory_operations(slow_pair, net):
    near, far = (Host(net, host.namespace, host.rundir) for host in slow_pair)
    target = endpoint(far, 0).region(33 * MIB)
    writers = [endpoint(near, ALICE) for _ in range(32)] + [endpoint(near, BOB)]
    ones = b"\1" * MIB
    for number, writer in enumerate(writers):
        write = Operation(kind=OP_WRITE, remote=target.address + number * MIB, data=ones, size=MIB)
        assert writer.submit(write) == 0
    assert writers[-1].complete().error == 0
    pieces = bytes(target.bytes[:32 * MIB:64 << 10])
    assert sum(pieces) < 12 * 16


@pytest.mark.long
def test_the_defaults_hold_a_job_of_hundreds_of_ranks(node):
    node.set()
    ranks = [endpoint(node, ALICE, 2000 + rank) for rank in range(400)]
    for rank in ranks:
        assert {rank.connect(Address(1, 2000 + other), 0) for other in range(160)} <= {
            0, -errno.EAGAIN}
        assert not isinstance(rank.region(4096), int)
    wait_for(lambda: usage(node, ALICE).get("senders") == 400 * 160, "all flows", 60)
