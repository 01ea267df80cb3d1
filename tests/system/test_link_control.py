"""Forged and recorded link control on a lab's own cables, against real daemons."""

import json

import pytest

from harness import Host, pair_fabric, star_fabric, wait_for
from node_tools import HELLO, Transfer, patched, ping, port_of, wait_state
from test_dissector import dissect, values, write_pcap

LINK, PROBE, NOTICE = 1, 4, 6
STAMP_OPTION = 46


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def covered(frame):
    return frame[14:10 + int.from_bytes(frame[20:22])]


def remade(frame, body):
    """The frame with another body, and the length and CRC that go with that."""
    body = patched(body, 6, (len(body) + 4).to_bytes(2))
    return frame[:14] + body + crc32c(body).to_bytes(4)


class Tap:
    """A place in the middle of a cable."""

    def __init__(self, lab, link):
        self.cables = Host(lab.network, f"{lab.name}-+cables", lab.rundir)
        self.link = link

    def recorder(self, end):
        """Gets what that end sends."""
        return self.cables.raw(f"{self.link}-{end}")

    def player(self, end):
        """Sends to that end."""
        return self.cables.raw(f"{self.link}-{end}", HELLO)


def next_of(recorder, kind, match=lambda frame: True):
    frame = recorder.receive(match=lambda frame: frame[12:18] == HELLO.to_bytes(2) + b"TTPH"
                             and frame[19] == kind and match(frame))
    assert frame
    return frame


def play(host, player, frame, counter):
    before = host.counter(counter)
    player.send(frame)
    wait_for(lambda: host.counter(counter) > before, counter)


def patient(fabric):
    """Load on the test's machine must not take a link down."""
    fabric.tree["health"] = {"misses": 20, "flap-penalty": 0}
    return fabric


def test_forged_and_recorded_hellos_change_only_counters(net, make_lab):
    lab = make_lab(patient(pair_fabric()))
    victim, tap = lab["gpu1"], Tap(lab, "l1")
    recorder, player = tap.recorder("b"), tap.player("a")
    hello, later = next_of(recorder, LINK), next_of(recorder, LINK)
    body = covered(hello)
    deaf, stranger = patched(body, 11, b"\x02"), patched(body, 8, (9).to_bytes(3))
    stamp = len(body) - STAMP_OPTION + 2
    for forged, counter in ((deaf[:-STAMP_OPTION], "control-untagged"),
                            (stranger[:-STAMP_OPTION], "control-untagged"),
                            (deaf, "dropped-control-bad-tag"),
                            (stranger, "dropped-control-bad-tag"),
                            (patched(deaf, stamp, (7).to_bytes(4)), "dropped-control-unknown-key"),
                            (body, "dropped-control-replayed")):
        play(victim, player, remade(hello, forged), counter)
        port = port_of(victim)
        assert port["state"] == "up" and port["neighbour"]["id"] == 2
    assert victim.counter("link-failures") == 0
    rows = dissect(write_pcap(net.directory / "hellos.pcap", [hello, later]),
                   "ttphello.stamp.key", "ttphello.stamp.count")
    assert values(rows, "ttphello.stamp.key") == {"1"}
    assert len(values(rows, "ttphello.stamp.count")) == 2

    for name in "manager", "gpu2", "gpu1":
        lab.kill(name)
    victim.start_daemon("--config", victim.rundir / "ttpd.json")
    wait_state(victim, "training")
    play(victim, player, later, "control-unproven")
    play(victim, player, hello, "dropped-control-replayed")
    assert port_of(victim)["state"] == "training" and "neighbour" not in port_of(victim)
    lab["gpu2"].start_daemon("--config", lab["gpu2"].rundir / "ttpd.json")
    wait_state(victim, "up")


@pytest.mark.long
def test_recorded_frames_do_not_keep_a_dead_link_alive(make_lab):
    lab = make_lab(pair_fabric())
    tap = Tap(lab, "l1")
    hello, player = next_of(tap.recorder("b"), LINK), tap.player("a")
    lab.kill("gpu2")

    def state():
        player.send(hello)
        return port_of(lab["gpu1"])["state"]

    wait_for(lambda: state() == "down", "the link to go down", 30)
    replayed = lab["gpu1"].counter("dropped-control-replayed")
    while lab["gpu1"].counter("dropped-control-replayed") < replayed + 1000:
        assert state() == "down"


