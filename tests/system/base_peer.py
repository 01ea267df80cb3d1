"""A base-TTP peer that shares no code with ttpd.

Frame is the wire format, Wire plays scripted frames, and Peer is a whole endpoint. A Peer follows
the specification, except for the habits that it is given.
"""

import ctypes
import dataclasses
import enum
import random
import socket
import struct
import threading
import time

from harness import wait_for

ETHERTYPE = 0x9AC6
SO_ATTACH_FILTER = 26
OUI = bytes.fromhex("98ed5c")
Op = enum.IntEnum("Op", "OPEN OPEN_ACK OPEN_NACK CLOSE CLOSE_ACK CLOSE_NACK PAYLOAD ACK NACK "
                  "NACK_FULL NACK_NOLINK", start=0)

# How Tesla's Linux module behaves.
TESLA = frozenset({
    "dirty-reserved", "open-has-rx", "open-ack-has-no-id", "ignores-open-ack-id", "open-rewinds",
    "opens-on-crossing", "one-at-a-time", "exact-ack", "nacks-last-good", "nacks-every-frame",
    "ignores-nack-full", "nolink-has-no-id", "reopens-on-nolink", "careless-close",
    "payload-stops-timer",
})
# Faults that a device under test might have.
FAULTS = frozenset({
    "short-frames", "wrong-echo", "accepts-early", "keeps-early", "ignores-duplicates", "no-wrap",
    "ignores-close-when-closed", "stays-open", "never-replays", "replay-differs",
    "sends-before-open", "ignores-ack", "ignores-nolink",
})


def wrap(number):
    return number % 2**32


def distance(a, b):
    """How far the id a is ahead of b."""
    return wrap(a - b + 2**31) - 2**31


@dataclasses.dataclass(frozen=True)
class Frame:
    op: int
    tx: int = 0
    rx: int = 0
    data: bytes = b""
    vc: int = 0
    source: int = 0
    destination: int = 0

    def packet(self, filler=bytes):
        return struct.pack("!BB8sII", self.op, self.vc, filler(8), wrap(self.tx),
                           wrap(self.rx)) + self.data

    def encode(self, filler=bytes, minimum=64):
        source, destination = self.source.to_bytes(3), self.destination.to_bytes(3)
        size = len(self.data)
        frame = (OUI + destination + OUI + source + struct.pack("!HBBH", ETHERTYPE, 5, 0, 46 + size)
                 + filler(16) + source + destination + struct.pack("!H", 26 + size)
                 + self.packet(filler))
        return frame + filler(max(minimum - len(frame), 0))

    @classmethod
    def decode(cls, raw):
        """None unless it is base TTP, on raw Ethernet or in UDP."""
        if len(raw) < 60:
            return None
        if raw[12:14] == ETHERTYPE.to_bytes(2) and not raw[15]:
            source, destination, length = raw[9:12], raw[3:6], raw[40:42]
        elif raw[12:14] == b"\x08\x00" and raw[23] == 17 and raw[36:38] == (420).to_bytes(2):
            source, destination, length = raw[29:30], raw[33:34], raw[38:40]
        else:
            return None
        if raw[42] & 0x3F >= len(Op):
            return None
        return cls(Op(raw[42] & 0x3F), *struct.unpack("!II", raw[52:60]),
                   raw[60:34 + int.from_bytes(length)], raw[43], int.from_bytes(source),
                   int.from_bytes(destination))


class Wire:
    """Frames between a RawPort and the node `remote`."""

    def __init__(self, port, local, remote):
        self.port, self.local, self.remote = port, local, remote

    def send(self, op, tx=0, rx=0, data=b"", vc=0):
        self.port.send(Frame(op, tx, rx, data, vc, self.local, self.remote).encode())

    def receive(self, timeout=5, match=lambda frame: True):
        def wanted(raw):
            frame = Frame.decode(raw)
            return frame and (frame.source, frame.destination) == (self.remote, self.local) \
                and match(frame)

        raw = self.port.receive(timeout, wanted)
        assert raw is None or len(raw) >= 64
        return raw and Frame.decode(raw)

    def expect(self, op, timeout=5, **fields):
        """The next such frame. Others are passed over."""
        frame = self.receive(timeout, lambda frame: frame.op == op and all(
            getattr(frame, name) == value for name, value in fields.items()))
        assert frame, f"no {op.name} with {fields}"
        return frame

    def greet(self, data):
        """Opens with the id 1, and sends a payload until there is a reader for it."""
        def accepted():
            self.send(Op.PAYLOAD, 2, data=data)
            return self.receive().op == Op.ACK

        self.send(Op.OPEN, 1)
        self.expect(Op.OPEN_ACK)
        wait_for(accepted, "a reader")


