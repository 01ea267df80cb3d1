"""The repair ladder and the way back, on managed links, with a manager and without."""

import json
import os
import signal

import pytest

from harness import Fabric, pair_fabric, star_fabric, wait_for
from repair_tools import (PATIENCE, Transfer, blamed, bundle_fabric, carried, data_frames, port,
                          steps, wait_port)


@pytest.fixture(params=["manager", "no-manager"])
def either(request, make_lab):
    """Makes a lab whose manager runs, or is dead."""
    def make(fabric):
        lab = make_lab(fabric)
        if request.param == "no-manager":
            lab.kill("manager")
        return lab
    return make


@pytest.fixture
def alone(make_lab):
    def make(fabric):
        lab = make_lab(fabric)
        lab.kill("manager")
        return lab
    return make


def wait_steps(lab, node, name, expected):
    wait_for(lambda: len(steps(lab, node, name)) >= len(expected), expected, PATIENCE)
    assert steps(lab, node, name) == expected


def test_one_direction_moves_to_the_spare_then_both_and_a_bad_spare_is_left(either):
    lab = either(bundle_fabric(links=2))
    with Transfer(lab) as transfer:
        lab.fault("l3", "loss", "5%", "--from", "sw1")
        row = wait_port(lab, "sw1", "p1", fault="loss", replaced_by="p3")
        assert 20_000 < row["tx"]["loss-ppm"] < 100_000 and "fault" not in row["rx"]
        assert carried(transfer, ("sw1", "p1")) == [0]
        assert port(lab, "sw2", "p1")["usable"] and not port(lab, "sw2", "p3")["usable"]
        assert blamed(lab) == {("sw1", "p1")}

        lab.fault("l3", "loss", "5%", "--from", "sw2")
        wait_port(lab, "sw2", "p1", "removed", replaced_by="p3")
        wait_steps(lab, "sw1", "p1", ["spare-one-way", "spare-both-ways"])

        lab.fault("l5", "loss", "5%", "--from", "sw1")
        wait_port(lab, "sw1", "p3", "removed", fault="loss")
        bad, good, spare = carried(transfer, *(("sw1", f"p{n}") for n in (1, 2, 3)))
        assert not bad and not spare and good
        assert steps(lab, "sw1", "p1")[2:] == ["removed"]
    assert blamed(lab) == {("sw1", "p1"), ("sw2", "p1"), ("sw1", "p3")}


def test_a_tenth_of_a_percent_on_the_far_link_of_a_plane_moves_the_sender(either):
    lab = either(star_fabric(planes=2))
    with Transfer(lab) as transfer:
        lab.fault("l2", "loss", "0.1%", "--from", "sw1")
        wait_port(lab, "sw1", "p1", "removed", fault="loss")
        assert wait_port(lab, "gpu2", "p0", "removed")["rx"]["fault"] == "loss"
        assert carried(transfer, ("sw1", "p1"), ("gpu2", "p0")) == [0, 0]
    assert blamed(lab) == {("sw1", "p1")}


def test_a_link_that_drops_only_large_frames_is_left(either):
    lab = either(bundle_fabric())
    with Transfer(lab):
        lab.fault("l3", "mtu", "1000")
        row = wait_port(lab, "sw1", "p1", fault="large-frames", replaced_by="p2")
    assert "full-size probes" in row["tx"]["evidence"]


def test_a_killed_switch_is_gone_round_and_used_again(either):
    lab = either(star_fabric(planes=2))
    with Transfer(lab) as transfer:
        lab.kill("sw1")
        wait_port(lab, "gpu1", "p0", "down")
        transfer.advance()
        lab.revive("sw1")
        for node in "gpu1", "gpu2":
            wait_port(lab, node, "p0", "up")
        lab.kill("sw2")
    assert not blamed(lab)


@pytest.mark.parametrize("managed", [True, False], ids=["switches", "bridges"])
def test_a_plane_that_a_dead_manager_had_withdrawn_is_used_when_the_other_fails(make_lab, managed):
    lab = make_lab(star_fabric(planes=2, managed=managed))
    with Transfer(lab) as transfer:
        lab.fault("l2", "cut")
        wait_for(lambda: lab.link_states()["l2"] == "down", "the manager to know")
        wait_for(lambda: carried(transfer, ("gpu1", "p0")) == [0], "the plane to be left")
        lab.kill("manager")
        lab.fault("l2", "clear")
        wait_port(lab, "gpu2", "p0", "up")
        lab.fault("l4", "cut")


def test_an_interface_that_is_deleted_and_made_again_is_trained_and_used(either):
    lab = either(Fabric().endpoint("gpu1").endpoint("gpu2").link("gpu1", "gpu2")
                 .link("gpu1", "gpu2", spare=True))
    with Transfer(lab) as transfer:
        for node in "gpu1", "gpu2":
            lab[node].run("ip", "link", "delete", "p0")
        wait_port(lab, "gpu1", "p0", "down", replaced_by="p1")
        transfer.advance()
        lab.network.cable(lab["gpu1"], "p0", lab["gpu2"], "p0")
        wait_port(lab, "gpu1", "p1", "standby")
        regular, spare = carried(transfer, ("gpu1", "p0"), ("gpu1", "p1"))
        assert regular and not spare
    assert not blamed(lab)