@pytest.mark.long
def test_the_links_key_changes_goes_and_comes_with_no_flap(make_lab):
    fabric = patient(star_fabric(("train",) * 3, rate_mbps=80)).switch("sw2", managed=False)
    for name in "gpu1", "gpu2", "gpu3":
        fabric.link(name, "sw2", rate_mbps=80)
    lab = make_lab(fabric)
    hosts = [lab[name] for name in ("gpu1", "gpu2", "gpu3", "sw1")]
    transfer = Transfer(lab["gpu1"], lab["gpu2"], "gpu2").advance()
    assert lab.json("link", "rekey")["generation"] == 2
    for wanted, state in (False, "off"), (True, "on"):
        lab.document["ttp-fabric:fabric"]["security"] = {"authenticate-links": wanted}
        lab.file.write_text(json.dumps(lab.document))
        lab.cli("config", "apply", lab.file)
        wait_for(lambda: lab.json("status")["link-authentication"] == state, state)
    transfer.advance().finish()
    assert set(lab.link_states().values()) == {"up"}
    for counter in "link-failures", "dropped-control-unknown-key", "dropped-control-bad-tag":
        assert [host.counter(counter) for host in hosts] == [0] * 4


@pytest.mark.long
@pytest.mark.parametrize("udp", [False, True])
def test_forged_and_recorded_notices_and_probes_move_no_traffic(net, make_lab, udp):
    fabric = patient(star_fabric(("train",) * 3, planes=2, managed=False))
    for node in fabric.tree["node"][:3 if udp else 0]:
        node["address"] = f"10.42.0.{node['id']}"
    lab = make_lab(fabric)
    victim, player = lab["gpu1"], Tap(lab, "l1").player("a")
    recorder = Tap(lab, "l2").recorder("a")
    lab.cli("link", "drain", "l5")
    notice = next_of(recorder, NOTICE, lambda frame: frame[0] == 0xFF and frame[34] == 1)
    lab.cli("link", "restore", "l5")
    wait_state(lab["gpu2"], "up", "p1")

    def second_plane_is_used():
        before = port_of(victim, "p1")["counters"]["tx-bytes"]
        Transfer(victim, lab["gpu2"], "gpu2", size=16 << 20).finish()
        return port_of(victim, "p1")["counters"]["tx-bytes"] - before > 2 << 20

    wait_for(second_plane_is_used, "both planes to be used", 30)
    newer = patched(covered(notice), 16, (1000).to_bytes(4))
    play(victim, player, remade(notice, newer), "dropped-control-bad-tag")
    play(victim, player, remade(notice, patched(newer, 11, b"\0")), "control-untagged")
    play(victim, player, notice, "dropped-control-replayed")
    assert second_plane_is_used()

    lab.kill("gpu1")
    lab.revive("gpu1")
    wait_state(victim, "up", "p1")
    ping(victim, "gpu2")
    challenges = Tap(lab, "l1").recorder("a")
    player.send(notice)
    challenge = next_of(challenges, NOTICE + 1)
    assert second_plane_is_used()
    rows = dissect(write_pcap(net.directory / "mesh.pcap", [notice, challenge]),
                   "ttphello.type", "ttphello.stamp.run", "ttphello.stamp.echo_run")
    assert rows[1]["ttphello.stamp.echo_run"] == rows[0]["ttphello.stamp.run"] != ""
    if udp:
        return

    probes = [next_of(Tap(lab, "l1").recorder("b"), PROBE,
                      lambda frame: frame[22:25] == node.to_bytes(3) and frame[34:37] ==
                      (1).to_bytes(3)) for node in (2, 3)]
    for probe in probes * 100:
        play(victim, player, patched(probe, 50, bytes([probe[50] ^ 1])), "dropped-bad-hello")
    play(victim, player, probes[0], "dropped-control-replayed")
    port = port_of(victim)
    assert port["state"] == "up"
    assert [pair["rx"]["damaged"] for pair in port["pairs"]] == [0, 0]
