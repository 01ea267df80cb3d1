"""ttpcli conform, against ttpd and against the Python peer with and without faults."""

import signal

import pytest

from base_peer import FAULTS, TESLA, Frame, Op, cabled_hosts, read_pcap, start_peer
from harness import wait_for

TESTER, DEVICE = 4000, 2
CONFORM = ["conform", "--port", "p0", "--peer", DEVICE]


def conform(host, *options, cases=(), status=0):
    chosen = [word for case in cases for word in ("--case", case)]
    report = host.json(*CONFORM, *options, *chosen, status=None, timeout=150)
    results = {case["name"]: case for case in report["cases"]}
    failed = [case for case in results.values() if case["result"] == "fail"]
    assert bool(failed) == bool(status), failed
    assert report["failed"] == len(failed)
    return results


def named(results, result):
    return {name for name, case in results.items() if case["result"] == result}


def python_device(net, **options):
    """A Python peer that sends three payloads whenever the trigger has run."""
    tester, device = cabled_hosts(net)
    peer = start_peer(device, [DEVICE], TESTER, **options)
    flag = net.directory / "send-now"

    def send_if_triggered():
        if flag.exists():
            flag.unlink()
            peer.link.write([bytes([n]) * 64 for n in range(3)])

    peer.on_tick = send_if_triggered
    return tester, peer, ["--trigger", f"touch {flag}"]


@pytest.fixture
def daemon(net):
    tester, device = cabled_hosts(net)
    device.start_daemon("--id", DEVICE, "--port", "p0", "--base-only")
    return tester, device


def test_base_only_daemon_passes(daemon):
    tester, device = daemon
    device.start("ttpcli", "recv", "--raw")
    (tester.network.directory / "data").write_bytes(bytes(range(256)) * 12)
    trigger = f"TTP_RUNDIR={device.rundir} ttpcli send --raw {TESTER} data"
    results = conform(tester, "--trigger", trigger)
    assert all(name.startswith("closing") for name in named(results, "skip"))
    assert len(named(results, "pass")) == 33


@pytest.mark.long
def test_base_only_daemon_closes_as_specified(daemon):
    tester, device = daemon
    device.start("ttpcli", "recv", "--raw")
    cases = [case["name"] for case in tester.json("conform", "--list")
             if case["name"].startswith("closing")]
    assert len(named(conform(tester, "--idle", "10s", cases=cases), "pass")) == 5


def test_cases_that_cannot_run_say_why(daemon):
    results = conform(daemon[0])
    assert results["open"]["result"] == "pass"
    for name, remedy in ("payload", "recv --raw"), ("closing", "--idle"), ("sending-ack", "--trig"):
        assert results[name]["result"] == "skip" and remedy in results[name]["detail"]


def test_peer_that_follows_the_specification_passes_everything(net):
    tester, peer, trigger = python_device(net, start=77)
    names = [case["name"] for case in tester.json("conform", "--list")]
    closing = [name for name in names if name.startswith("closing")]
    results = conform(tester, *trigger, cases=[name for name in names if name not in closing])
    peer.link.idle = 0.5
    results |= conform(tester, "--idle", "0.5", cases=closing)
    assert named(results, "pass") == set(names)

    frames = [Frame.decode(raw) for raw in read_pcap(net.directory / results["open"]["pcap"])]
    assert [(frame.source, frame.op) for frame in frames[:2]] == \
        [(TESTER, Op.OPEN), (DEVICE, Op.OPEN_ACK)]
    assert len(list(net.directory.glob("ttp-conform/*.pcap"))) == len(names)


