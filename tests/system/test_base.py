"""Base TTP between a running ttpd and the independent Python peer."""

import random
import subprocess
import threading
import time

import pytest

from base_peer import ETHERTYPE, TESLA, Frame, Op, Wire, cabled_hosts, start_peer
from harness import Fabric, pair_fabric, wait_for
from harness.process import memory_kib

DAEMON, PEER = 1, 2
HABITS = pytest.mark.parametrize("habits", [frozenset(), TESLA], ids=["specification", "tesla"])


def data(size):
    return random.Random(size).randbytes(size)


@pytest.fixture
def hosts(net):
    """A host with a daemon, and a bare one."""
    near, far = cabled_hosts(net)
    near.start_daemon("--id", DAEMON, "--port", "p0")
    return near, far


def send(host, content, *options):
    path = host.network.directory / f"input-{len(content)}"
    path.write_bytes(content)
    return host.start("ttpcli", "send", "--raw", *options, PEER, path)


def await_output(receiver, content):
    wait_for(lambda: len(receiver.output) >= len(content), "the receiver's output")
    assert receiver.output == content


def states(host):
    return {row["peer"]: row["state"] for row in host.json("connections")["connections"]}


@HABITS
@pytest.mark.parametrize("loss", [0, 0.05])
def test_both_directions(hosts, habits, loss):
    near, far = hosts
    peer = start_peer(far, [PEER], DAEMON, habits=habits, loss=loss, vc=2,
                      start=1 if habits else 2**32 - 20)
    receiver = near.start("ttpcli", "recv", "--raw", "--vc", 2)
    peer.write(data(60_000))
    await_output(receiver, data(60_000))
    send(near, data(200_001), "--vc", 2).finish()
    assert peer.received == data(200_001)
    assert peer.link.lost == 0


@HABITS
def test_daemon_opens_and_the_peer_answers(hosts, habits):
    near, far = hosts
    peer = start_peer(far, [PEER], DAEMON, habits=habits)
    receiver = near.start("ttpcli", "recv", "--raw")
    send(near, b"?").finish()
    peer.write(b"answer")
    await_output(receiver, b"answer")
    assert [frame.op for frame in peer.heard[:1]] == [Op.OPEN] and peer.received == b"?"


def test_frames_are_laid_out_as_tesla_expects(hosts):
    near, far = hosts
    port = far.raw("p0", ETHERTYPE)
    send(near, b"hello")
    assert port.receive() == Frame(Op.OPEN, 1, source=DAEMON, destination=PEER).encode()
    Wire(port, PEER, DAEMON).send(Op.OPEN_ACK, 0, 1)
    assert port.receive(match=lambda raw: raw[42] == Op.PAYLOAD) == bytes.fromhex(
        "98ed5c000002 98ed5c000001 9ac6 05 00 0033" + "00" * 16 +
        "000001 000002 001f 06 00 0000000000000000 00000002 00000000") + b"hello"


def test_frames_that_are_not_for_an_endpoint_get_no_answer(hosts):
    near, far = hosts
    port = far.raw("p0", ETHERTYPE)

    def opening(tx, **fields):
        return Frame(Op.OPEN, tx, source=PEER, destination=DAEMON, **fields).encode()

    port.send(bytes.fromhex("9bed5cffffff") + opening(1)[6:])
    port.send(opening(2)[:15] + b"\x80" + opening(2)[16:])
    port.send(opening(3)[:40] + (500).to_bytes(2) + opening(3)[42:])
    port.send(opening(4, vc=3))
    port.send(opening(5)[:60])
    assert Wire(port, PEER, DAEMON).receive().rx == 5
    counters = near.stats()["counters"]
    assert sum(count for name, count in counters.items() if name.startswith("dropped-")) == 4


def test_stalled_timer_of_tesla_is_restarted(hosts):
    near, far = hosts
    peer = start_peer(far, [PEER], DAEMON, habits=TESLA, timeout=3600)
    receiver = near.start("ttpcli", "recv", "--raw")
    Wire(far.raw("p0", ETHERTYPE), 3, DAEMON).greet(b"-")
    send(near, b"first").finish()
    peer.loss = 1
    peer.write(b"lost")
    peer.loss = 0
    await_output(receiver, b"-lost")


@HABITS
def test_full_peer_is_waited_for(hosts, habits):
    near, far = hosts
    peer = start_peer(far, [PEER], DAEMON, habits=habits)
    peer.link.full = True
    sender = send(near, data(50_000))
    wait_for(lambda: near.counter("frames-replayed") > 8)
    peer.link.full = False
    sender.finish()
    assert peer.received == data(50_000)


@HABITS
def test_peer_waits_for_a_reader(hosts, habits):
    near, far = hosts
    peer = start_peer(far, [PEER], DAEMON, habits=habits)
    peer.write(data(5000))
    wait_for(lambda: near.counter("dropped-receiver-full") > 1)
    await_output(near.start("ttpcli", "recv", "--raw"), data(5000))


@HABITS
def test_restart_fails_a_transfer_but_not_the_next(hosts, habits):
    near, far = hosts
    peer = start_peer(far, [PEER], DAEMON, habits=habits)

    def restart():
        with peer.lock:
            peer.link.reset()

    send(near, b"a").finish()
    restart()
    send(near, b"bb").finish()
    assert peer.received == b"abb"

    sender = near.start("ttpcli", "send", "--raw", PEER, stdin=subprocess.PIPE, bufsize=0)
    sender.stdin.write(b"c")
    wait_for(lambda: peer.received == b"abbc")
    restart()
    sender.stdin.write(b"d")
    sender.stdin.close()
    sender.finish(1, timeout=10)
    assert peer.received == b"abbc"


