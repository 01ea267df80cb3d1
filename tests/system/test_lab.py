"""ttpcli lab: what it builds, its faults, and that it leaves nothing behind."""

import contextlib
import json
import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness import TOP, Fabric, Lab, pair_fabric, star_fabric, wait_for

ETHERTYPE = 0x88b6
HEADER = bytes.fromhex("ffffffffffff" "020000000001") + ETHERTYPE.to_bytes(2, "big")


def namespaces(lab):
    return sorted(path.name for path in Path("/run/netns").glob(f"{lab.name}-*"))


def processes(lab):
    """Those that the lab's directory was given to, one way or another."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if any(f"={lab.rundir}{end}".encode() in path.read_bytes() for end in "/\0"):
                found.append(path.parent.name)
    return found


def assert_gone(lab):
    assert (namespaces(lab), processes(lab), list(lab.rundir.glob("**/*"))) == ([], [], [])


def reaches(lab, source, target):
    return lab[source].json("ping", target, "--count", 1)["received"] == 1


def bare_pair(**link_leaves):
    """Two hosts with no daemon, so that a test sees exactly what the cable does."""
    return Fabric().endpoint("a", managed=False).endpoint("b", managed=False) \
        .link("a", "b", **link_leaves)


def carry(lab, source, target, count, size=64):
    """Sends frames of zeros, and returns those that arrive."""
    sender, receiver = lab[source].raw("p0", ETHERTYPE), lab[target].raw("p0", ETHERTYPE)
    for _ in range(count):
        sender.send(HEADER.ljust(size, b"\0"))
    frames = receiver.drain(0.1)
    sender.socket.close()
    receiver.socket.close()
    return frames


def has_carrier(host):
    return "LOWER_UP" in host.run("ip", "link", "show", "p0").stdout


@pytest.fixture(scope="module")
def shared_cable(module_net):
    return Lab(module_net, bare_pair()).up()


@pytest.fixture
def cable(shared_cable):
    yield shared_cable
    shared_cable.fault("l1", "clear")


@pytest.mark.parametrize("example", sorted((TOP / "conf" / "examples").glob("*.json")),
                         ids=lambda path: path.stem)
def test_each_example_carries_traffic_as_soon_as_it_is_up(make_lab, example):
    lab = make_lab(example)
    assert set(lab.link_states().values()) <= {"up", "standby"}
    assert reaches(lab, "gpu1", "gpu2") and reaches(lab, "gpu2", "gpu1")
    lab.down()
    assert_gone(lab)
    assert not lab.rundir.exists()


def test_exec(make_lab):
    lab = make_lab(star_fabric())
    script = "ls /sys/class/net; cat; ttpcli stats --json >&2; ttpcli status >/dev/null && exit 7"
    result = lab.run(shutil.which("ttpcli"), "lab", "exec", "2", "--", "sh", "-c", script,
                     input="text", status=7, env={"PATH": "/usr/bin:/bin"})
    assert result.stdout.split() == ["lo", "p0", "text"]
    assert json.loads(result.stderr)["node"] == "gpu2"
    assert "did you mean 'gpu1'" in lab.cli("lab", "exec", "gup1", "--", "true", status=1).stderr
    lab.cli("lab", "exec", "gpu1", "--", "no-such-program", status=127)
    assert lab.cli("--complete", "lab", "kill", "s").stdout == "sw1\n"
    assert lab["gpu1"].json("lab", "show")["name"] == lab.name


def test_direct_has_no_cables(make_lab):
    lab = make_lab(star_fabric(), direct=True)
    assert namespaces(lab) == [f"{lab.name}-{node}" for node in ("gpu1", "gpu2", "sw1")]
    assert reaches(lab, "gpu1", "gpu2")
    assert "--direct" in lab.cli("lab", "fault", "l1", "cut", status=1).stderr


def test_loss_is_as_asked_and_in_the_direction_asked(cable):
    cable.fault("l1", "loss", "20%", "--from", "a")
    assert 3800 < len(carry(cable, "a", "b", 5000)) < 4200
    assert len(carry(cable, "b", "a", 1000)) == 1000
    cable.fault("l1", "loss", "100%")
    assert carry(cable, "b", "a", 100) == []
    cable.fault("l1", "clear")
    assert len(carry(cable, "a", "b", 1000)) == 1000


@pytest.mark.parametrize("size", [64, 1514])
def test_corruption_flips_one_bit_anywhere_in_frames_of_any_size(cable, size):
    cable.fault("l1", "corrupt", "20%")
    frames = carry(cable, "a", "b", 4000, size)
    damage = [int.from_bytes(frame[14:], "little") for frame in frames if any(frame[14:])]
    assert len(frames) == 4000 and 640 < len(damage) < 960
    assert all(bits.bit_count() == 1 for bits in damage)
    offsets = {14 + (bits.bit_length() - 1) // 8 for bits in damage}
    assert len(offsets) > 15 and min(offsets) < 20 and max(offsets) > 0.9 * size


def test_faults_add_up(cable):
    cable.fault("l1", "loss", "50%")
    cable.fault("l1", "corrupt", "100%")
    frames = carry(cable, "a", "b", 1000)
    assert 400 < len(frames) < 600 and all(any(frame[14:]) for frame in frames)


def test_silent_keeps_carrier_and_cut_takes_it(cable):
    cable.fault("l1", "silent")
    assert carry(cable, "a", "b", 10) == [] == carry(cable, "b", "a", 10)
    assert has_carrier(cable["a"]) and has_carrier(cable["b"])
    cable.fault("l1", "cut")
    assert not has_carrier(cable["a"]) and not has_carrier(cable["b"])
    cable.fault("l1", "clear")
    assert has_carrier(cable["a"]) and has_carrier(cable["b"])
    assert len(carry(cable, "a", "b", 10)) == 10


def test_rate_drops_what_is_too_much_until_cleared(cable):
    cable.fault("l1", "rate", "2mbit")
    assert 40 < len(carry(cable, "a", "b", 2000, 1514)) < 500
    cable.fault("l1", "clear")
    assert len(carry(cable, "a", "b", 2000, 1514)) == 2000


def test_clear_returns_to_the_rate_of_the_file(make_lab):
    lab = make_lab(bare_pair(rate_mbps=2))
    assert len(carry(lab, "a", "b", 2000, 1514)) < 500
    lab.fault("l1", "rate", "100gbit")
    assert len(carry(lab, "a", "b", 2000, 1514)) == 2000
    lab.fault("l1", "clear")
    assert len(carry(lab, "a", "b", 2000, 1514)) < 500


def test_a_fault_needs_a_known_link_and_one_of_its_ends(make_lab):
    lab = make_lab(star_fabric())
    assert "no link 'l9'" in lab.cli("lab", "fault", "l9", "cut", status=1).stderr
    refusal = lab.cli("lab", "fault", "l1", "silent", "--from", "gpu2", status=1).stderr
    assert "joins gpu1 and sw1" in refusal


@pytest.mark.parametrize("victim", ["gpu2", "sw1", "manager"])
def test_kill_and_start(make_lab, victim):
    def pid():
        shown = lab.json("lab", "show")
        return {"manager": shown["manager"],
                **{node["name"]: node for node in shown["nodes"]}}[victim].get("pid")

    lab = make_lab(star_fabric())
    first = pid()
    lab.kill(victim)
    assert first and pid() is None
    lab.revive(victim)
    second = pid()
    assert second not in (None, first) and reaches(lab, "gpu1", "gpu2")
    assert "already running" in lab.cli("lab", "start", victim).stderr and pid() == second


def test_an_unmanaged_switch_is_a_bridge_that_can_be_killed(make_lab):
    fabric = Fabric().endpoint("a", managed=False).endpoint("b", managed=False) \
        .switch("sw", managed=False).link("a", "sw").link("b", "sw")
    fabric.tree["link"][0].update(name="a-name-too-long-for-an-interface")
    fabric.tree["link"][0]["b"]["port"] = "Ethernet1/1"
    lab = make_lab(fabric)
    assert len(carry(lab, "a", "b", 10)) == 10
    lab.kill("sw")
    assert carry(lab, "a", "b", 10) == []
    lab.revive("sw")
    assert len(carry(lab, "a", "b", 10)) == 10


def test_unmanaged_switches_in_a_loop_cause_no_storm(make_lab):
    lab = make_lab(Fabric().endpoint("a", managed=False).endpoint("b", managed=False)
                   .switch("s1", managed=False).switch("s2", managed=False)
                   .link("a", "s1").link("b", "s2").link("s1", "s2").link("s1", "s2"))
    receiver = lab["b"].raw("p0", ETHERTYPE)
    lab["a"].raw("p0").send(HEADER.ljust(64, b"\0"))
    assert receiver.receive() and not receiver.receive(timeout=0.2)


def test_two_labs_coexist(make_lab):
    first, second = make_lab(star_fabric()), make_lab(star_fabric())
    first.fault("l1", "cut")
    assert reaches(second, "gpu1", "gpu2")
    first.down()
    assert_gone(first)
    assert reaches(second, "gpu1", "gpu2")


def test_a_second_lab_cannot_take_the_first_ones_name_or_directory(make_lab, local):
    lab = make_lab(pair_fabric())
    assert "lab down" in lab.cli("lab", "up", lab.file, status=1).stderr
    assert str(lab.rundir) in local.cli("lab", "up", lab.file, status=1).stderr
    local.cli("lab", "down")
    assert not local.rundir.exists() and reaches(lab, "gpu1", "gpu2")


@pytest.mark.parametrize("damage", ["daemons killed", "plan cut short", "files removed",
                                    "namespace deleted"])
def test_down_after_a_crash(make_lab, damage):
    lab = make_lab(star_fabric())
    guest = lab.start("ttpcli", "lab", "exec", "gpu1", "--", "sh", "-c", "echo in; sleep 600")
    wait_for(lambda: guest.output)
    if damage == "daemons killed":
        for node in "manager", "gpu1", "sw1":
            lab.kill(node)
    elif damage == "plan cut short":
        os.truncate(lab.rundir / "lab" / ".ttp-lab.json", 20)
        assert "lab down" in lab.cli("lab", "show", status=1).stderr
    elif damage == "files removed":
        shutil.rmtree(lab.rundir)
    else:
        lab.run("ip", "netns", "delete", f"{lab.name}-gpu2")
    lab.down()
    assert guest.wait(5) == -signal.SIGKILL
    assert_gone(lab)


STAGES = {
    "files": lambda lab: (lab.rundir / "lab").exists(),
    "namespaces": lambda lab: len(namespaces(lab)) > 1,
    "daemons": lambda lab: (lab.rundir / "lab" / "gpu2" / "ttpd.log").exists(),
}


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_half_finished_up_leaves_nothing(net, stage, number):
    lab = Lab(net, star_fabric(pods=["train"] * 6))
    up = lab.start("ttpcli", "lab", "up", lab.file)
    while not STAGES[stage](lab):
        assert up.poll() is None, up.errors
        time.sleep(0.001)
    up.send_signal(number)
    if up.wait(30) != 1:
        lab.down()
    assert_gone(lab)


def test_up_undoes_itself_when_a_step_fails(net):
    tools = net.directory / "tools"
    tools.mkdir()
    (tools / "nft").write_text("#!/bin/sh\necho 'Operation not supported' >&2\nexit 1\n")
    (tools / "nft").chmod(0o755)
    lab = Lab(net, star_fabric())
    result = lab.cli("lab", "up", lab.file, env={"PATH": f"{tools}:{os.environ['PATH']}"}, status=1)
    assert "'nft' failed" in result.stderr and "Operation not supported" in result.stderr
    assert_gone(lab)


def test_files_and_namespaces_of_others_are_left_alone(net):
    lab = Lab(net, pair_fabric())
    notes = lab.rundir / "lab" / "notes"
    notes.parent.mkdir(parents=True)
    notes.write_text("mine")
    assert "in the way" in lab.cli("lab", "up", lab.file, status=1).stderr
    lab.down()
    assert notes.read_text() == "mine"

    notes.unlink()
    lab.run("ip", "netns", "add", f"{lab.name}-gpu2")
    net.on_close(lab.run, "ip", "netns", "delete", f"{lab.name}-gpu2")
    assert "exists already" in lab.cli("lab", "up", lab.file, status=1).stderr
    lab.down()
    assert namespaces(lab) == [f"{lab.name}-gpu2"]


def test_up_refuses_before_it_makes_anything(net):
    lab = Lab(net, pair_fabric())
    unprivileged = lab.run("setpriv", "--bounding-set", "-sys_admin", "ttpcli", "lab", "up",
                           lab.file, status=1)
    assert "as root" in unprivileged.stderr
    too_long = lab.cli("lab", "up", lab.file, env={"TTP_RUNDIR": f"{lab.rundir}{'x' * 64}"},
                       status=1)
    assert "shorten TTP_RUNDIR" in too_long.stderr
    lab.file.write_text(lab.file.read_text().replace('"id"', '"idd"'))
    assert "line" in lab.cli("lab", "up", lab.file, status=1).stderr
    assert "lab up FILE" in lab.cli("lab", "kill", "gpu1", status=1).stderr
    assert_gone(lab)


def test_a_file_from_a_pipe_as_an_editor_saved_it(net):
    lab = Lab(net, pair_fabric())
    saved = lab.file.read_text().replace("\n", "\r\n").encode("utf-16")
    lab.cli("lab", "up", "/dev/stdin", input=saved, text=False)
    assert reaches(lab, "gpu1", "gpu2")
