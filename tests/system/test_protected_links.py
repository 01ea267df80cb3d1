"""Protected links between real daemons: what they carry, and what an operator sees of them."""

import contextlib
import json
import signal
import struct

import pytest

from base_peer import Op, read_pcap
from harness import Fabric, Lab, pair_fabric, star_fabric, wait_for
from harness.metrics import scrape_manager
from node_tools import TTP, base_frame, ip, transfer
from repair_tools import PATIENCE, Transfer, port, steps, wait_port
from test_dissector import dissect, values
from test_xdp_forwarding import IN_XDP, await_open, switch_on

# The links of gpu1, and of the two switches with its spare; then the ports of the latter two.
ACCESS, TRUNK, SPARE = "l1", "l3", "l4"
TRUNK_PORT, SPARE_PORT = "p1", "p2"
TESLA1, TESLA2, SLOW = 5, 6, 7
HELLO, FLITS = 1, 8


@pytest.fixture(scope="module")
def shared_lab(module_net):
    """gpu1 and tesla1 on sw1; gpu2, tesla2 and slow on sw2. The ladder is kept out of it."""
    fabric = Fabric(mtu=9000, health={"report-only": True, "flap-penalty": 0})
    fabric.endpoint("gpu1").endpoint("gpu2").switch("sw1").switch("sw2")
    for name in "tesla1", "tesla2", "slow":
        fabric.endpoint(name, "tesla", managed=False)
    fabric.link("gpu1", "sw1", protect=True).link("gpu2", "sw2")
    fabric.link("sw1", "sw2", protect=True).link("sw1", "sw2", spare=True)
    fabric.link("tesla1", "sw1").link("tesla2", "sw2").link("slow", "sw2", rate_mbps=1)
    fabric.tree["pod"][0]["encrypt"] = True
    for end in "ab":
        fabric.tree["link"][2][end]["vlan"] = 7
    return Lab(module_net, fabric).up()


@pytest.fixture
def lab(shared_lab, net):
    for node, name in ("gpu1", "p0"), ("sw1", "p0"), ("sw1", TRUNK_PORT), ("sw2", TRUNK_PORT):
        wait_port(shared_lab, node, name, "up", "degraded", protected=True)
    wait_for(lambda: not shared_lab["gpu2"].stats()["applications"], "the last receiver to go")
    yield shared_lab.lent_to(net)
    for link in ACCESS, TRUNK:
        shared_lab.fault(link, "clear")


def count(lab, node, name, counter):
    return port(lab, node, name)["counters"][counter]


def replayed(lab):
    return sum(lab[node].counter("frames-replayed") for node in ("gpu1", "gpu2"))


@contextlib.contextmanager
def captured(host, name, path, neighbour):
    """Goes on until it has all of the block's frames, and a hello from that id after them."""
    capture = host.start("ttpcli", "capture", name, path)
    wait_for(lambda: path.exists() and path.stat().st_size, "the capture to start")
    yield
    size, seen = path.stat().st_size, len(read_pcap(path))
    wait_for(lambda: path.stat().st_size > size + 30000, "the capture to catch up")
    wait_for(lambda: any(frame[14:20] == b"TTPH\x01" + bytes([HELLO]) and
                         frame[22:25] == neighbour.to_bytes(3, "big")
                         for frame in read_pcap(path)[seen:]), "the neighbour's hello")
    capture.send_signal(signal.SIGINT)
    capture.wait(10)


