"""Standalone daemons on real interfaces: XDP modes, faults of the host, tags, rates, captures."""

import json
import random
import re
import signal
import socket
import time

import pytest

from base_peer import Frame, Op, Wire, cabled_hosts, read_pcap
from harness import wait_for
from node_tools import (HELLO, TTP, Transfer, base_frame, bridge, ip, patched, ping, port_of,
                        sent_by_port, tagged, transfer, udp_frame, wait_count, wait_state)


def link_of(host, name="p0"):
    return json.loads(host.run("ip", "-json", "-details", "link", "show", name).stdout)[0]


def start_both(a, b, *arguments):
    for node_id, host in enumerate((a, b), 1):
        host.start_daemon("--id", node_id, *arguments)


@pytest.mark.parametrize("io, mode", [("auto", "native"), ("generic", "generic"),
                                      ("packet", "packet")])
def test_each_mode_carries_a_transfer_beside_the_kernels_own_traffic(net, io, mode):
    a, b = net.pair("--io", io)
    assert port_of(a)["mode"] == mode
    assert ("xdp" in link_of(a)) == (io != "packet")
    transfer(a, b, 2)
    ip(a, "address add 10.0.0.1/24 dev p0")
    ip(b, "address add 10.0.0.2/24 dev p0")
    with a.entered(), socket.socket(type=socket.SOCK_DGRAM) as sender, \
            b.entered(), socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("10.0.0.2", 420))
        receiver.settimeout(10)
        sender.sendto(b"not ours", ("10.0.0.2", 420))
        assert receiver.recv(100) == b"not ours"


def test_a_driver_without_xdp_runs_in_generic_mode(net):
    a, b = cabled_hosts(net)
    ip(a, "link add br0 type bridge", "link set p0 master br0")
    a.start_daemon("--id", 1, "--port", "br0")
    b.start_daemon("--id", 2, "--port", "p0")
    assert wait_state(a, "up", "br0")["mode"] == "generic"
    transfer(a, b, 2)


def test_sigkill_leaves_the_interface_as_it_was_and_a_restart_needs_no_pause(pair):
    a, b = pair
    for _ in range(3):
        assert "xdp" in link_of(a) and link_of(a)["promiscuity"] == 1
        a.daemon.stop()
        a.start_daemon("--id", 1, "--port", "p0")
        ping(a, 2)
        ping(b, 1)
    a.daemon.stop()
    assert "xdp" not in link_of(a) and link_of(a)["promiscuity"] == 0


def test_another_xdp_program_stays_and_the_other_ports_work(net):
    a, b = cabled_hosts(net)
    net.cable(a, "p1", b, "p1")
    a.run("clang", "-target", "bpf", "-O2", "-x", "c", "-c", "-", "-o", "other.o",
          input='__attribute__((section("xdp"))) int other(void *frame) { return 2; }')
    ip(a, "link set p0 xdp object other.o section xdp")
    program = link_of(a)["xdp"]["prog"]["id"]
    start_both(a, b, "--port", "p0", "--port", "p1")
    assert "another XDP program" in port_of(a)["problem"]
    assert link_of(a)["xdp"]["prog"]["id"] == program
    transfer(a, b, 2)
    ip(a, "link set p0 xdp off")
    assert wait_state(a, "up")["mode"] == "native"


def test_every_receive_queue_is_bound_also_after_their_number_grows(net):
    near, far = net.host("near"), net.host("far")
    net.cable(near, "p0", far, "p0", queues=4)
    far.run("ethtool", "-L", "p0", "tx", 2)
    near.run("ethtool", "-L", "p0", "rx", 2)
    near.start_daemon("--id", 1, "--port", "p0", "--address", "10.0.0.1/24")
    assert port_of(near)["queues"] == 2
    near.run("ethtool", "-L", "p0", "rx", 4)
    far.run("ethtool", "-L", "p0", "tx", 4)
    wait_for(lambda: port_of(near)["queues"] == 4)
    raw = far.raw("p0")
    for source_port in range(1000, 1200):
        raw.send(udp_frame("10.9.9.9", "10.0.0.1", bytes(18), source_port))
    wait_count(near, "dropped-other-pod", 200)
    assert near.counter("rx-xdp-frames") == 200
    statistics = near.run("ethtool", "-S", "p0").stdout
    assert len(re.findall(r"rx_queue_\d_xdp_redirect: [1-9]", statistics)) == 4


