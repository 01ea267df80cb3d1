"""What the tests of ttpd itself share."""

import hashlib
import ipaddress
import json
import os
import struct
import subprocess
import threading

from base_peer import Frame, Op
from harness import wait_for

TTP = 0x9AC6
HELLO = 0x88B5


def port_of(host, name="p0"):
    return next((port for port in host.stats()["ports"] if port["name"] == name), {})


def wait_state(host, state, name="p0"):
    wait_for(lambda: port_of(host, name).get("state") == state, f"{name} to be {state}")
    return port_of(host, name)


def wait_count(host, counter, value):
    wait_for(lambda: host.counter(counter) >= value, f"{counter} to reach {value}")
    assert host.counter(counter) == value


def sent_by_port(host):
    return {port["name"]: port["counters"]["tx-bytes"] for port in host.stats()["ports"]}


def ip(host, *commands):
    host.run("ip", "-batch", "-", input="\n".join(commands) + "\n")


def bridge(net, *ends):
    """A learning switch with a cable to each (host, port); its own ports are b0, b1, ..."""
    switch = net.host("bridge")
    ip(switch, "link add br0 up type bridge mcast_snooping 0")
    for number, (host, port) in enumerate(ends):
        net.cable(host, port, switch, f"b{number}")
        ip(switch, f"link set b{number} master br0")
    wait_for(lambda: switch.run("bridge", "link").stdout.count("state forwarding") == len(ends))
    return switch


def ping(host, node):
    assert host.json("ping", node, "--count", 2, "--interval", 0.001)["received"] == 2


def base_frame(source, destination, op=Op.OPEN, data=b"", vc=0):
    return Frame(op, 1, 0, data, vc, source, destination).encode()


def patched(frame, offset, data):
    return frame[:offset] + data + frame[offset + len(data):]


def tagged(frame, vlan):
    return frame[:12] + struct.pack("!HH", 0x8100, vlan) + frame[12:]


def udp_frame(source, destination, packet, source_port=420):
    addresses = ipaddress.ip_address(source).packed + ipaddress.ip_address(destination).packed
    header = struct.pack("!BBHHHBBH", 0x45, 0, 28 + len(packet), 0, 0x4000, 9, 17, 0) + addresses
    header = patched(header, 10, (-int.from_bytes(header) % 0xFFFF).to_bytes(2))
    return (bytes.fromhex("020000000001 020000000002 0800") + header
            + struct.pack("!HHHH", source_port, 420, 8 + len(packet), 0) + packet).ljust(64, b"\0")


def write_config(host, **members):
    path = host.rundir / "ttpd.json"
    members = {key.replace("_", "-"): value for key, value in members.items()}
    path.write_text(json.dumps({"version": 1, "state-dir": "state", **members}))
    return path


class Transfer:
    """Runs from its start until finish(), which checks the bytes."""

    def __init__(self, sender, receiver, node, *options, size=None):
        self.sent, self.received = hashlib.sha256(), hashlib.sha256()
        self.arrived = 0
        self.size = size
        self.receiver = receiver.start("ttpcli", "recv", stdout=subprocess.PIPE)
        self.sender = sender.start("ttpcli", "send", node, *options, stdin=subprocess.PIPE)
        self.threads = [threading.Thread(target=work, daemon=True)
                        for work in (self._write, self._read)]
        for thread in self.threads:
            thread.start()

    def _write(self):
        block, written = os.urandom(65528), 0
        try:
            while self.size is None or written < self.size:
                chunk = block + written.to_bytes(8)
                self.sent.update(chunk)
                written += self.sender.stdin.write(chunk)
            self.sender.stdin.close()
        except (BrokenPipeError, ValueError):
            pass

    def _read(self):
        while chunk := os.read(self.receiver.stdout.fileno(), 1 << 20):
            self.received.update(chunk)
            self.arrived += len(chunk)

    def advance(self, size=4 << 20):
        """Waits for that much more to arrive: more than the rings between the two ends hold."""
        goal = self.arrived + size
        wait_for(lambda: self.arrived >= goal or self.sender.poll() is not None, "progress", 20)
        assert self.sender.poll() is None, self.sender.errors
        return self

    def finish(self):
        self.size = self.size or 0
        self.sender.finish()
        self.receiver.finish()
        for thread in self.threads:
            thread.join()
        assert self.arrived and self.sent.digest() == self.received.digest()


def transfer(sender, receiver, node, size=4 << 20):
    Transfer(sender, receiver, node, size=size).finish()