def test_no_endpoint_sees_loss_or_damage_and_health_does(lab):
    with Transfer(lab, pause=0.01) as stream:
        before = replayed(lab)
        lab.fault(TRUNK, "loss", "10%")
        lab.fault(ACCESS, "corrupt", "10%", "--from", "gpu1")
        row = wait_port(lab, "sw1", TRUNK_PORT, "degraded", fault="loss", protected=True)
        wait_port(lab, "gpu1", "p0", "degraded", fault="corruption", protected=True)
        stream.advance()
        assert replayed(lab) == before
    assert 50_000 < row["tx"]["loss-ppm"] < 200_000
    assert count(lab, "sw1", TRUNK_PORT, "link-flits-replayed") > 20
    assert count(lab, "sw1", "p0", "dropped-bad-flit") + \
        count(lab, "sw1", "p0", "dropped-bad-flit-frame") > 0
    assert not lab["gpu2"].counter("dropped-bad-seal") and lab["gpu2"].counter("frames-unsealed")

    wait_for(lambda: "protected by link retry" in lab.json("link", "show", TRUNK).get("action", ""))
    link = lab.json("link", "show", TRUNK)
    assert link["protect"] and link["a-to-b"]["protected"] and link["b-to-a"]["protected"]
    assert "always protected" in lab.cli("link", "show", TRUNK).stdout
    assert lab.cli("link", "list").stdout.count("protected") == 2
    assert "p0: protected" in lab["gpu1"].cli("stats").stdout
    assert scrape_manager(lab).value("ttp_link_protected", link=TRUNK, to="sw2") == 1


def test_base_frames_of_other_makes_arrive_in_order(lab):
    near, far = lab["tesla1"].raw("p0", TTP), lab["tesla2"].raw("p0", TTP)
    before = count(lab, "sw1", TRUNK_PORT, "link-flits-replayed")
    lab.fault(TRUNK, "loss", "20%")
    for burst in range(20):
        frames = [base_frame(TESLA1, TESLA2, Op.PAYLOAD, bytes([burst, number]) * (17 * number))
                  for number in range(1, 31)]
        for frame in frames:
            near.send(frame)
        assert [far.receive() for _ in frames] == frames
    assert count(lab, "sw1", TRUNK_PORT, "link-flits-replayed") > before + 20


def test_a_full_output_drops_and_holds_nobody_else_up(lab):
    near, far = lab["tesla1"].raw("p0", TTP), lab["tesla2"].raw("p0", TTP)
    jam = base_frame(TESLA1, SLOW, Op.PAYLOAD, bytes(1000))
    other = base_frame(TESLA1, TESLA2, Op.PAYLOAD, b"on the same channel")
    for _ in range(20):
        for _ in range(100):
            near.send(jam)
        near.send(other)
        assert far.receive() == other
    assert count(lab, "sw2", "p4", "dropped-queue-full") > 0
    assert not lab["sw1"].counter("dropped-queue-full")


def test_it_goes_on_and_off_under_traffic_without_a_replay(lab):
    with Transfer(lab, pause=0) as stream:
        before = replayed(lab)
        for choice in "off", "on", "off", "on":
            lab.cli("link", "protect", "l[1,3]", choice)
            for node, name in ("gpu1", "p0"), ("sw2", TRUNK_PORT):
                wait_port(lab, node, name, protected=choice == "on" or None)
            flits = count(lab, "sw1", TRUNK_PORT, "link-flits-sent")
            stream.advance()
            assert choice == "off" or count(lab, "sw1", TRUNK_PORT, "link-flits-sent") > flits
        assert replayed(lab) == before
    assert not lab["sw1"].counter("protection-failures")


def test_what_a_dead_link_has_not_delivered_takes_the_spare(lab):
    near, far = lab["tesla1"].raw("p0", TTP), lab["tesla2"].raw("p0", TTP)
    frames = [base_frame(TESLA1, TESLA2, Op.PAYLOAD, bytes([number]) * 900) for number in range(20)]
    # Flits are lost, and the hellos that keep the link up are not.
    lab.fault(TRUNK, "mtu", "600")
    sent = count(lab, "sw1", TRUNK_PORT, "link-flits-sent")
    for frame in frames:
        near.send(frame)
    wait_for(lambda: count(lab, "sw1", TRUNK_PORT, "link-flits-sent") > sent + 20, "the flits")
    lab.fault(TRUNK, "cut")
    assert [far.receive() for _ in frames] == frames
    assert count(lab, "sw1", TRUNK_PORT, "frames-salvaged") >= 20
    assert count(lab, "sw1", TRUNK_PORT, "frames-rerouted") >= 20