def test_a_transfer_outlasts_what_happens_to_its_interface(net):
    a, b = net.pair("--rate-mbps", 400)
    stream = Transfer(a, b, 2).advance()
    ip(a, "link set p0 down")
    assert wait_state(a, "down")["problem"] == "the interface is set down"
    assert wait_state(b, "down")["problem"] == "no carrier"
    ip(a, "link set p0 up", "link set p0 down", "link set p0 up")
    stream.advance()
    ip(a, "link delete p0")
    net.cable(a, "p0", b, "p0")
    stream.advance().finish()


def test_lost_link_events_are_made_up_for(net, pair):
    a, b = pair
    a.daemon.stop()
    daemon = a.start_daemon("--id", 1, "--port", "p0", "--log-level", "debug")
    daemon.send_signal(signal.SIGSTOP)
    ip(a, *(f"link set lo mtu {2000 + number}" for number in range(2000)), "link delete p0")
    net.cable(a, "p0", b, "p0")
    daemon.send_signal(signal.SIGCONT)
    wait_for(lambda: "dropped link events" in daemon.errors)
    ping(a, 2)


def test_frames_follow_the_smaller_mtu_and_its_changes(net, pair):
    a, b = pair
    ip(a, "link set p0 mtu 3400")
    wait_for(lambda: port_of(a)["mtu"] == 3400 and port_of(a)["max-frame"] == 1514)
    transfer(a, b, 2)
    ip(b, "link set p0 mtu 3400")
    wait_for(lambda: port_of(a)["max-frame"] == port_of(b)["max-frame"] == 3414)
    # A connection keeps the size that it was opened with, so this takes another channel.
    capture = start_capture(b, "long.pcap")
    Transfer(a, b, 2, "--channel", "bulk", size=4 << 20).finish()
    assert max(map(len, stop_capture(capture, net, "long.pcap"))) == 3414


def test_a_stalled_daemon_counts_what_it_missed_and_goes_on(net):
    near, far = cabled_hosts(net)
    daemon = near.start_daemon("--id", 1, "--port", "p0")
    raw = far.raw("p0", TTP)
    daemon.send_signal(signal.SIGSTOP)
    for _ in range(20000):
        raw.send(base_frame(2, 3))
    daemon.send_signal(signal.SIGCONT)
    wait_for(lambda: near.drops() == near.counter("rx-xdp-frames"))
    assert near.counter("dropped-no-receive-buffer") + near.counter("dropped-receive-ring-full")
    wire = Wire(raw, 2, 1)
    wire.send(Op.OPEN, 1)
    wire.expect(Op.OPEN_ACK)


def test_each_kind_of_bad_frame_has_its_counter(net):
    near, far = cabled_hosts(net)
    near.start_daemon("--id", 1, "--port", "p0")
    good, raw = base_frame(2, 1), far.raw("p0", TTP)
    for counter, frame in {
        "short-frame": good[:59],
        "bad-length": patched(good, 40, b"\x00\x40"),
        "multicast": patched(good, 0, b"\xff" * 6),
        "gateway": patched(good, 15, b"\x80"),
        "wrong-vlan": tagged(good, 5),
        "not-for-us": base_frame(2, 7),
        "forged-source": base_frame(1, 1),
        "bad-hello": patched(good, 12, HELLO.to_bytes(2)),
    }.items():
        raw.send(frame)
        wait_count(near, f"dropped-{counter}", 1)
    assert near.drops() == 8 and near.counter("frames-received") == 0