def test_corruption_is_charged_to_the_hop_that_causes_it(alone):
    lab = alone(bundle_fabric())
    with Transfer(lab):
        lab.fault("l3", "corrupt", "0.2%", "--from", "sw1")
        wait_port(lab, "sw1", "p1", fault="corruption", replaced_by="p2")
    assert blamed(lab) == {("sw1", "p1")}
    assert lab["gpu2"].counter("dropped-bad-crc")


def test_an_idle_spare_is_watched_and_a_fault_outlives_a_restart(alone):
    lab = alone(bundle_fabric())
    lab.fault("l4", "loss", "20%", "--from", "sw2")
    before = wait_port(lab, "sw2", "p2", fault="loss")["tx"]
    wait_for(lambda: list(lab["sw2"].rundir.rglob("faults.json")), "the fault to be stored")
    lab.kill("sw2")
    lab.fault("l4", "clear")
    lab.revive("sw2")
    after = wait_port(lab, "sw2", "p2", "removed", fault="loss")["tx"]
    assert after["evidence"] == before["evidence"]
    assert abs(after["since-ms"] - before["since-ms"]) < 100


def test_an_unusable_file_of_faults_is_set_aside(alone):
    lab = alone(pair_fabric())
    file = next(lab["gpu1"].rundir.rglob("slice.json")).with_name("faults.json")
    for text in '{"version": 2, "ports": {}}', '{"version": 1, "ports": {"p0':
        lab.kill("gpu1")
        file.write_text(text)
        lab.revive("gpu1")
        wait_port(lab, "gpu1", "p0", "up")
        assert file.with_name("faults.json.refused").read_text() == text


def test_a_mended_link_comes_back(make_lab):
    lab = make_lab(bundle_fabric(clean_s=1, loss_ppm=1000, corrupt_ppm=1000))
    with Transfer(lab) as transfer:
        lab.fault("l3", "loss", "5%", "--from", "sw1")
        wait_port(lab, "sw1", "p1", replaced_by="p2")
        lab.fault("l3", "clear")
        wait_port(lab, "sw1", "p1", "up", fault=None)
        regular, spare = carried(transfer, ("sw1", "p1"), ("sw1", "p2"))
        assert regular and not spare


def test_a_flapping_link_is_held_out_until_its_penalty_decays(alone):
    lab = alone(bundle_fabric(half_life_s=2, flap_out=1050, flap_back=600))
    with Transfer(lab):
        while port(lab, "sw1", "p1")["state"] == "up":
            lab.fault("l3", "cut")
            wait_port(lab, "sw1", "p1", "down")
            lab.fault("l3", "clear")
            row = wait_port(lab, "sw1", "p1", "up", "removed")
        assert row["flaps"] >= 2 and row["tx"]["fault"] == "flapping" and not row["usable"]
        wait_port(lab, "sw1", "p1", "up")
    wait_for(lambda: {"held", "released"} <= set(steps(lab, "sw1", "p1")), "the steps")


@pytest.mark.long
def test_a_last_link_stays_slow_only_if_that_cures_it(alone):
    lab = alone(pair_fabric())
    with Transfer(lab, pause=0.002):
        lab.fault("l1", "loss", "2%", "--from", "gpu1")
        wait_for(lambda: "slow-undone" in steps(lab, "gpu1", "p0"), "the trial", PATIENCE)
        assert steps(lab, "gpu1", "p0")[:3] == ["kept", "protected", "slowed"]
        row = port(lab, "gpu1", "p0")
        assert row["state"] == "degraded" and "slowed-mbps" not in row["tx"]

    lab = alone(pair_fabric())
    with Transfer(lab, pause=0):
        # A bottleneck with no queue to speak of, so that senders get no warning from the delay.
        lab.run("ip", "netns", "exec", f"{lab.name}-+cables", "tc", "qdisc", "replace", "dev",
                "l1-b", "root", "tbf", "rate", "40mbit", "burst", "16k", "limit", "3k")
        wait_for(lambda: "slow-cured" in steps(lab, "gpu1", "p0"), "a cure", PATIENCE)
        assert 1 <= port(lab, "gpu1", "p0")["tx"]["slowed-mbps"] < 40


@pytest.mark.long
def test_report_only_names_the_fault_and_moves_nothing(alone):
    lab = alone(bundle_fabric(report_only=True))
    with Transfer(lab) as transfer:
        lab.fault("l3", "loss", "5%", "--from", "sw1")
        wait_port(lab, "sw1", "p1", "degraded", fault="loss")
        regular, spare = carried(transfer, ("sw1", "p1"), ("sw1", "p2"))
        assert regular and not spare and not steps(lab, "sw1", "p1")


