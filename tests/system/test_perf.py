"""ttpcli ping and perf."""

import json
import re
import signal
import struct

import pytest

from harness import Lab, star_fabric, wait_for
from harness.library import Address, Endpoint

RATE_GBPS = 0.1


@pytest.fixture(scope="module")
def shared_lab(module_net):
    lab = Lab(module_net, star_fabric(["train", "train", "train", "infer"], rate_mbps=100)).up()
    lab["gpu2"].start("ttpcli", "perf", "serve")
    return lab


@pytest.fixture
def lab(shared_lab, net):
    return shared_lab.lent_to(net)


def test_ping(lab):
    report = lab["gpu1"].json("ping", "gpu2", "--count", 200, "--interval", 0)
    rtt = report["rtt-us"]
    assert (report["sent"], report["received"]) == (200, 200)
    assert 1 < rtt["min"] <= rtt["p50"] <= rtt["p99"] <= rtt["max"]
    text = lab["gpu1"].cli("ping", 2, "--count", 2, "--size", "64K", "--interval", "1ms").stdout
    assert text.count("65536 bytes from 2") == 2 and "2 sent, 2 received" in text


def test_ping_to_another_pod_fails_and_still_reports(lab):
    result = lab["gpu1"].cli("ping", 4, "--json", status=1)
    assert "pod" in result.stderr and json.loads(result.stdout)["received"] == 0
    assert "pod" in lab["gpu1"].cli("ping", "gpu4", status=1).stderr


def test_ctrl_c_ends_ping_with_a_summary(lab):
    ping = lab["gpu1"].start("ttpcli", "ping", "gpu2", "--count", 1000, "--interval", 2)
    wait_for(lambda: ping.output)
    ping.send_signal(signal.SIGINT)
    assert re.search(rb"\d sent, \d received\nround trip", ping.finish(timeout=5))


def test_bw_counts_what_has_arrived_and_not_what_is_queued(lab):
    before = lab["gpu2"].counter("payload-bytes-received")
    report = lab["gpu1"].json("perf", "bw", "gpu2", "--time", 0.2)
    sent = report["messages"] * report["size"]
    assert 0 < report["gbps"] < RATE_GBPS
    assert report["gbps"] == pytest.approx(8 * sent / report["seconds"] / 1e9, rel=0.001)
    assert sent <= lab["gpu2"].counter("payload-bytes-received") - before < 1.1 * sent


@pytest.mark.parametrize("size", [0, 1, 16, 17, 64, 1 << 20])
def test_rate_and_lat_with_messages_of_any_size(lab, size):
    options = "gpu2", "--size", size, "--time", 0.02
    assert lab["gpu1"].json("perf", "rate", *options)["ops-per-second"] > 0
    rtt = lab["gpu1"].json("perf", "lat", *options, "--channel", "urgent")["rtt-us"]
    assert 1 < rtt["p50"] <= rtt["p99"]


def test_one_server_takes_several_clients_and_outlives_a_killed_one(lab):
    before = lab["gpu2"].counter("payload-bytes-received")
    doomed = lab["gpu3"].start("ttpcli", "perf", "bw", "gpu2", "--time", 60)
    wait_for(lambda: lab["gpu2"].counter("payload-bytes-received") > before + 100_000)
    clients = [lab[node].start("ttpcli", "perf", kind, "gpu2", "--time", 0.5)
               for node in ("gpu1", "gpu3") for kind in ("bw", "rate", "lat")]
    doomed.kill()
    assert all(b"checked" in client.finish() for client in clients)


def test_the_server_notices_wrong_bytes(lab):
    """The client offers 64-byte messages, and then sends zeros."""
    client = Endpoint(lab["gpu1"])
    wait_for(lambda: client.connect(Address(2, 2)) == 0, "the server")
    assert client.send(Address(2, 2), b"ttpc" + struct.pack("!BBxxQ", 1, 7, 64)) == 0
    assert client.recv().startswith(b"ttpc")
    assert client.send(Address(2, 2), bytes(64)) == 0
    assert b"wrong bytes" in client.recv()


def test_the_wrong_kind_of_receiver_says_so(lab):
    assert "perf serve" in lab["gpu1"].cli("send", "gpu2", "--service", 2, status=1).stderr
    receiver = lab["gpu3"].start("ttpcli", "recv", "--service", 2)
    assert "ttpcli recv" in lab["gpu1"].cli("perf", "bw", "gpu3", status=1).stderr
    assert receiver.poll() is None


def test_a_stopped_server_exits_with_0_and_fails_its_client(lab):
    server = lab["gpu3"].start("ttpcli", "perf", "serve")
    before = lab["gpu3"].counter("payload-bytes-received")
    client = lab["gpu1"].start("ttpcli", "perf", "lat", "gpu3", "--time", 60)
    wait_for(lambda: lab["gpu3"].counter("payload-bytes-received") > before + 10_000)
    server.terminate()
    server.finish()
    assert client.finish(status=1, timeout=10) == b"" and "perf serve" in client.errors
