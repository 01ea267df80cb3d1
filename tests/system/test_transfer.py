"""ttpcli send and recv: the right bytes, or an error on both sides."""

import os
import random
import signal
import stat
import subprocess
import time
from pathlib import Path

import pytest

from base_peer import cabled_hosts
from harness import Lab, star_fabric, wait_for
from harness.process import memory_kib
from harness.terminal import run_on_terminal

MIB = 1 << 20
FAILURE_LIMIT = 10


def data(size):
    return random.Random(size).randbytes(size)


def wait_until_listening(host):
    wait_for(lambda: host.stats()["applications"], "the receiver to attach")


def wait_for_bytes(host, count):
    wait_for(lambda: host.counter("payload-bytes-received") >= count, "data to flow", timeout=60)


@pytest.fixture(scope="module")
def shared_lab(module_net):
    return Lab(module_net, star_fabric().unprotected()).up()


@pytest.fixture
def lab(shared_lab, net):
    """One lab for the tests that break nothing. Their programs still end with each test."""
    view = shared_lab.lent_to(net)
    wait_for(lambda: not view["gpu2"].stats()["applications"], "earlier receivers to go")
    yield view
    view.fault("l1", "clear")


@pytest.fixture
def inbox(net):
    """A file's path, in an empty directory."""
    (net.directory / "inbox").mkdir()
    return net.directory / "inbox" / "file"


def start_transfer(lab, inbox, busy):
    """Returns sender and receiver in mid-transfer, with data flowing or with an idle input."""
    before = lab["gpu2"].counter("payload-bytes-received")
    receiver = lab["gpu2"].start("ttpcli", "recv", inbox)
    if busy:
        lab.fault("l1", "rate", "100mbit")
        sender = lab["gpu1"].start("ttpcli", "send", "gpu2", "/dev/zero")
    else:
        sender = lab["gpu1"].start("ttpcli", "send", "gpu2", stdin=subprocess.PIPE)
        sender.stdin.write(data(MIB))
        sender.stdin.flush()
    wait_for_bytes(lab["gpu2"], before + MIB)
    return sender, receiver


@pytest.mark.parametrize("faulty", [False, True], ids=["clean", "faulty"])
@pytest.mark.parametrize("size", [0, 1, 256 * 1024, 8 * MIB + 1])
def test_a_file_arrives_identical(lab, net, inbox, size, faulty):
    if faulty:
        lab.fault("l1", "loss", "5%")
        lab.fault("l1", "corrupt", "1%")
    source = net.directory / "source"
    source.write_bytes(data(size))
    receiver = lab["gpu2"].start("ttpcli", "recv", inbox)
    result = lab["gpu1"].cli("send", "gpu2", source)
    assert inbox.read_bytes() == data(size), "it must be all there when send returns"
    assert (result.stdout, result.stderr, receiver.finish(), receiver.errors) == ("", "", b"", "")
    assert list(inbox.parent.iterdir()) == [inbox]


