"""The Wireshark dissector, run by tshark on traffic of real daemons."""

import random
import signal
import struct
import subprocess

import pytest

from base_peer import Frame, Op, cabled_hosts, read_pcap
from harness import SHARED, TOP, star_fabric, wait_for

DISSECTOR = TOP / "wireshark" / "ttpoe.lua"


def dissect(path, *fields, script=DISSECTOR):
    """A dictionary of the fields for each frame. An error in the script fails the test."""
    fields = [*fields, "_ws.lua.error", "_ws.malformed"]
    result = subprocess.run(
        ["tshark", "-n", "-X", f"lua_script:{script}", "-o", "ttpoe.check_crc:TRUE", "-r", path,
         "-T", "fields", *(f"-e{field}" for field in fields)],
        capture_output=True, text=True, timeout=60)
    assert result.returncode == 0 and "Lua" not in result.stderr, result.stderr
    rows = [dict(zip(fields, line.split("\t"))) for line in result.stdout.split("\n")[:-1]]
    assert not any(row["_ws.lua.error"] for row in rows)
    return rows


def values(rows, field):
    return {value for row in rows for value in row[field].split(",") if value}


def write_pcap(path, frames, snapshot=65535):
    path.write_bytes(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, snapshot, 1) + b"".join(
        struct.pack("<IIII", 0, 0, len(frame[:snapshot]), len(frame)) + frame[:snapshot]
        for frame in frames))
    return path


def record_traffic(net, envelope):
    """A capture of a transfer and a raw payload, with the peer's start in it."""
    hosts = cabled_hosts(net)
    path = net.directory / f"{envelope}.pcap"
    for node, host in enumerate(hosts, 1):
        address = {"ipv4": f"10.0.0.{node}/24", "ipv6": f"fd00::{node}/64"}.get(envelope)
        if address:
            host.run("sysctl", "-w", "net.ipv6.conf.p0.disable_ipv6=0",
                     "net.ipv6.conf.p0.accept_dad=0")
            host.run("ip", "address", "add", address, "dev", "p0")
        host.start_daemon("--id", node, "--port", "p0,vlan=7" if envelope == "vlan" else "p0",
                          *(["--address", address] if address else []))
        if node == 1:
            capture = host.start("ttpcli", "capture", "p0", path)
            wait_for(lambda: path.exists() and path.stat().st_size, "the capture to start")
    receiver = hosts[1].start("ttpcli", "recv", "--service", 4321)
    hosts[0].cli("send", 2, "--service", 4321, input="a needle " * 2000)
    receiver.finish()
    hosts[1].start("ttpcli", "recv", "--raw")
    hosts[0].cli("send", "--raw", "--vc", 1, 2, input="bare")
    wait_for(lambda: b"bare" in path.read_bytes(), "the capture to catch up")
    capture.send_signal(signal.SIGINT)
    capture.wait(10)
    return path


@pytest.mark.parametrize("envelope", ["ethernet", "vlan", "ipv4", "ipv6"])
def test_real_traffic(net, envelope):
    rows = dissect(record_traffic(net, envelope), "frame.protocols", "_ws.col.Info", *(
        f"ttpoe.{name}" for name in "malformed crc.bad extended opcode vc payload src offer.mark "
        "chunk chunk.service chunk.bytes sack.latest".split()), "ttphello.malformed", "ttphello.id",
        "ttphello.port")
    for problem in "ttpoe.malformed", "ttpoe.crc.bad", "ttphello.malformed", "_ws.malformed":
        assert not values(rows, problem)
    layer = {"ethernet": "ethertype", "vlan": "vlan:ethertype", "ipv4": "ip:udp",
             "ipv6": "ipv6:udp"}[envelope]
    assert any(stack.endswith(f":{layer}:ttpoe") for stack in values(rows, "frame.protocols"))

    assert values(rows, "ttpoe.offer.mark") == {"XTTP"}
    assert "4321" in values(rows, "ttpoe.chunk.service")
    assert {"1", "2", "16"} <= values(rows, "ttpoe.chunk") and values(rows, "ttpoe.sack.latest")
    assert any(b"a needle".hex() in text for text in values(rows, "ttpoe.chunk.bytes"))
    # Nothing but the raw payload is left undecoded.
    assert values(rows, "ttpoe.payload") == {b"bare".hex()}
    bare = next(row for row in rows if row["ttpoe.payload"])
    assert bare["ttpoe.extended"] in ("0", "False")
    assert bare["_ws.col.Info"].endswith("PAYLOAD VC=1 TxID=2 RxID=0 Len=4")
    if envelope in ("ethernet", "vlan"):
        assert bare["ttpoe.src"] == "1"
        assert "2" in values(rows, "ttphello.id") and values(rows, "ttphello.port") == {"p0"}


