"""Managed nodes in a lab: the pod checks on raw frames, queues, and links that fail."""

import json
import os
import random
import signal

import pytest

from base_peer import Frame, Op, Wire
from harness import Fabric, Lab, pair_fabric, star_fabric, wait_for
from node_tools import (TTP, Transfer, base_frame, patched, ping, port_of, sent_by_port, tagged,
                        transfer, wait_count, wait_state)


@pytest.fixture(scope="module")
def lab(module_net):
    """The ids are 1 to 6. Tests speak for the unmanaged endpoints."""
    fabric = Fabric().endpoint("gpu1")
    for name, pod in ("red", "train"), ("slow", "train"), ("blue", "other"), ("lone", None):
        fabric.endpoint(name, pod, managed=False)
    fabric.switch("sw1").link("gpu1", "sw1").link("red", "sw1").link("slow", "sw1", rate_mbps=1)
    fabric.link("blue", "sw1").link("lone", "sw1").endpoint("trunk", managed=False)
    fabric.link("trunk", "sw1").tree["link"][-1]["b"]["vlan"] = 7
    fabric.tree["link"][-1]["a"]["vlan"] = 7
    return Lab(module_net, fabric).up()


def extended(frame, hop_limit):
    return patched(patched(frame, 15, b"\x40"), 22, bytes([hop_limit]))