@pytest.mark.parametrize("mib", [256, pytest.param(5120, marks=pytest.mark.long)])
def test_a_pipe_survives_loss_and_corruption_in_constant_memory(make_lab, mib):
    def stream():
        return lab.start("sh", "-c", f"head -c {mib}M /dev/zero | openssl enc -aes-128-ctr "
                         f"-K {'1' * 32} -iv {'2' * 32}", stdout=subprocess.PIPE).stdout

    lab = make_lab(star_fabric().unprotected())
    lab.fault("l1", "loss", "5%")
    lab.fault("l1", "corrupt", "1%")
    receiver = lab["gpu2"].start("ttpcli", "recv", stdout=subprocess.PIPE)
    expected = stream().fileno()
    compare = lab.start("cmp", "-", f"/dev/fd/{expected}", stdin=receiver.stdout,
                        pass_fds=[expected])
    sender = lab["gpu1"].start("ttpcli", "send", "gpu2", stdin=subprocess.PIPE)
    pids = [sender.pid, receiver.pid, *(lab[n].daemon_pid() for n in ("gpu1", "gpu2", "sw1"))]
    source, peaks = stream(), []
    for done in range(1, mib + 1):
        sender.stdin.write(source.read(MIB))
        if done in (mib // 4, mib):
            peaks.append([memory_kib(pid, "VmHWM") for pid in pids])
    sender.stdin.close()
    for process in sender, receiver, compare:
        process.finish(timeout=60)

    assert all(late - early < 8192 and late < 65536 for early, late in zip(*peaks)), peaks
    assert lab["gpu1"].counter("frames-replayed") > 0.04 * lab["gpu1"].counter("frames-sent")
    assert lab["gpu2"].counter("dropped-bad-crc") > 0 < lab["gpu1"].counter("dropped-bad-crc")


def test_between_standalone_daemons_and_to_the_own_node(pair):
    for source, channel in zip(pair, ["bulk", "urgent"]):
        receiver = pair[1].start("ttpcli", "recv", "--service", 77)
        source.cli("send", 2, "--service", 77, "--channel", channel, input=data(MIB), text=False)
        assert receiver.finish() == data(MIB)


def test_send_waits_for_a_receiver_that_is_starting(lab):
    sender = lab["gpu1"].start("ttpcli", "send", "gpu2", __file__)
    with pytest.raises(subprocess.TimeoutExpired):
        sender.wait(1)
    assert lab["gpu2"].cli("recv").stdout == Path(__file__).read_text()
    sender.finish()


def test_both_sides_wait_for_a_daemon_that_is_starting(net):
    a, b = cabled_hosts(net)
    line = "ttpd --id {} --port p0 & exec ttpcli {}"
    receiver = b.start("sh", "-c", line.format(2, "recv"))
    a.start("sh", "-c", line.format(1, f"send 2 {__file__}")).finish()
    assert receiver.finish() == Path(__file__).read_bytes()


def test_a_frozen_daemon_is_not_called_missing(pair):
    pair[0].daemon.send_signal(signal.SIGSTOP)
    assert "is it stopped" in pair[0].cli("send", 2, status=1, timeout=FAILURE_LIMIT).stderr


def test_send_names_what_is_missing(lab, net):
    def refusal(*words):
        return lab["gpu1"].cli("send", *words, status=1, timeout=FAILURE_LIMIT).stderr

    assert "run 'ttpcli recv' there" in refusal("gpu2")
    assert "'gpu9'" in refusal("gpu9")
    assert "pod" in refusal(99)
    assert "an id from 1" in refusal(0)
    assert "No such file" in refusal("gpu2", "missing")
    assert "is a directory" in refusal("gpu2", net.directory)


def test_recv_refuses_a_bad_target_at_once(lab, inbox):
    assert "No such file" in lab["gpu2"].cli("recv", inbox / "below", status=1).stderr
    assert "Is a directory" in lab["gpu2"].cli("recv", inbox.parent, status=1).stderr


def test_a_second_sender_or_receiver_is_refused_and_harms_nothing(lab, inbox):
    sender, receiver = start_transfer(lab, inbox, busy=False)
    assert "busy" in lab["gpu1"].cli("send", "gpu2", __file__, status=1).stderr
    assert "in use" in lab["gpu2"].cli("recv", status=1).stderr
    sender.stdin.close()
    sender.finish()
    receiver.finish()
    assert inbox.read_bytes() == data(MIB)


def test_an_older_file_is_replaced_only_by_a_complete_one(lab, inbox):
    inbox.write_text("older")
    inbox.chmod(0o640)
    link = inbox.with_name("link")
    link.symlink_to(inbox)
    sender, receiver = start_transfer(lab, link, busy=False)
    assert inbox.read_text() == "older"
    sender.stdin.close()
    sender.finish()
    assert inbox.read_bytes() == data(MIB) and link.is_symlink()
    assert stat.S_IMODE(inbox.stat().st_mode) == 0o640


@pytest.mark.parametrize("busy", [False, True], ids=["idle", "busy"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("victim", ["sender", "receiver"])
def test_an_interrupted_transfer_fails_on_both_sides(lab, inbox, victim, number, busy):
    sender, receiver = start_transfer(lab, inbox, busy)
    killed, survivor = (sender, receiver) if victim == "sender" else (receiver, sender)
    killed.send_signal(number)
    killed.finish(status=-number)
    survivor.finish(status=1, timeout=FAILURE_LIMIT)
    assert victim in survivor.errors and "interrupted or killed" in survivor.errors
    assert list(inbox.parent.iterdir()) == []


def test_a_dead_daemon_or_switch_is_named_in_time_and_usable_again_at_once(make_lab, net):
    """All cases run side by side, since each waits for most of the limit."""
    cases = [(victim, busy, cause) for busy in (False, True) for victim, cause in
             [("gpu2", "silent|no link"), ("sw1", "silent|no link"), ("gpu1", "ttpd|daemon")]]
    runs = []
    for victim, busy, cause in cases:
        lab, inbox = make_lab(star_fabric()), net.directory / f"{victim}-{busy}"
        runs.append((lab, inbox, *start_transfer(lab, inbox, busy)))
    deadlines = []
    for (victim, _, _), (lab, *_) in zip(cases, runs):
        deadlines.append(time.monotonic() + FAILURE_LIMIT)
        lab.kill(victim)

    for (victim, busy, cause), (_, inbox, *sides), deadline in zip(cases, runs, deadlines):
        for side in sides:
            side.finish(status=1, timeout=max(deadline - time.monotonic(), 0))
        assert any(word in sides[0].errors for word in cause.split("|")), sides[0].errors
        assert "incomplete" in sides[1].errors and not inbox.exists()
    for (victim, _, _), (lab, *_) in zip(cases, runs):
        lab.revive(victim)
        receiver = lab["gpu2"].start("ttpcli", "recv")
        lab["gpu1"].cli("send", "gpu2", input="again", timeout=4)
        assert receiver.finish() == b"again"


def test_a_daemon_that_restarts_in_mid_transfer_fails_it(make_lab, inbox):
    lab = make_lab(star_fabric())
    sender, receiver = start_transfer(lab, inbox, busy=True)
    lab.kill("gpu2")
    lab.revive("gpu2")
    sender.finish(status=1, timeout=FAILURE_LIMIT)
    receiver.finish(status=1)
    assert "restarted" in sender.errors and not inbox.exists()


@pytest.mark.parametrize("size", [MIB + 1, 64 * MIB], ids=["at the end", "midway"])
def test_a_full_disk_fails_both_sides(lab, inbox, size):
    script = 'mount -t tmpfs -o size=1m none "${0%/*}"; ttpcli recv "$0"; echo $?; ls -A "${0%/*}"'
    receiver = lab["gpu2"].start("sh", "-c", script, inbox)
    result = lab["gpu1"].cli("send", "gpu2", input="x" * size, status=1)
    assert receiver.finish() == b"1\n"
    assert "No space left" in result.stderr and "No space left" in receiver.errors


def test_a_closed_pipe_fails_both_sides(lab):
    receiver = lab["gpu2"].start("ttpcli", "recv", stdout=subprocess.PIPE)
    receiver.stdout.close()
    assert "Broken pipe" in lab["gpu1"].cli("send", "gpu2", input="x", status=1).stderr
    receiver.finish(status=1)


def test_a_closed_standard_output_fails_both_sides(lab):
    receiver = lab["gpu2"].start("sh", "-c", "exec ttpcli recv >&-")
    assert "cannot write" in lab["gpu1"].cli("send", "gpu2", input="x", status=1).stderr
    receiver.finish(status=1)


def test_progress_shows_on_a_terminal(lab, net):
    source = net.directory / "source"
    source.write_bytes(data(4 * MIB))
    receiver = lab["gpu2"].start("ttpcli", "recv", os.devnull)
    shown = run_on_terminal(lab["gpu1"], "ttpcli", "send", "gpu2", source, streams=["stderr"])
    assert "[---" in shown and "###] 100%  4 MiB" in shown and "b/s" in shown
    receiver.finish()
    assert stat.S_ISCHR(os.stat(os.devnull).st_mode)


def test_raw_payloads_are_written_as_they_come(lab):
    receivers = [lab["gpu2"].start("ttpcli", "recv", "--raw", "--vc", vc) for vc in (0, 2)]
    wait_for(lambda: lab["gpu2"].stats()["applications"] == 2)
    assert "--vc" in lab["gpu2"].cli("recv", "--raw", status=1).stderr
    lab["gpu1"].cli("send", "gpu2", "--raw", input=data(100_001), text=False)
    lab["gpu1"].cli("send", "gpu2", "--raw", "--vc", 2, input="two")
    wait_for(lambda: [each.output for each in receivers] == [data(100_001), b"two"])
    assert [each.poll() for each in receivers] == [None, None]


def test_raw_recv_takes_every_channel_and_can_count(lab):
    receiver = lab["gpu2"].start("ttpcli", "recv", "--raw", "--count", 3)
    wait_until_listening(lab["gpu2"])
    for vc in range(3):
        lab["gpu1"].cli("send", "gpu2", "--raw", "--vc", vc, input=str(vc))
    assert receiver.finish() == b"012"


def test_a_raw_sender_whose_input_is_idle_hears_of_failures(pair):
    silent, orphaned = (host.start("ttpcli", "send", 9, "--raw", stdin=subprocess.PIPE)
                        for host in pair)
    silent.stdin.write(b"lost")
    silent.stdin.flush()
    wait_until_listening(pair[1])
    pair[1].daemon.kill()
    orphaned.finish(status=1, timeout=FAILURE_LIMIT)
    silent.finish(status=1, timeout=FAILURE_LIMIT)
    assert "ttpd is not running" in orphaned.errors and "silent" in silent.errors


def test_a_stopped_reader_holds_back_only_its_own_sender(make_lab, net, inbox):
    lab = make_lab(star_fabric(rate_mbps=200))
    source = net.directory / "source"
    source.write_bytes(data(48 * MIB))
    lab["gpu2"].start("ttpcli", "perf", "serve")
    alone = lab["gpu1"].json("perf", "bw", "gpu2", "--time", 1)["gbps"]
    before = lab["gpu2"].counter("payload-bytes-received")
    receiver = lab["gpu2"].start("ttpcli", "recv", inbox)
    sender = lab["gpu1"].start("ttpcli", "send", "gpu2", source)
    wait_for_bytes(lab["gpu2"], before + MIB)
    receiver.send_signal(signal.SIGSTOP)

    # Together they outlast the silence after which a dead peer is given up.
    pids = [sender.pid, lab["gpu1"].daemon_pid(), lab["gpu2"].daemon_pid()]
    lab["gpu1"].cli("perf", "bw", "gpu2", "--time", 2)
    early = [memory_kib(pid) for pid in pids]
    beside = lab["gpu1"].json("perf", "bw", "gpu2", "--time", 8)["gbps"]
    late = [memory_kib(pid) for pid in pids]
    assert beside > 0.7 * alone
    assert all(b - a < 4096 and b < 65536 for a, b in zip(early, late)), (early, late)
    assert sender.poll() is None

    receiver.send_signal(signal.SIGCONT)
    sender.finish()
    receiver.finish()
    assert inbox.read_bytes() == data(48 * MIB)