def test_link_health(net, make_lab):
    lab = make_lab(star_fabric().unprotected())
    path = net.directory / "health.pcap"
    capture = lab["gpu1"].start("ttpcli", "capture", "p0", path)
    wait_for(lambda: path.exists() and path.stat().st_size, "the capture to start")
    lab["gpu1"].cli("ping", "gpu2", "--count", 1)
    lab.cli("link", "test", "l1", "--frames", 3)
    lab.fault("l2", "cut")
    lab.fault("l1", "loss", "10%", "--from", "sw1")
    wait_for(lambda: "fault" in lab["gpu1"].stats()["ports"][0]["rx"], "the fault", timeout=30)
    size = path.stat().st_size
    wait_for(lambda: path.stat().st_size > size + 50000, "the capture to catch up")
    capture.send_signal(signal.SIGINT)
    capture.wait(10)
    rows = dissect(path, "ttpoe.colour", *(f"ttphello.{name}" for name in (
        "malformed type detour fault trace.source option test.sequence word.type".split())))
    assert not values(rows, "ttphello.malformed") and not values(rows, "ttphello.option")
    assert values(rows, "ttphello.type") == {"1", "3", "10"} and values(rows, "ttpoe.colour")
    assert values(rows, "ttphello.test.sequence") == {"1", "2", "3"}
    assert values(rows, "ttphello.word.type") == {"31"}
    assert "2" in values(rows, "ttphello.detour") and values(rows, "ttphello.fault") == {"0", "1"}
    assert values(rows, "ttphello.trace.source") == {"0"}


def test_damage_is_flagged_and_breaks_nothing(net):
    frames = read_pcap(record_traffic(net, "ethernet"))
    data = next(frame for frame in frames if len(frame) > 1000)
    hello = next(frame for frame in frames if frame[14:18] == b"TTPH")

    def flipped(frame, at, mask=1):
        return frame[:at] + bytes([frame[at] ^ mask]) + frame[at + 1:]

    rows = dissect(write_pcap(net.directory / "damaged.pcap",
                              [flipped(data, 500), data[:500], flipped(hello, 30)]),
                   "ttpoe.crc.bad", "ttpoe.malformed", "ttphello.malformed")
    assert rows[0]["ttpoe.crc.bad"] and rows[1]["ttpoe.malformed"] and rows[2]["ttphello.malformed"]

    rows = dissect(write_pcap(net.directory / "snapped.pcap", [data], 80), "ttpoe.opcode",
                   "ttpoe.malformed")
    assert rows[0]["ttpoe.opcode"] in ("16", "17") and not rows[0]["ttpoe.malformed"]

    choose = random.Random(1)
    mangled = [frame[:size] for frame in frames[:12] for size in range(14, 100)]
    mangled += [flipped(frame, choose.randrange(14, min(len(frame), 80)), choose.randrange(1, 256))
                for frame in choose.choices(frames, k=3000)]
    assert len(dissect(write_pcap(net.directory / "mangled.pcap", mangled))) == len(mangled)


@pytest.mark.skipif(not (SHARED / "captures").is_dir(), reason="needs recordings of the module")
def test_recordings_of_tesla(net):
    raws = [raw for path in sorted(SHARED.glob("captures/*.pcap")) for raw in read_pcap(path)]
    fields = "ttpoe.opcode", "ttpoe.vc", "ttpoe.txid", "ttpoe.rxid", "ttpoe.payload"
    rows = dissect(write_pcap(net.directory / "all.pcap", raws), *fields)
    for row, frame in zip(rows, map(Frame.decode, raws), strict=True):
        assert [row[field] for field in fields] == ([""] * 5 if not frame else [
            *(str(int(value)) for value in (frame.op, frame.vc, frame.tx, frame.rx)),
            frame.data.hex()])


def test_it_is_installed(net, prefix):
    frame = Frame(Op.NACK, 0, 7, source=1, destination=2).encode()
    script, = prefix.glob("lib*/**/wireshark/plugins/ttpoe.lua")
    rows = dissect(write_pcap(net.directory / "one.pcap", [frame]), "ttpoe.rxid", script=script)
    assert rows[0]["ttpoe.rxid"] == "7"
