"""Standalone daemons with a key file, and a bridge between them that records and injects."""

import errno
import itertools
import json
import os
import signal
import stat
import subprocess
import threading
from types import SimpleNamespace

import pytest

from harness import Lab, pair_fabric, star_fabric, wait_for
from harness.library import Address, Endpoint
from harness.sealed import DATA, DATA_ACK_NOW, PACKET, Reader, opcode, secrets_of
from test_dissector import dissect, values, write_pcap
from test_xdp_forwarding import IN_XDP, await_open, switch_on

TTP = 0x9ac6
SERVICE = 7
TO = Address(2, SERVICE)
MARKER = b"the weights of the model "
BASE_CLOSE, BASE_ACK, BASE_NACK, SACK, GONE = 3, 7, 8, 19, 21


def new_key(net, *options, name="pod.key"):
    net.local.cli("key", "new", net.directory / name, *options)
    return net.directory / name


def encryption(host):
    return host.stats()["encryption"]


@pytest.fixture
def pod(net):
    """One message has gone from a to b, and `frames` are all that passed meanwhile."""
    a, b, middle = net.host("a"), net.host("b"), net.host("middle")
    middle.run("ip", "link", "add", "br0", "up", "type", "bridge")
    for host, port in (a, "pa"), (b, "pb"):
        net.cable(host, "p0", middle, port)
        middle.run("ip", "link", "set", port, "master", "br0")
    key = new_key(net)
    sides = {a: middle.raw("pa"), b: middle.raw("pb")}
    for number, host in enumerate((a, b), 1):
        host.start_daemon("--id", number, "--port", "p0", "--key-file", key, "--log-level", "debug")
    sender, receiver = Endpoint(a), Endpoint(b, SERVICE)

    def deliver(message):
        assert sender.send(TO, message) == 0
        assert receiver.recv() == message
        assert sender.flush(TO) == 0

    deliver(MARKER * 400)
    sent = {host: [frame for frame in side.drain(0.05) if frame[12:14] == TTP.to_bytes(2, "big")]
            for host, side in sides.items()}
    return SimpleNamespace(a=a, b=b, key=key, sides=sides, sent=sent, frames=sent[a] + sent[b],
                           deliver=deliver, receiver=receiver)


def test_a_capture_holds_no_plain_text_and_opens_by_the_documented_schedule(net, pod):
    assert not any(MARKER[:8] in frame or b"XTTP" in frame for frame in pod.frames)
    reader = Reader(secrets_of(pod.key))
    bodies = {frame: reader.body(frame) for frame in pod.frames}
    payloads = b"".join(body for frame, body in bodies.items()
                        if opcode(frame) in (DATA, DATA_ACK_NOW))
    assert payloads.count(MARKER) >= 390
    assert max(map(len, pod.frames)) == 1514

    assert encryption(pod.a) == {"state": "on", "sends-with": 1, "accepts": [1],
                                 "accepts-plain": False}
    assert "encryption: on" in pod.a.cli("stats").stdout
    assert [row["encrypted"] for row in pod.b.json("connections")["connections"]] == [True]
    refusal = pod.a.cli("send", "--raw", 2, input="text", status=1).stderr
    assert "raw mode is plain text" in refusal

    write_pcap(net.directory / "sealed.pcap", pod.frames)
    rows = dissect(net.directory / "sealed.pcap", "ttpoe.sealed", "ttpoe.seal.secret",
                   "ttpoe.chunk", "_ws.expert")
    assert values(rows, "ttpoe.sealed") == values(rows, "ttpoe.seal.secret") == {"1"}
    assert not values(rows, "ttpoe.chunk") and not values(rows, "_ws.expert")


def lasting_state(host):
    counters = host.stats()["counters"]
    return ([{key: row[key] for key in ("peer", "vc", "state", "paths", "paths-avoided")}
             for row in host.json("connections")["connections"]],
            [counters[name] for name in ("connections-opened", "peers-restarted", "peers-failed",
                                         "frames-replayed")])


