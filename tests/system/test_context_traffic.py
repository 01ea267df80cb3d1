"""Contexts on real daemons: what switches copy and reduce, and what outlives them."""

import errno
import json
import signal

import pytest

from crew_tools import TSAN_TTPD
from harness import BUILD, Fabric, Lab, star_fabric, wait_for
from harness.library import Address, Endpoint
from harness.memory import FabricAddress, MemoryEndpoint

MEMBER = BUILD / "tests" / "contexts" / "member"
PIVOT = BUILD / "examples" / "pivot"
NODES = ["gpu1", "gpu2", "gpu3"]
IN_SWITCHES = "the switches copy and reduce"


def two_planes():
    return star_fabric(["train"] * 3 + ["other"], planes=2)


@pytest.fixture(scope="module")
def shared_lab(module_net):
    return Lab(module_net, two_planes()).up()


@pytest.fixture
def lab(shared_lab, net):
    return shared_lab.lent_to(net)


def start(lab, kind, size, rounds, service, nodes=NODES):
    return [lab[node].start(MEMBER, kind, size, rounds, service, *nodes)
            for node in reversed(nodes)][::-1]


def start_endless(lab, size, service, nodes=NODES):
    members = start(lab, "allreduce", size, 0, service, nodes)
    wait_for(lambda: all(IN_SWITCHES in member.output.decode() for member in members),
             "the first round")
    return members


def reports(members, status=0):
    return [json.loads(member.finish(status=status, timeout=60).splitlines()[-1])
            for member in members]


def stop_and_compare(members):
    members[0].send_signal(signal.SIGUSR1)
    said = reports(members)
    assert len({(report["digest"], report["rounds"]) for report in said}) == 1
    return said


def merged(lab, switches=("sw1", "sw2")):
    return {switch: lab[switch].counter("context-slots-merged") for switch in switches}


def working_switch(lab):
    before = merged(lab)
    return wait_for(lambda: next((name for name, count in merged(lab).items()
                                  if count > before[name]), None), "a switch at work")


def wait_for_work(lab, switch):
    before = merged(lab, [switch])
    wait_for(lambda: merged(lab, [switch]) != before, f"work in {switch}", timeout=20)


@pytest.mark.parametrize("service, kind", enumerate(["copy", "reduce", "allreduce"], 700))
def test_a_switch_does_the_work(lab, service, kind):
    before = sum(merged(lab).values())
    said = reports(start(lab, kind, 1_200_000, 2, service))
    assert {report["route"] for report in said} == {IN_SWITCHES}
    assert sum(merged(lab).values()) - before == 2 * (1 + 147)


def test_messages_are_delivered_to_the_root_in_each_senders_order(lab):
    assert [report["rounds"] for report in reports(start(lab, "deliver", 0, 300, 703))] == [300] * 3


def test_the_example_finds_the_pivot(lab):
    for member in [lab[node].start(PIVOT, *NODES) for node in NODES]:
        assert member.finish().decode() == f"the pivot is 7, in row 1; {IN_SWITCHES}\n"


def test_another_pod_can_neither_reach_a_tree_nor_join_it(lab):
    members = start_endless(lab, 16, 704)
    switch = working_switch(lab)
    node, stranger = lab[switch].stats()["id"], Endpoint(lab["gpu4"], 704)
    for first in range(1, 65536, 255):
        pending = [Address(node, service) for service in range(first, first + 255)]
        answers = [stranger.connect(to, timeout=0) for to in pending]
        assert {stranger.connect(to) if answer == -errno.EAGAIN else answer
                for to, answer in zip(pending, answers)} == {-errno.ECONNREFUSED}
    assert lab[switch].counter("context-flows-refused") >= 65535
    stranger.close()
    said, = reports([lab["gpu4"].start(MEMBER, "allreduce", 16, 1, 707, 1, 2, 4)], status=1)
    assert said["error"] == "EACCES"
    assert {report["reroutes"] for report in stop_and_compare(members)} == {0}