def crc32c(data, seed=0):
    crc = seed ^ 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return (crc ^ 0xFFFFFFFF).to_bytes(4)


def flit_frame(ticket, sequence, inner, status=bytes(20)):
    """By docs/protected-links.md, with one frame in the first segment."""
    record = struct.pack("!HH", len(inner), len(inner) ^ 0xFFFF) + inner
    flit = (sequence.to_bytes(4)[1:] + bytes([len(record) // 4, 0, 0, 0, 0]) + record).ljust(
        636, b"\0")
    header = b"TTPH" + struct.pack("!BBHBBII", 1, FLITS, 42, 0, 0, ticket, 0) + status
    return (bytes.fromhex("0180c200000e 020000000001 88b5") + header + crc32c(header)
            + flit + crc32c(flit, ticket))


def test_captures_show_flits_and_a_frame_in_a_flit_meets_the_pod_checks(lab, net):
    path = net.directory / "flits.pcap"
    with captured(lab["gpu1"], "p0", path, neighbour=3):
        lab["gpu1"].cli("ping", "gpu2", "--count", 3, "--interval", 0)
    rows = dissect(path, "ttpoe.opcode", *(f"ttphello.{name}" for name in (
        "id malformed option terms.ticket terms.taken flit.sequence segment.vc flits.ticket"
    ).split()))
    assert not values(rows, "ttphello.malformed") and not values(rows, "ttphello.option")
    assert values(rows, "ttpoe.opcode") and len(values(rows, "ttphello.flit.sequence")) >= 6
    assert "0" in values(rows, "ttphello.segment.vc")
    assert any(frame[19] == FLITS and len(frame) == 14 + 42 + 640 for frame in read_pcap(path))

    terms = [row for row in rows if row["ttphello.id"] == "3" and row["ttphello.terms.ticket"]][-1]
    assert terms["ttphello.terms.ticket"] in values(rows, "ttphello.flits.ticket")
    ticket, taken = int(terms["ttphello.terms.ticket"], 16), int(terms["ttphello.terms.taken"])
    cable, forged = lab["gpu1"].raw("p0"), base_frame(TESLA1, TESLA2)
    strays = count(lab, "sw1", "p0", "dropped-stray-flit")
    cable.send(flit_frame(ticket ^ 2, taken + 100, forged))
    wait_for(lambda: count(lab, "sw1", "p0", "dropped-stray-flit") > strays, "a wrong ticket")
    # A status of 65,535 flits under way is more than a sender may have.
    back = [row for row in rows if row["ttphello.id"] == "1" and row["ttphello.terms.ticket"]][-1]
    cable.send(flit_frame(0, 0, forged, struct.pack(
        "!I8xH6x", int(back["ttphello.terms.ticket"], 16), 0xFFFF)))
    wait_for(lambda: count(lab, "sw1", "p0", "dropped-flit-status"), "an impossible status")
    # The true flits may have gone on since that hello.
    for sequence in range(taken, taken + 200):
        cable.send(flit_frame(ticket, sequence % 2**32, forged))
    wait_for(lambda: count(lab, "sw1", "p0", "dropped-forged-source"), "the pod check")
    wait_for(lambda: lab["gpu1"].counter("protection-failures"), "the sender to give up")
    lab["gpu1"].cli("ping", "gpu2", "--count", 1)


def test_both_ends_must_be_managed(lab, net):
    assert "tesla1 is unmanaged" in lab.cli("link", "protect", "l5", "on", status=1).stderr
    assert "l99" in lab.cli("link", "protect", "l99", "on", status=1).stderr
    lab.cli("link", "protect", TRUNK, "maybe", status=2)
    file = net.directory / "unmanaged.json"
    file.write_text(json.dumps(star_fabric(managed=False, protect=True).document()))
    assert "link l1 cannot be protected" in lab.cli("config", "validate", file, status=1).stderr


def test_a_port_too_narrow_for_a_flit_says_so(make_lab):
    lab = make_lab(Fabric(health={"report-only": True}).endpoint("gpu1").endpoint("gpu2")
                   .link("gpu1", "gpu2", protect=True))
    reason = "the port's MTU is below the 810 that a flit needs"
    wait_port(lab, "gpu1", "p0", protected=True)
    for node in "gpu1", "gpu2":
        ip(lab[node], "link set p0 mtu 809")
    wait_port(lab, "gpu1", "p0", protected=None, unprotected_because=reason)
    assert f"p0: not protected, since {reason}" in lab["gpu1"].cli("stats").stdout
    wait_for(lambda: lab.json("link", "show", "l1")["a-to-b"].get("unprotected-because") == reason,
             "the manager to hear of it")
    for node in "gpu1", "gpu2":
        ip(lab[node], "link set p0 mtu 810")
    wait_port(lab, "gpu1", "p0", protected=True, unprotected_because=None)


@pytest.mark.long
def test_the_ladder_protects_a_last_link_and_lets_go_when_it_is_cured(make_lab):
    fabric = pair_fabric()
    fabric.tree["health"] = {"clean-s": 1, "loss-ppm": 1000, "corrupt-ppm": 1000}
    lab = make_lab(fabric)
    with Transfer(lab, pause=0.1) as stream:
        lab.fault("l1", "loss", "3%", "--from", "gpu1")
        wait_port(lab, "gpu1", "p0", "degraded", protected=True)
        stream.advance(1 << 18)
        before = replayed(lab)
        stream.advance()
        assert "protected" not in port(lab, "gpu2", "p0")["tx"]
        lab.fault("l1", "clear")
        wait_port(lab, "gpu1", "p0", "up", protected=None)
    assert replayed(lab) == before
    assert [step for step in steps(lab, "gpu1", "p0") if not step.startswith("slow")] == \
        ["kept", "protected", "returned", "unprotected"]
    events = lab.cli("events").stdout
    assert "gpu1 protects gpu1 -> gpu2 by link retry: lost" in events
    assert "gpu1 no longer protects gpu1 -> gpu2" in events


@pytest.mark.long
def test_udp_is_carried_and_an_end_may_restart(make_lab):
    lab = make_lab(Fabric(health={"report-only": True}).endpoint("gpu1", address="10.8.0.1")
                   .endpoint("gpu2", address="10.8.0.2").link("gpu1", "gpu2", protect=True))
    for _ in range(2):
        for node in "gpu1", "gpu2":
            wait_port(lab, node, "p0", "up", "degraded", protected=True)
        lab["gpu1"].cli("ping", "gpu2", "--count", 1)
        before, flits = replayed(lab), lab["gpu1"].counter("link-flits-replayed")
        lab.fault("l1", "loss", "2%")
        transfer(lab["gpu1"], lab["gpu2"], "gpu2")
        assert replayed(lab) == before and lab["gpu1"].counter("link-flits-replayed") > flits
        lab.fault("l1", "clear")
        lab.kill("gpu2")
        lab.revive("gpu2")
        wait_for(lambda: lab["gpu1"].cli("ping", "gpu2", "--count", 1, status=None).returncode == 0,
                 "the peer", PATIENCE)
    assert not lab["gpu1"].counter("protection-failures")


@pytest.mark.long
def test_no_shortcut_passes_a_protected_link_by(make_lab):
    lab = make_lab(star_fabric(), direct=True)
    switch_on(lab)
    await_open(lab, "p0", "p1")
    with Transfer(lab) as stream:
        wait_for(lambda: count(lab, "sw1", "p1", IN_XDP), "a shortcut")
        lab.cli("link", "protect", "l2", "on")
        row = wait_port(lab, "sw1", "p1", protected=True)
        assert row["xdp-forwarding-obstacle"] == "it is protected"
        wait_port(lab, "gpu2", "p0", protected=True)
        stream.advance()
        before = lab["sw1"].counter(IN_XDP)
        stream.advance()
        assert lab["sw1"].counter(IN_XDP) == before
        lab.cli("link", "protect", "l2", "off")
        wait_for(lambda: lab["sw1"].counter(IN_XDP) > before, "the shortcut again")