@pytest.mark.parametrize("sender, frame, counter", [
    ("blue", base_frame(4, 1), "other-pod"),
    ("blue", extended(base_frame(4, 1), 9), "other-pod"),
    ("lone", base_frame(5, 1), "other-pod"),
    ("red", base_frame(2, 4), "other-pod"),
    ("blue", base_frame(2, 1), "forged-source"),
    ("blue", patched(base_frame(4, 1), 34, b"\0\0\2"), "forged-source"),
    ("red", patched(base_frame(2, 1), 9, b"\0\0\3"), "forged-source"),
    ("red", base_frame(99, 1), "forged-source"),
    ("red", base_frame(2, 99), "no-route"),
    ("red", base_frame(2, 2), "no-route"),
    ("red", extended(base_frame(2, 1), 1), "hop-limit"),
    ("red", patched(base_frame(2, 1), 0, b"\xff" * 6), "multicast"),
    ("red", patched(base_frame(2, 1), 15, b"\x80"), "gateway"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_the_switch_drops_and_counts(lab, sender, frame, counter):
    before = lab["sw1"].stats()["counters"]
    lab[sender].raw("p0", TTP).send(frame)
    wait_count(lab["sw1"], f"dropped-{counter}", before[f"dropped-{counter}"] + 1)
    assert lab["sw1"].counter("frames-forwarded") == before["frames-forwarded"]


def test_a_base_peer_reaches_a_daemon_through_the_switch(lab):
    wire = Wire(lab["red"].raw("p0", TTP), 2, 1)
    wire.send(Op.CLOSE, 1)
    wire.expect(Op.CLOSE_ACK, destination=2)


def test_the_switch_adds_and_removes_tags(lab):
    red, trunk = lab["red"].raw("p0", TTP), lab["trunk"].raw("p0")
    before = sent_by_port(lab["sw1"])["p5"]
    frame = base_frame(2, 7, Op.PAYLOAD, bytes(1000))
    red.send(frame)
    assert trunk.receive(match=Frame.decode) == frame
    assert sent_by_port(lab["sw1"])["p5"] - before >= len(frame) + 4
    trunk.send(base_frame(7, 2, data=b"bare"))
    trunk.send(tagged(base_frame(7, 2, data=b"with"), 7))
    assert red.receive() == base_frame(7, 2, data=b"with")


def test_the_sender_refuses_another_pod_and_a_switch_has_no_applications(lab):
    assert "pod" in lab["gpu1"].cli("ping", 4, status=1).stderr
    assert "switch" in lab["sw1"].cli("recv", status=1).stderr


def test_a_full_queue_holds_up_neither_other_ports_nor_urgent_frames(lab):
    red, slow = lab["red"].raw("p0", TTP), lab["slow"].raw("p0", TTP)
    while not lab["sw1"].counter("dropped-queue-full"):
        for _ in range(100):
            red.send(base_frame(2, 3, Op.PAYLOAD, bytes(1000), vc=2))
    red.send(base_frame(2, 3, Op.PAYLOAD, b"urgent", vc=1))
    test_a_base_peer_reaches_a_daemon_through_the_switch(lab)
    overtaken = 0
    while Frame.decode(slow.receive()).vc == 2:
        overtaken += 1
    assert overtaken < 300
    assert Frame.decode(slow.receive()).vc == 2


def test_random_frames_do_not_stop_the_switch(lab):
    red, dice = lab["red"].raw("p0", TTP), random.Random(1)
    for _ in range(10000):
        frame = base_frame(2, 1, dice.randrange(256), dice.randbytes(dice.randrange(1400)),
                           dice.randrange(256))
        frame = patched(frame, dice.randrange(14, 44), dice.randbytes(1))
        red.send(frame[:dice.randrange(14, 2 * len(frame))])
    wait_for(lambda: red.send(base_frame(2, 1, Op.CLOSE, vc=1)) or red.receive(0.1))


def test_behind_an_unmanaged_switch_the_receiver_enforces_the_pod(make_lab):
    fabric = Fabric().endpoint("gpu1").endpoint("gpu2").endpoint("blue", "other", managed=False)
    fabric.switch("sw1", managed=False)
    for node in "gpu1", "gpu1", "gpu2", "gpu2", "blue":
        fabric.link(node, "sw1", rate_mbps=200)
    lab = make_lab(fabric)
    blue = lab["blue"].raw("p0", TTP)
    blue.send(base_frame(3, 1))
    wait_for(lambda: lab["gpu1"].counter("dropped-other-pod"))
    assert lab["gpu1"].counter("frames-received") == 0
    transfer(lab["gpu1"], lab["gpu2"], "gpu2", 8 << 20)
    assert min(sent_by_port(lab["gpu1"]).values()) > 1 << 20
    assert all(port["counters"]["rx-bytes"] > 1 << 20 for port in lab["gpu2"].stats()["ports"])
    assert not blue.drain(0)


def test_a_silent_path_behind_unmanaged_switches_is_left_and_taken_back(make_lab):
    def wait_for_paths(shown):
        wait_for(lambda: f" {shown} " in lab["gpu1"].cli("connections").stdout, f"{shown} paths")

    lab = make_lab(star_fabric(planes=2, managed=False, rate_mbps=100))
    stream = Transfer(lab["gpu1"], lab["gpu2"], "gpu2").advance()
    wait_for_paths("2/2")
    # The far side of sw1, so that gpu1's own port sees nothing wrong.
    lab.fault("l2", "silent")
    wait_for_paths("1/2")
    stream.advance()
    lab.fault("l2", "clear")
    wait_for_paths("2/2")
    before = sent_by_port(lab["gpu1"])["p0"]
    wait_for(lambda: sent_by_port(lab["gpu1"])["p0"] > before + (1 << 20), "data on the path")
    stream.finish()


def test_managed_and_unmanaged_switches_in_a_row(make_lab):
    fabric = Fabric().endpoint("gpu1").endpoint("gpu2")
    fabric.switch("ours").switch("theirs", managed=False)
    fabric.link("gpu1", "ours").link("ours", "theirs").link("ours", "theirs")
    lab = make_lab(fabric.link("gpu2", "theirs").link("gpu2", "theirs"))
    transfer(lab["gpu1"], lab["gpu2"], "gpu2")
    transfer(lab["gpu2"], lab["gpu1"], "gpu1")
    for sender, receiver in ("gpu1", "gpu2"), ("gpu2", "gpu1"):
        sink = lab[receiver].start("ttpcli", "recv", "--raw", "--count", 1)
        lab[sender].cli("send", "--raw", receiver, input="base")
        assert sink.finish() == b"base"


def test_one_connection_uses_every_spine_and_outlasts_one_with_no_manager(make_lab):
    fabric = Fabric().endpoint("gpu1").endpoint("gpu2")
    for name in "leaf1", "leaf2", "spine1", "spine2":
        fabric.switch(name)
    for number in 1, 2:
        fabric.link(f"gpu{number}", f"leaf{number}", rate_mbps=300)
        fabric.link(f"leaf{number}", "spine1").link(f"leaf{number}", "spine2")
    lab = make_lab(fabric)
    stream = Transfer(lab["gpu1"], lab["gpu2"], "gpu2").advance()
    assert all(lab[spine].counter("frames-forwarded") > 200 for spine in ("spine1", "spine2"))
    lab.kill("manager")
    lab.kill("spine1")
    wait_state(lab["leaf1"], "down", "p1")
    stream.advance().finish()


@pytest.mark.parametrize("fault", ["cut", "silent", "silent --from gpu1"])
def test_a_spare_takes_over_with_no_manager_and_steps_back(make_lab, fault):
    lab = make_lab(pair_fabric(rate_mbps=300).link("gpu1", "gpu2", spare=True, rate_mbps=300))
    lab.kill("manager")
    stream = Transfer(lab["gpu1"], lab["gpu2"], "gpu2").advance()
    wait_state(lab["gpu1"], "standby", "p1")
    lab.fault("l1", *fault.split())
    for node in "gpu1", "gpu2":
        wait_state(lab[node], "down", "p0")
        wait_state(lab[node], "up", "p1")
    stream.advance()
    lab.fault("l1", "clear")
    wait_state(lab["gpu1"], "standby", "p1")
    stream.advance().finish()


def test_a_frozen_switch_is_silent_but_its_links_stay_the_last_resort(make_lab):
    lab = make_lab(star_fabric())
    ping(lab["gpu1"], "gpu2")
    switch = lab["sw1"].daemon_pid()
    lab.run("kill", f"-{signal.SIGSTOP}", switch)
    assert "silent" in wait_state(lab["gpu1"], "down")["problem"]
    before = lab["gpu1"].counter("frames-sent")
    waiting = lab["gpu1"].start("ttpcli", "ping", "gpu2", "--count", 1)
    wait_for(lambda: lab["gpu1"].counter("frames-sent") > before + 1)
    lab.run("kill", f"-{signal.SIGCONT}", switch)
    waiting.finish()
    assert port_of(lab["gpu1"])["state"] == "up"


def test_a_paced_link_never_overruns_its_cable(make_lab):
    lab = make_lab(star_fabric(("train",) * 3, rate_mbps=100))
    server = lab["gpu3"].start("ttpcli", "perf", "serve")
    senders = [lab[node].start("ttpcli", "perf", "bw", "gpu3", "--time", 1)
               for node in ("gpu1", "gpu2")]
    for sender in senders:
        sender.finish()
    server.stop()
    qdiscs = json.loads(lab.run("tc", "-n", f"{lab.name}-+cables", "-json", "-s", "qdisc").stdout)
    shapers = [qdisc for qdisc in qdiscs if qdisc["kind"] == "tbf"]
    assert sum(shaper["packets"] for shaper in shapers) > 1000
    assert [shaper["drops"] for shaper in shapers] == [0] * 6


@pytest.mark.long
def test_32_daemons_on_a_saturated_machine_keep_every_path(make_lab, local):
    lab = make_lab(star_fabric(("train",) * 30, planes=2, rate_mbps=1000))
    for _ in range(2 * os.cpu_count()):
        local.start("sha256sum", "/dev/zero")
    lab["gpu1"].start("ttpcli", "perf", "serve")
    senders = [lab[f"gpu{number}"].start("ttpcli", "perf", "bw", "gpu1", "--time", 30)
               for number in range(2, 31)]
    for sender in senders:
        sender.finish(timeout=90)
    assert lab["sw1"].counter("link-failures") == lab["sw2"].counter("link-failures") == 0