def test_flipped_replayed_and_forged_frames_change_only_counters(pod):
    def inject(frames):
        """In small batches, so that no ring overflows and each must be counted."""
        frames = iter(frames)
        while batch := list(itertools.islice(frames, 200)):
            due = pod.b.drops() + len(batch)
            for frame in batch:
                pod.sides[pod.b].send(frame)
            wait_for(lambda: pod.b.drops() >= due, "each frame to be dropped")

    def flips(frame, first):
        return (frame[:bit // 8] + bytes([frame[bit // 8] ^ 1 << bit % 8]) + frame[bit // 8 + 1:]
                for bit in range(8 * first, 8 * len(frame)))

    before = lasting_state(pod.a), lasting_state(pod.b)
    kinds = {opcode(frame): frame for frame in sorted(pod.sent[pod.a], key=len, reverse=True)}
    assert len(kinds) >= 3
    inject(pod.sent[pod.a])
    assert pod.b.counter("dropped-replayed") >= len(pod.sent[pod.a]) - 1
    for frame in kinds.values():
        inject(flips(frame, PACKET))
    data = kinds.get(DATA) or kinds[DATA_ACK_NOW]
    # All of the envelope but the ethertype, without which the frame is the kernel's.
    inject(frame for frame in flips(data, 0) if frame[12:14] == data[12:14]
           and frame[PACKET:] == data[PACKET:])
    for code, flags in itertools.product((BASE_CLOSE, BASE_ACK, BASE_NACK, SACK, GONE), (0, 0x40)):
        for sealed in 0, 0x80:
            inject([data[:15] + bytes([flags]) + data[16:PACKET] + bytes([code | sealed])
                    + data[PACKET + 1:]])
    assert all(pod.b.counter(f"dropped-{why}") for why in ("bad-seal", "plain-text", "unknown-key"))

    assert (lasting_state(pod.a), lasting_state(pod.b)) == before
    wait_for(lambda: pod.b.counter("payload-bytes-received") == pod.a.counter("payload-bytes-sent"),
             "b to have taken just what a has sent")
    assert pod.receiver.recv(0) == -errno.EAGAIN
    pod.sides[pod.b].drain(0.01)
    pod.deliver(MARKER * 2000)
    # The flipped source addresses have taught it no way.
    ways = {frame[:6] for frame in pod.sides[pod.b].drain(0.05) if frame[12:14] == data[12:14]
            and frame[PACKET] & 0x3f != GONE}
    assert ways and ways <= {frame[:6] for frame in pod.sent[pod.b]}


def test_no_secret_or_key_is_in_reports_logs_or_a_core_dump(net, pod):
    reader = Reader(secrets_of(pod.key))
    for frame in pod.frames:
        reader.body(frame)
    hidden = [*reader.secrets.values(), *reader.keys]
    hidden += [value.hex().encode() for value in hidden]

    def leaks(content):
        return any(value in content for value in hidden)

    pid = pod.a.daemon_pid()
    pod.a.cli("support", net.directory / "bundle.tar.gz")
    bundle = subprocess.run(["tar", "-xOf", net.directory / "bundle.tar.gz"], check=True,
                            stdout=subprocess.PIPE).stdout
    reports = [pod.a.cli(*words, *form).stdout for form in ([], ["--json"])
               for words in (["stats"], ["connections"], ["key", "show", pod.key])]
    assert b"frames-sealed" in bundle and not leaks(bundle)
    assert not leaks("".join([*reports, pod.a.daemon.errors]).encode())

    net.local.run("gcore", "-o", net.directory / "core", pid)
    core = (net.directory / f"core.{pid}").read_bytes()
    assert core.startswith(b"\x7fELF") and not leaks(core)


class Stream:
    """Numbered messages from a to b, all the time, each of which is checked."""

    def __init__(self, a, b):
        self.sender, self.receiver = Endpoint(a), Endpoint(b, SERVICE)
        self.stopping = threading.Event()
        self.received = 0
        self.sending = self.sender.start(self._send)
        self.receiving = self.receiver.start(self._receive)

    @staticmethod
    def _message(number):
        return number.to_bytes(4, "big") * (1 + number * 997 % 8000)

    def _send(self):
        for number in itertools.count():
            if self.stopping.is_set():
                assert self.sender.send(TO, b"end") == 0 and self.sender.flush(TO) == 0
                return number
            assert self.sender.send(TO, self._message(number)) == 0

    def _receive(self):
        while (message := self.receiver.recv()) != b"end":
            assert message == self._message(self.received)
            self.received += 1

    def await_progress(self):
        due = self.received + 300
        wait_for(lambda: self.received >= due or self.receiving.done(), "messages to arrive")
        assert not self.receiving.done() or self.receiving.result()

    def finish(self):
        self.stopping.set()
        self.receiving.result(20)
        assert self.sending.result(20) == self.received


SETTINGS = {
    "two workers": dict(arguments=["--workers", 2], queues=2),
    "workers that share a queue": dict(arguments=["--workers", 2]),
    "udp": dict(address="10.42.0.{}/16"),
    "udp6": dict(address="fd42::{}/64"),
    "vlan": dict(port="p0,vlan=5"),
    "packet": dict(arguments=["--io", "packet"]),
    "jumbo": dict(mtu=9000),
}


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.long] * (number > 0))
                                  for number, name in enumerate(SETTINGS)])