class Link:
    """One side of one connection. It has no I/O: `emit` takes its frames."""

    def __init__(self, emit, habits=frozenset(), start=1, timeout=0.05, backoff=1, idle=None):
        assert habits <= TESLA | FAULTS
        self.emit, self.habits, self.start = emit, habits, start
        self.timeout, self.backoff, self.idle = timeout, backoff, idle
        self.timeouts = 0  # since the last progress
        self.window = 1 if "one-at-a-time" in habits else 8
        self.received = []
        self.queue = []  # unacknowledged payloads, oldest first
        self.lost = 0
        self.full = False
        self.used_at = 0
        self.reset()

    def reset(self):
        self.state = "closed"
        self.oldest = self.start + 1
        self.sent = self.highest = 0  # counts from the oldest
        self.expected = self.start + 1
        self.final = self.close_id = self.due = self.early = None
        self.silent = False

    def arm(self):
        self.due = time.monotonic() + self.timeout * self.backoff**self.timeouts

    def write(self, payloads):
        self.queue += payloads
        self.pump()

    def close(self):
        self.state = "close-sent"
        if "careless-close" in self.habits:
            self.drop_queue()
        self.send_close()

    def drop_queue(self):
        self.lost += len(self.queue)
        self.queue.clear()
        self.sent = self.highest = 0

    def send_open(self):
        self.state = "open-sent"
        last_good = self.expected - 1 if "open-has-rx" in self.habits else 0
        self.emit(Op.OPEN, self.oldest - 1, last_good)
        self.arm()

    def send_close(self):
        careless = "careless-close" in self.habits
        self.emit(Op.CLOSE, *((0, 0) if careless else (self.oldest + self.highest,
                                                       self.expected - 1)))
        self.arm()

    def pump(self):
        if self.state == "closed" and self.queue:
            self.send_open()
        eager = self.state == "open-sent" and "sends-before-open" in self.habits
        limit = min(len(self.queue), self.window) if self.state == "open" or eager else self.highest
        while self.sent < limit:
            data = self.queue[self.sent]
            if self.sent < self.highest and "replay-differs" in self.habits:
                data = data[1:] + b"?"
            self.emit(Op.PAYLOAD, self.oldest + self.sent, 0, data)
            self.sent += 1
            self.highest = max(self.highest, self.sent)
            self.arm()
        if self.state == "close-received" and not self.highest:
            self.emit(Op.CLOSE_ACK, 0, self.close_id)
            self.reset()
            self.pump()

    def tick(self, now):
        if self.due and now >= self.due:
            self.due = None
            self.timeouts += 1
            if self.state == "open-sent":
                self.send_open()
            elif self.state == "close-sent" and self.final is None:
                self.send_close()
            elif "never-replays" not in self.habits:
                self.replay()
        elif self.idle and self.state == "open" and not self.queue and \
                now > self.used_at + self.idle:
            self.close()

    def replay(self):
        self.sent = 0
        self.pump()

    def free_through(self, last):
        count = distance(last, self.oldest) + 1
        if 0 < count <= self.highest:
            del self.queue[:count]
            self.timeouts = 0
            self.oldest += count
            self.highest -= count
            self.sent = max(self.sent - count, 0)

    def handle(self, frame):
        self.used_at = time.monotonic()
        getattr(self, "on_" + frame.op.name.lower())(frame)
        self.pump()

    def on_open(self, frame):
        if self.state in ("closed", "open-sent") or "open-rewinds" in self.habits:
            self.expected = frame.tx + 1
        if self.state == "closed" or (self.state == "open-sent"
                                      and "opens-on-crossing" in self.habits):
            self.state = "open"
        self.emit(Op.OPEN_ACK, 0 if "open-ack-has-no-id" in self.habits else self.start + 1,
                  frame.tx + ("wrong-echo" in self.habits))

    def on_open_ack(self, frame):
        if self.state == "open-sent":
            self.state = "open"
            if "ignores-open-ack-id" not in self.habits:
                self.expected = frame.tx

    def on_open_nack(self, frame):
        if self.state == "open-sent":
            self.drop_queue()
            self.reset()

    def on_close(self, frame):
        if self.state == "closed" and "ignores-close-when-closed" in self.habits:
            return
        if "careless-close" in self.habits:
            self.emit(Op.CLOSE_ACK, 0, frame.rx)
            self.emit(Op.CLOSE_ACK, 0, self.expected - 1)
            self.drop_queue()
            self.reset()
            return
        self.free_through(frame.rx)
        if "stays-open" in self.habits:
            self.emit(Op.CLOSE_ACK, 0, frame.tx)
            return
        if self.highest:
            self.emit(Op.CLOSE_NACK, self.oldest + self.highest - 1, frame.tx)
        self.state, self.close_id = "close-received", frame.tx

    def on_close_ack(self, frame):
        if self.state == "close-sent":
            self.reset()

    def on_close_nack(self, frame):
        if self.state == "close-sent" and "careless-close" not in self.habits:
            self.final, self.silent = frame.tx, False

    def on_payload(self, frame):
        if "payload-stops-timer" in self.habits:
            self.due = None
        ahead = distance(frame.tx, self.expected)
        if "no-wrap" in self.habits:
            ahead = frame.tx - wrap(self.expected)
        unanswered = self.state == "close-sent" and self.final is None
        if self.state in ("closed", "open-sent") or \
                (self.final is not None and distance(frame.tx, self.final) > 0):
            named = frame.rx if "nolink-has-no-id" in self.habits else frame.tx
            self.emit(Op.NACK_NOLINK, 0, named)
        elif ahead < 0:
            if "ignores-duplicates" not in self.habits:
                self.emit(Op.ACK, 0, self.expected - 1 if "exact-ack" in self.habits else frame.tx)
        elif unanswered or (ahead and "accepts-early" not in self.habits):
            self.early = frame
            if not self.silent:
                self.emit(Op.NACK, 0, self.expected - ("nacks-last-good" in self.habits))
            self.silent = "nacks-every-frame" not in self.habits
        elif self.full:
            self.silent = True
            self.emit(Op.NACK_FULL)
        else:
            self.accept(frame)

    def accept(self, frame):
        self.received.append(frame.data)
        self.expected, self.silent = frame.tx + 1, False
        self.emit(Op.ACK, 0, frame.tx)
        if frame.tx == self.final:
            self.final = None
            self.send_close()
        if "keeps-early" in self.habits and self.early and self.early.tx == self.expected:
            self.accept(self.early)

    def on_ack(self, frame):
        if "exact-ack" in self.habits and distance(frame.rx, self.oldest):
            self.sent = 0
        elif "ignores-ack" not in self.habits:
            self.free_through(frame.rx)

    def on_nack(self, frame):
        self.sent = 0

    def on_nack_full(self, frame):
        if "ignores-nack-full" not in self.habits and self.highest:
            self.arm()

    def on_nack_nolink(self, frame):
        if self.state != "open" or "ignores-nolink" in self.habits:
            return
        if "reopens-on-nolink" in self.habits:
            self.sent = self.highest = 0
            self.send_open()
        else:
            self.drop_queue()
            self.reset()