def test_a_switch_that_is_stopped_drains_first(alone):
    lab = alone(star_fabric(planes=2))

    def missing():
        sent, got = (lab[node].stats()["counters"] for node in ("gpu1", "gpu2"))
        return sent["frames-replayed"] - got["dropped-duplicate"]

    with Transfer(lab):
        busier = max(("sw1", "sw2"), key=lambda node: lab[node].counter("frames-forwarded"))
        os.kill(lab[busier].daemon_pid(), signal.SIGTERM)
        wait_for(lambda: not lab[busier].daemon_pid(), "the switch to stop")
    assert missing() == 0
    row = wait_port(lab, "gpu1", "p0" if busier == "sw1" else "p1", "down")
    assert row["flaps"] == 0


@pytest.mark.long
def test_a_full_star_bundle_keeps_urgent_frames_apart_and_has_a_spare_for_each_kind(make_lab):
    fabric = Fabric().endpoint("gpu1").endpoint("gpu2").switch("sw1").link("gpu2", "sw1")
    for number in range(20):
        fabric.link("gpu1", "sw1", spare=number in (16, 19), high_priority=number > 16)
    lab = make_lab(fabric)

    def used(channel):
        """By which links of the bundle a burst of messages goes, and by which the answers."""
        ends = [[("gpu1", f"p{n}") for n in range(20)], [("sw1", f"p{n + 1}") for n in range(20)]]
        before = [[data_frames(lab, *end) for end in side] for side in ends]
        lab["gpu1"].cli("perf", "bw", "gpu2", "--time", 0.3, "--channel", channel)
        return [{n for n, end in enumerate(side) if data_frames(lab, *end) > counts[n] + 4}
                for side, counts in zip(ends, before)]

    lab["gpu2"].start("ttpcli", "perf", "serve")
    wait_for(lambda: lab["gpu2"].stats()["applications"], "the server")
    out, back = used("bulk")
    assert len(out) > 8 and out | back <= set(range(16))
    out, back = used("urgent")
    assert out and back and out | back <= {17, 18}
    lab.fault("l2", "cut")
    lab.fault("l19", "cut")
    wait_port(lab, "gpu1", "p0", replaced_by="p16")
    wait_port(lab, "gpu1", "p17", replaced_by="p19")
    wait_port(lab, "sw1", "p18", replaced_by="p20")
    out, back = used("urgent")
    assert 19 in out and out | back <= {18, 19}


def test_frames_lost_to_a_full_ring_are_not_the_cables(alone):
    lab = alone(Fabric(health={"misses": 100}).endpoint("gpu1").endpoint("gpu2").switch("sw1")
                .link("gpu1", "sw1").link("gpu2", "sw1"))
    flood = lab["gpu1"].raw("p0")
    junk = bytes.fromhex("98ed5c000002 98ed5c000001 9ac6") + bytes(100)
    pid = lab["sw1"].daemon_pid()
    with Transfer(lab) as transfer:
        for _ in range(8):
            os.kill(pid, signal.SIGSTOP)
            try:
                for _ in range(4000):
                    flood.send(junk)
            finally:
                os.kill(pid, signal.SIGCONT)
            transfer.advance()
    counters = port(lab, "sw1", "p0")["counters"]
    assert counters["dropped-no-receive-buffer"] + counters["dropped-receive-ring-full"] > 8000
    wait_for(lambda: "loss-ppm" in port(lab, "gpu1", "p0")["tx"], "a measurement")
    assert port(lab, "gpu1", "p0")["tx"]["loss-ppm"] == 0 and not blamed(lab)


@pytest.mark.long
@pytest.mark.parametrize("rate", [{}, {"rate_mbps": 1000}], ids=["unlimited", "gigabit"])
def test_no_link_leaves_up_in_an_incast_over_two_planes_on_saturated_cores(make_lab, rate):
    seconds = 30
    lab = make_lab(star_fabric(pods=["train"] * 8, planes=2, **rate))
    before = lab.json("events")
    lab["gpu1"].start("ttpcli", "perf", "serve")
    wait_for(lambda: lab["gpu1"].stats()["applications"], "the server")
    for _ in range(os.cpu_count()):
        lab.start("sh", "-c", "while :; do :; done")
    senders = [lab[f"gpu{n}"].start("ttpcli", "--json", "perf", "bw", "gpu1", "--time", seconds)
               for n in range(2, 9)]
    for sender in senders:
        assert json.loads(sender.finish(timeout=seconds + 60))["gbps"] > 0
    assert lab.json("events") == before
    for node in [f"gpu{n}" for n in range(1, 9)] + ["sw1", "sw2"]:
        for row in lab[node].stats()["ports"]:
            assert (row["state"], row["flaps"]) == ("up", 0), (node, row)