def test_a_hello_from_beyond_a_switch_is_not_taken_for_the_neighbour(net):
    near, far, stranger = net.host("near"), net.host("far"), net.host("stranger")
    bridge(net, (near, "p0"), (far, "p0"))
    net.cable(far, "p1", stranger, "p0", mtu=1200)
    overheard = far.raw("p1", HELLO)
    stranger.start_daemon("--id", 3, "--port", "p0")
    near.start_daemon("--id", 1, "--port", "p0")
    hello = overheard.receive(match=lambda frame: frame[:3] == b"\x01\x80\xc2")
    far.raw("p0").send(patched(hello, 0, b"\xff" * 6))
    wait_count(near, "dropped-bad-hello", 1)
    assert port_of(near)["max-frame"] == 1514


def test_random_and_cut_frames_harm_no_transfer(net):
    a, b, noisy = net.host("a"), net.host("b"), net.host("noisy")
    net.cable(a, "p0", b, "p0")
    net.cable(noisy, "p0", b, "p1")
    a.start_daemon("--id", 1, "--port", "p0", "--rate-mbps", 200)
    b.start_daemon("--id", 2, "--port", "p0", "--port", "p1")
    raw, dice = noisy.raw("p0"), random.Random(1)
    hello = raw.receive(match=lambda frame: frame[12:14] == HELLO.to_bytes(2))
    stream = Transfer(a, b, 2)
    for _ in range(20000):
        packet = base_frame(dice.randrange(1000, 1 << 24), 2, dice.randrange(26),
                            dice.randbytes(dice.randrange(100)), dice.randrange(4))
        frame = dice.choice([packet, patched(packet, 15, b"\x45"), hello, tagged(packet, 0),
                             packet[:14] + dice.randbytes(dice.randrange(1400))])
        frame = patched(frame, dice.randrange(12, len(frame)), dice.randbytes(1))
        raw.send(frame[:dice.randrange(18, 2 * len(frame) + 18)].ljust(20, b"\0"))
    stream.advance().finish()
    assert port_of(b, "p1")["counters"]["rx-xdp-frames"] > 15000


def test_cables_to_different_peers(net):
    hub, *spokes = (net.host(name) for name in ("hub", "b", "c", "plain"))
    for number, spoke in enumerate(spokes):
        net.cable(hub, f"p{number}", spoke, "p0")
    hub.start_daemon("--id", 1, "--port", "p0", "--port", "p1", "--port", "p2")
    overheard = spokes[2].raw("p0", TTP)
    for node_id, spoke in enumerate(spokes[:2], 2):
        spoke.start_daemon("--id", node_id, "--port", "p0")
        transfer(hub, spoke, node_id)
    assert len(overheard.drain(0)) < 10
    hub.start("ttpcli", "send", "--raw", 4, "/etc/passwd")
    Wire(overheard, 4, 1).expect(Op.OPEN)


def test_a_base_only_daemon_sends_nothing_but_base_frames(net):
    near, far = cabled_hosts(net)
    raw = far.raw("p0")
    near.start_daemon("--id", 1, "--port", "p0", "--base-only")
    raw.send(base_frame(2, 1))
    frames = [raw.receive()] + raw.drain(0)
    assert all(Frame.decode(frame) and frame[6:12].hex() == "98ed5c000001" for frame in frames)


def test_two_ports_into_one_learning_switch_both_carry_and_nothing_floods(net):
    a, b, bystander = net.host("a"), net.host("b"), net.host("c")
    switch = bridge(net, (a, "p0"), (a, "p1"), (b, "p0"), (b, "p1"), (bystander, "p0"))
    overheard = bystander.raw("p0", TTP)
    start_both(a, b, "--port", "p0,rate-mbps=200", "--port", "p1,rate-mbps=200")

    def base_mac_is_on(port):
        return f"98:ed:5c:00:00:02 dev {port} " in switch.run("bridge", "fdb").stdout

    wait_for(lambda: base_mac_is_on("b2"))
    stream = Transfer(a, b, 2).advance(8 << 20)
    assert min(sent_by_port(a).values()) > 1 << 20
    assert all(port["counters"]["rx-bytes"] > 1 << 20 for port in b.stats()["ports"])
    assert len(overheard.drain(0)) < 10
    ip(b, "link set p0 down")
    wait_for(lambda: base_mac_is_on("b3"))
    stream.advance().finish()