def test_encryption_is_turned_on_rotated_and_turned_off_under_traffic(net, name):
    setting = SETTINGS[name]
    hosts = net.host("a"), net.host("b")
    net.cable(hosts[0], "p0", hosts[1], "p0", setting.get("mtu", 1500), setting.get("queues", 1))
    key = new_key(net, "--from-plain")
    for number, host in enumerate(hosts, 1):
        arguments = ["--id", number, "--port", setting.get("port", "p0"), "--key-file", key,
                     "--workers", 1, *setting.get("arguments", [])]
        if "address" in setting:
            address = setting["address"].format(number)
            host.run("sysctl", "-q", "net.ipv6.conf.p0.disable_ipv6=0")
            host.run("ip", "address", "add", address, "dev", "p0", *["nodad"] * (":" in address))
            arguments += ["--address", address]
        host.start_daemon(*arguments)
    stream = Stream(*hosts)

    def reload_all(order):
        wanted = net.local.json("key", "show", key)
        for host in order:
            host.daemon.send_signal(signal.SIGHUP)
            wait_for(lambda: all(encryption(host).get(member) == wanted.get(member) for member in
                                 ("sends-with", "accepts", "accepts-plain")), "the reload")
            stream.await_progress()

    stream.await_progress()
    assert hosts[0].counter("frames-sealed") == 0
    for step in range(5):
        net.local.cli("key", "rotate", key)
        reload_all(hosts[::1 if step % 2 else -1])
    assert encryption(hosts[0]) == {"state": "on", "sends-with": 2, "accepts": [2],
                                    "accepts-plain": False}
    assert all(host.counter("frames-unsealed") for host in hosts)
    for change in {"strict": False}, {"send": 0}:
        key.write_text(json.dumps({**json.loads(key.read_text()), **change}))
        reload_all(hosts)
    stream.finish()
    for host in hosts:
        assert host.counter("peers-restarted") == host.counter("dropped-bad-seal") == 0


@pytest.mark.long
def test_a_managed_pod_does_the_same_through_a_switch_that_forwards_in_xdp(net):
    lab = Lab(net, star_fabric()).up(direct=True)
    switch_on(lab)
    await_open(lab, "p0", "p1")
    stream = Stream(lab["gpu1"], lab["gpu2"])
    for words, state in [(["encrypt", "train", "on"], "on"), (["rekey", "train"], "on"),
                         (["encrypt", "train", "off"], "off")]:
        lab.cli("pod", *words)
        assert encryption(lab["gpu1"])["state"] == encryption(lab["gpu2"])["state"] == state
        assert encryption(lab["sw1"])["accepts"] == []
        forwarded = lab["sw1"].counter(IN_XDP)
        stream.await_progress()
        wait_for(lambda: lab["sw1"].counter(IN_XDP) > forwarded, "the kernel to forward")
    stream.finish()