def test_a_read_from_a_switchs_id_fails_and_ends_no_tree_of_that_node(lab):
    members = start_endless(lab, 16, 708)
    switch = lab[working_switch(lab)]
    reader = MemoryEndpoint(lab["gpu2"])
    assert reader.read(FabricAddress(switch.stats()["id"], 1, 0, 1), 8) == -errno.ENOSYS
    reader.close()
    assert not switch.counter("context-sessions-broken")
    assert {report["reroutes"] for report in stop_and_compare(members)} == {0}


def test_a_killed_member_is_named(lab):
    members = start_endless(lab, 100_000, 705)
    members[2].kill()
    assert [(said["error"], said["culprit"]) for said in reports(members[:2], status=1)] == [
        ("EPIPE", 2)] * 2


def test_a_sum_goes_on_over_the_other_plane_when_its_switch_is_killed(lab):
    members = start_endless(lab, 2_000_000, 706)
    switch = working_switch(lab)
    lab.kill(switch)
    try:
        wait_for_work(lab, {"sw1": "sw2", "sw2": "sw1"}[switch])
        said = stop_and_compare(members)
    finally:
        lab.revive(switch)
    assert all(report["reroutes"] and report["route"] == IN_SWITCHES for report in said)


@pytest.mark.long
def test_a_tree_needs_no_manager_and_the_hosts_need_no_tree(make_lab):
    lab = make_lab(two_planes())
    members = start_endless(lab, 100_000, 700)
    lab.kill("manager")
    lab.kill(working_switch(lab))
    assert {report["route"] for report in stop_and_compare(members)} == {
        "the tree has failed, and no other has come"}


def test_a_batch_leaves_a_root_on_the_hosts_that_then_waits_elsewhere(pair):
    root, listener = [node.start(MEMBER, "copy", 0, -1, 720, 1, 2) for node in pair]
    listener.finish()
    root.send_signal(signal.SIGUSR1)
    root.finish()


@pytest.mark.long
def test_a_pod_that_is_encrypted_meanwhile_moves_to_the_hosts(make_lab):
    lab = make_lab(star_fabric(["train"] * 3))
    members = start_endless(lab, 100_000, 700)
    lab.document["ttp-fabric:fabric"]["pod"][0]["encrypt"] = True
    lab.file.write_text(json.dumps(lab.document))
    lab.cli("config", "apply", lab.file)
    wait_for(lambda: not lab["sw1"].stats().get("trees") and lab["gpu1"].counter("frames-sealed"),
             "sealed sums")
    assert not any(report["route"] == IN_SWITCHES for report in stop_and_compare(members))


@pytest.mark.long
def test_three_port_switches_with_two_workers_sum_over_a_lossy_link(net):
    nodes = [f"gpu{number}" for number in range(1, 5)]
    fabric = Fabric().switch("top").switch("left").switch("right")
    fabric.link("left", "top").link("right", "top")
    for node, switch in zip(nodes, ["left", "left", "right", "right"]):
        fabric.endpoint(node).link(node, switch)
    lab = Lab(net, fabric.unprotected()).up(workers=2)
    lab.fault("l1", "loss", "2%")
    said = reports(start(lab, "allreduce", 2_000_000, 5, 700, nodes))
    assert len({report["digest"] for report in said}) == 1
    assert set(merged(lab, ["left", "right"]).values()) == {5 * (1 + 245)}
    assert lab["left"].counter("frames-replayed")


@pytest.mark.long
@pytest.mark.skipif(not TSAN_TTPD, reason="needs ttpd built for ThreadSanitizer")
def test_trees_come_and_go_under_traffic_without_a_race(net):
    lab = Lab(net, star_fabric(["train"] * 3)).up(workers=2)
    lab.kill("sw1")
    switch = lab["sw1"].start("setarch", "-R", TSAN_TTPD, "--config",
                              lab["sw1"].rundir / "ttpd.json", "--workers", 2,
                              env={"TSAN_OPTIONS": "halt_on_error=1"})
    wait_for(lambda: lab["sw1"].daemon_pid(), "the switch", timeout=60)
    standing = start(lab, "allreduce", 100_000, 0, 700)
    wait_for_work(lab, "sw1")
    for service, kind in enumerate(["copy", "reduce", "allreduce"], 701):
        reports(start(lab, kind, 100_000, 3, service))
    stop_and_compare(standing)
    assert switch.poll() is None, switch.errors
    assert lab["sw1"].counter("context-trees-added") >= 4