@pytest.mark.parametrize("io", ["auto", "packet"])
def test_a_tagged_port_sends_and_takes_only_its_tag(net, io):
    near, far = cabled_hosts(net)
    near.start_daemon("--id", 1, "--port", "p0,vlan=42", "--io", io)
    capture = start_capture(near, "tagged.pcap")
    raw = far.raw("p0")
    for frame in base_frame(2, 1), tagged(base_frame(2, 1), 43), tagged(base_frame(2, 1), 42):
        raw.send(frame)
    assert raw.receive(match=Frame.decode)
    wait_count(near, "dropped-wrong-vlan", 2)
    answers = [frame for frame in stop_capture(capture, net, "tagged.pcap") if frame[11] == 1]
    assert answers and all(frame[12:16].hex() == "8100002a" and len(frame) >= 68
                           for frame in answers)
    far.start_daemon("--id", 2, "--port", "p0,vlan=42", "--io", io)
    transfer(near, far, 2)


@pytest.mark.parametrize("options", ["--port p0,rate-mbps=40 --port p1,rate-mbps=40",
                                     "--port p0 --port p1 --rate-mbps 80"])
def test_rates_are_never_exceeded(net, options):
    a, b = cabled_hosts(net)
    net.cable(a, "p1", b, "p1")
    start_both(a, b, *options.split())
    start = time.monotonic()
    transfer(a, b, 2, 5 << 20)
    assert 8 * a.counter("tx-bytes") / (time.monotonic() - start) <= 80e6


def start_capture(host, name, *options):
    capture = host.start("ttpcli", "capture", "p0", name, *options)
    wait_for(lambda: "capturing" in capture.errors)
    return capture


def stop_capture(capture, net, name):
    capture.send_signal(signal.SIGINT)
    capture.finish()
    return read_pcap(net.directory / name)


def test_a_capture_has_every_frame_of_both_directions(net):
    near, far = cabled_hosts(net)
    near.start_daemon("--id", 1, "--port", "p0", "--base-only")
    capture = start_capture(near, "both.pcap")
    assert "already" in near.cli("capture", "p0", "second.pcap", status=1).stderr
    raw = far.raw("p0", TTP)
    exchanged = []
    for source in range(2, 200):
        exchanged.append(base_frame(source, 1, Op.CLOSE))
        raw.send(exchanged[-1])
        exchanged.append(raw.receive())
    assert stop_capture(capture, net, "both.pcap") == exchanged
    assert len(near.run("tshark", "-r", "both.pcap").stdout.splitlines()) == len(exchanged)


def test_a_capture_ends_by_count_or_time_and_names_what_is_wrong(net, pair):
    a, _ = pair
    piped = a.cli("capture", "p0", "--count", 3, text=False).stdout
    (net.directory / "out.pcap").write_bytes(piped)
    assert len(read_pcap(net.directory / "out.pcap")) == 3
    assert "frames captured" in a.cli("capture", "p0", "t.pcap", "--time", "50ms").stderr
    assert 'no port "p9"' in a.cli("capture", "p9", "out.pcap", status=1).stderr
    assert len(read_pcap(net.directory / "out.pcap")) == 3
    assert "No space" in a.cli("capture", "p0", "/dev/full", status=1).stderr
    (a.rundir / "ttpd.sock").chmod(0o666)
    assert "only root" in a.run("setpriv", "--reuid=65534", "ttpcli", "capture", "p0", "/dev/null",
                                status=1).stderr
    capture = start_capture(a, "end.pcap")
    a.daemon.stop()
    capture.finish(1)


def test_a_stopped_capture_does_not_hold_traffic_back(net, pair):
    a, b = pair
    capture = start_capture(a, "/dev/null")
    capture.send_signal(signal.SIGSTOP)
    transfer(a, b, 2, 40 << 20)
    capture.send_signal(signal.SIGCONT)
    transfer(a, b, 2, 40 << 20)
    capture.send_signal(signal.SIGINT)
    capture.finish()
    assert "left out" in capture.errors