@pytest.mark.long
def test_a_slice_of_an_encrypted_pod_needs_a_key_file(net):
    fabric = pair_fabric()
    fabric.tree["pod"][0]["encrypt"] = True
    hosts = {name: net.host(name) for name in ("gpu1", "gpu2")}
    net.cable(hosts["gpu1"], "p0", hosts["gpu2"], "p0")
    key = new_key(net)
    for name, host in hosts.items():
        net.local.cli("config", "slice", name, "--fabric", "-", "--output", host.rundir / "slice",
                      input=json.dumps(fabric.document()))
        assert "--key-file" in host.run("ttpd", "--slice", host.rundir / "slice", status=1).stderr
        settings = host.rundir / "ttpd.json"
        settings.write_text(json.dumps({"version": 1, "slice": "slice", "key-file": str(key)}))
        host.start_daemon("--config", settings)
    assert hosts["gpu1"].json("ping", "gpu2", "--count", 1)["received"] == 1
    assert hosts["gpu2"].counter("frames-unsealed")


def test_a_bad_key_file_is_refused_and_a_reload_keeps_the_old_keys(net):
    key = new_key(net)
    good = json.loads(key.read_text())
    secret = good["secrets"][0]["secret"]
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    assert "exists" in net.local.cli("key", "new", key, status=1).stderr

    def check(*arguments, status=1):
        errors = net.local.run("ttpd", "--id", 1, "--port", "p0", "--check", "--key-file",
                               *arguments, status=status).stderr
        assert secret[:16] not in errors
        return errors

    assert "No such file" in check(net.directory / "missing")
    assert "base TTP" in check(key, "--base-only")
    for change, words in [({"version": 2}, "version 2"), ({"send": 0}, "none of"),
                          ({"send": 3}, "none of"), ({secret: 1}, "has only"),
                          ({"send": 0, "secrets": []}, 'no "secrets"'),
                          ({"secrets": [{"id": 1, "secret": secret[1:]}]}, "64 hexadecimal")]:
        key.write_text(json.dumps({**good, **change}))
        assert words in check(key)
    key.write_text(json.dumps(good, indent=1).replace("\n", "\r\n"), encoding="utf-16")
    os.chmod(key, 0o440)
    check(key, status=0)

    a, _ = net.pair("--key-file", key)
    os.chmod(key, 0o644)
    a.daemon.send_signal(signal.SIGHUP)
    wait_for(lambda: "the old keys stay" in a.daemon.errors, "the refusal")
    assert "chmod 600" in a.daemon.errors and encryption(a)["state"] == "on"
    assert a.json("ping", 2, "--count", 1)["received"] == 1


@pytest.mark.long
def test_nodes_with_different_keys_name_the_cause(net):
    hosts = net.host("a"), net.host("b")
    net.cable(hosts[0], "p0", hosts[1], "p0")
    for number, host in enumerate(hosts, 1):
        host.start_daemon("--id", number, "--port", "p0", "--key-file",
                          new_key(net, name=f"{number}.key"))
    assert "share no key" in hosts[0].cli("send", 2, input="text", status=1).stderr


@pytest.mark.long
@pytest.mark.parametrize("words", [["bw", "--zero-copy"], ["put"], ["get"], ["atomic"]])
def test_zero_copy_and_remote_memory_are_sealed_too(net, words):
    a, b = net.pair("--key-file", new_key(net))
    server = b.start("ttpcli", "perf", "serve")
    wait_for(lambda: server.errors, "the server")
    a.cli("perf", words[0], 2, "--time", 0.1, *words[1:])
    for host in a, b:
        counters = host.stats()["counters"]
        assert counters["frames-sealed"] == counters["frames-sent"] > 10