CAUGHT = {
    "short-frames": ("open", "under 64 bytes"),
    "wrong-echo": ("open", "wanted OPEN_ACK RxID=10000 within 0.3 s, and got OPEN_ACK TxID=2 "
                           "RxID=10001"),
    "accepts-early": ("payload-lost", "wanted NACK"),
    "keeps-early": ("payload-reordered", "must not send ACK"),
    "ignores-duplicates": ("payload-repeated", "got nothing"),
    "no-wrap": ("payload-wrap", "got NACK"),
    "ignores-close-when-closed": ("closed-close", "wanted CLOSE_ACK"),
    "stays-open": ("close", "wanted NACK_NOLINK"),
    "never-replays": ("sending-lost", "wanted PAYLOAD"),
    "replay-differs": ("sending-lost", "changed"),
    "sends-before-open": ("opening-lost", "must not send PAYLOAD"),
    "ignores-ack": ("sending-ack", "must not send PAYLOAD"),
    "ignores-nolink": ("sending-no-link", "must not send PAYLOAD"),
    "open-rewinds": ("open-late", "wanted ACK"),
    "nacks-last-good": ("payload-lost", "got NACK"),
    "opens-on-crossing": ("opening-crossed", "must not send PAYLOAD"),
    "careless-close": ("sending-close", "wanted CLOSE_NACK"),
}


@pytest.mark.parametrize("habit", sorted(FAULTS | CAUGHT.keys()))
def test_fault_is_caught(net, habit):
    case, detail = CAUGHT[habit]
    tester, _, trigger = python_device(net, habits={habit}, timeout=0.01)
    result = conform(tester, *trigger, "--time-scale", "0.3", cases=[case], status=1)[case]
    assert detail in result["detail"]
    assert ("linux-module" in result) or habit not in TESLA


def test_report_for_people(net):
    tester, _, _ = python_device(net, habits={"ignores-duplicates"})
    lines = tester.cli(*CONFORM, "--case", "open", "--case", "payload-repeated", "--output", "out",
                       "--time-scale", "0.5", status=1).stdout.splitlines()
    assert lines[0].split()[:2] == ["pass", "open"]
    assert lines[1].split()[:2] == ["fail", "payload-repeated"] and "acknowledged again" in lines[1]
    assert lines[3].split() == ["see", "out/payload-repeated.pcap"]
    assert lines[4].startswith("1 passed, 1 failed, 0 skipped")


def test_timers_scale_for_a_slow_device(net):
    tester, _, _ = python_device(net, delay=0.2, vc=2)
    conform(tester, "--vc", 2, "--time-scale", "2", cases=["open"])
    conform(tester, "--vc", 2, "--time-scale", "0.05", cases=["open"], status=1)


def test_silent_device_ends_the_run_early(net):
    tester, _ = cabled_hosts(net)
    result = tester.cli(*CONFORM, "--time-scale", "0.1", status=1)
    assert "0 passed, 1 failed" in result.stdout and "does not answer on p0" in result.stderr


def test_interruption_ends_the_trigger(net):
    tester, _, _ = python_device(net)
    run = tester.start("ttpcli", *CONFORM, "--case", "sending-ack", "--time-scale", 100,
                       "--trigger", "touch started; sleep 100")
    wait_for((net.directory / "started").exists)
    run.send_signal(signal.SIGINT)
    run.finish(1, timeout=5)
    wait_for(lambda: not net.local.run("ip", "netns", "pids", tester.namespace).stdout)


@pytest.mark.parametrize("options, status, message", [
    (["--peer", 2], 2, "--port"),
    (["--port", "p0", "--peer", 2**24], 2, "--peer"),
    (["--port", "p0", "--peer", TESTER], 2, "--id"),
    (["--port", "p0", "--peer", 2, "--time-scale", "nan"], 2, "--time-scale"),
    (["--port", "p0", "--peer", 2, "--case", "opne"], 2, "--list"),
    (["--port", "p9", "--peer", 2], 1, "no interface p9"),
    (["--port", "p0", "--peer", 2, "--output", "no/such/folder"], 1, "--output"),
    (["--port", "p0", "--peer", 2, "--case", "closing"], 1, "every case was skipped"),
])
def test_refusals(net, options, status, message):
    assert message in cabled_hosts(net)[0].cli("conform", *options, status=status).stderr