class Peer:
    """Links from one or many ids to the node `remote`, served by a thread.

    `loss` is the share of frames lost in each direction, and `delay` holds each answer back.
    """

    def __init__(self, port, ids, remote, habits=frozenset(), vc=0, loss=0, delay=0, **options):
        self.port, self.remote, self.vc, self.loss, self.delay = port, remote, vc, loss, delay
        self.habits = frozenset(habits)
        self.random = random.Random(1)
        self.links = {i: Link(self._emitter(i), self.habits, **options) for i in ids}
        self.link = self.links[ids[0]]
        self.heard = []
        self.lock = threading.Lock()
        self.on_tick = lambda: None
        self._running = True
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def _emitter(self, source):
        def emit(op, tx=0, rx=0, data=b""):
            filler = self.random.randbytes if "dirty-reserved" in self.habits else bytes
            frame = Frame(op, tx, rx, data, self.vc, source, self.remote)
            if self.random.random() >= self.loss:
                self.port.send(frame.encode(filler, 60 if "short-frames" in self.habits else 64))
        return emit

    def _serve(self):
        tick_at = 0
        while self._running:
            raw = self.port.receive(0.005)
            frame = raw and len(raw) >= 64 and Frame.decode(raw)
            with self.lock:
                if frame and frame.destination in self.links and frame.vc == self.vc and \
                        self.random.random() >= self.loss:
                    time.sleep(self.delay)
                    self.heard.append(frame)
                    self.links[frame.destination].handle(frame)
                now = time.monotonic()
                if now >= tick_at:
                    tick_at = now + 0.005 + len(self.links) * 2e-5
                    self.on_tick()
                    for link in self.links.values():
                        link.tick(now)

    def write(self, data, size=1008, source=None):
        with self.lock:
            link = self.links[source] if source else self.link
            link.write([data[at:at + size] for at in range(0, len(data), size)])

    @property
    def received(self):
        return b"".join(self.link.received)

    @property
    def unacknowledged(self):
        return sum(len(link.queue) for link in self.links.values())

    def stop(self):
        self._running = False
        self._thread.join()


def filter_by_destination(port, ids):
    """Has the kernel drop frames for other nodes, as a NIC would."""
    load_word, bit_and, at_least, above, give = 0x20, 0x54, 0x35, 0x25, 0x06
    program = [(load_word, 0, 0, 2), (bit_and, 0, 0, 0xFFFFFF), (at_least, 0, 2, min(ids)),
               (above, 1, 0, max(ids)), (give, 0, 0, 65535), (give, 0, 0, 0)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in program))
    port.socket.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER,
                           struct.pack("HP", len(program), ctypes.addressof(code)))


def start_peer(host, ids, remote, **options):
    """A Peer on a host's port p0, stopped when the test ends."""
    port = host.raw("p0", ETHERTYPE)
    filter_by_destination(port, ids)
    peer = Peer(port, ids, remote, **options)
    host.network.on_close(peer.stop)
    return peer


def cabled_hosts(net):
    """Two hosts, joined by their ports p0, with nothing running."""
    near, far = net.host("near"), net.host("far")
    net.cable(near, "p0", far, "p0")
    return near, far


def read_pcap(path):
    """The frames of a little-endian classic pcap file."""
    data, at, frames = path.read_bytes(), 24, []
    while at < len(data):
        size = int.from_bytes(data[at + 8:at + 12], "little")
        frames.append(data[at + 16:at + 16 + size])
        at += 16 + size
    return frames