def test_restarted_daemon_repeats_its_message(net):
    a, b = net.pair()
    receiver = b.start("ttpcli", "recv", "--raw")
    send(a, b"same").finish()
    # An OPEN that follows a first payload more closely is taken for a late copy.
    time.sleep(0.1)
    a.daemon.stop()
    a.start_daemon("--id", 1, "--port", "p0")
    send(a, b"same").finish()
    await_output(receiver, b"samesame")


def test_timers_of_an_idle_connection_and_a_silent_peer(hosts):
    near, far = hosts
    wire = Wire(far.raw("p0", ETHERTYPE), 3, DAEMON)
    near.start("ttpcli", "recv", "--raw")
    wire.greet(b"x")
    sender = send(near, b"nobody is there")
    sender.finish(1, timeout=10)
    assert "silent" in sender.errors
    wire.expect(Op.CLOSE, timeout=10, tx=2, rx=2)
    wire.send(Op.CLOSE_ACK, 0, 2)
    wait_for(lambda: not states(near), "the table to empty")


def test_2000_peers_lose_nothing(hosts):
    near, far = hosts
    ids = range(1000, 3000)
    receiver = near.start("ttpcli", "recv", "--raw")
    # Without backoff, one busy thread would drown in its own replays.
    peer = start_peer(far, ids, DAEMON, timeout=0.4, backoff=1.5)
    for node in ids:
        peer.write(b"".join(b"%06d %d\n" % (node, n) for n in range(4)), size=9, source=node)
    wait_for(lambda: not peer.unacknowledged, "every payload to be acknowledged", timeout=60)
    wait_for(lambda: len(receiver.output) >= 9 * 4 * len(ids))
    lines = sorted(receiver.output.splitlines(), key=lambda line: line[:6])
    assert lines == [b"%06d %d" % (node, n) for node in ids for n in range(4)]
    # On a slow machine, some places are freed by the idle timer instead.
    assert near.counter("connections-opened") >= len(ids) and near.counter("connections-evicted")
    assert list(states(near).values()).count("open") <= 512


def test_flood_of_opens_stops_no_transfer(hosts):
    near, far = hosts
    peer = start_peer(far, [PEER], DAEMON)
    flooder = far.raw("p0", 0)
    template = Frame(Op.OPEN, 1, destination=DAEMON).encode()
    stop = threading.Event()

    def flood():
        for node in range(100, 2**24):
            if stop.is_set():
                break
            made_up = node.to_bytes(3)
            flooder.send(template[:9] + made_up + template[12:34] + made_up + template[37:])

    def suspended(count):
        wait_for(lambda: near.counter("base-connections-suspended") > count, timeout=60)

    send(near, data(1_000_000)).finish()
    thread = threading.Thread(target=flood)
    thread.start()
    try:
        suspended(30_000)
        before = memory_kib(near.daemon.pid)
        send(near, data(1_000_000)).finish()
        suspended(130_000)
    finally:
        stop.set()
        thread.join()
    assert peer.received == 2 * data(1_000_000)
    assert memory_kib(near.daemon.pid) < before + 1024
    assert near.counter("connections-evicted") == 0


def test_two_way_table_evicts_within_a_set(net):
    near, far = cabled_hosts(net)
    near.start_daemon("--id", DAEMON, "--port", "p0", "--two-way")
    receiver = near.start("ttpcli", "recv", "--raw")
    ids = [0x000005, 0x000006, 0x000185, 0x040001]
    peer = start_peer(far, ids, DAEMON)
    for count, node in enumerate(ids, 1):
        # A refused OPEN costs this peer its payload.
        def delivered():
            if not peer.unacknowledged and len(receiver.output) < count:
                peer.write(b"x", source=node)
            return len(receiver.output) == count

        wait_for(delivered)
    assert states(near).keys() == set(ids[1:])


def test_raw_between_daemons_over_a_lossy_cable(make_lab):
    lab = make_lab(pair_fabric().unprotected())
    lab.fault("l1", "loss", "2%")
    a, b = lab["gpu1"], lab["gpu2"]
    receiver = b.start("ttpcli", "recv", "--raw")
    send(a, data(2_000_000)).finish()
    await_output(receiver, data(2_000_000))
    assert a.counter("frames-replayed") > 0


@pytest.mark.parametrize("managed", [True, False], ids=["our-switch", "commodity-switch"])
def test_tesla_endpoint_in_a_pod(make_lab, managed):
    fabric = Fabric().endpoint("gpu1").endpoint("gpu2", managed=False)
    lab = make_lab(fabric.switch("sw1", managed=managed).link("gpu1", "sw1").link("gpu2", "sw1"))
    peer = start_peer(lab["gpu2"], [PEER], DAEMON, habits=TESLA)
    receiver = lab["gpu1"].start("ttpcli", "recv", "--raw")
    peer.write(data(20_000))
    await_output(receiver, data(20_000))
    send(lab["gpu1"], data(30_000)).finish()
    assert peer.received == data(30_000)
