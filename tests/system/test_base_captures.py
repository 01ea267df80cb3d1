"""Each side of the recorded talks between two of Tesla's modules, replayed against a ttpd.

The other side's frames go out byte for byte. Where the recording has a frame of the daemon's
side, the daemon must send the same, but for the ids that the module fills in wrongly.
"""

import subprocess

import pytest

from base_peer import Frame, Op, Wire, cabled_hosts, read_pcap
from harness import SHARED, wait_for

CAPTURES = SHARED / "captures"
pytestmark = pytest.mark.skipif(not CAPTURES.is_dir(), reason=f"needs {CAPTURES}")

A, B = 1, 2


def pattern(*runs):
    return b"".join(bytes((start + i) % 251 for i in range(size)) for start, size in runs)


# For each file: what A gets, what B gets, and the frames that never arrived.
TALKS = {
    "open-one-payload": (b"", b"hello", []),
    "transfer-4000": (b"", pattern((10, 4000)), []),
    "both-directions": (pattern((30, 1500)), pattern((20, 300), (40, 1)), []),
    "each-vc": (b"", pattern((50, 100), (60, 101), (70, 102)), []),
    "close-reopen": (b"", pattern((80, 64), (90, 65)), []),
    "lost-payload": (b"", pattern((100, 2500)), [5]),
    "lost-ack": (b"", pattern((110, 1200)), [4]),
    "lost-open": (b"", pattern((120, 32)), [1, 3]),
    "nack-nolink": (b"", pattern((130, 40), (140, 50)), []),
    "simultaneous-open": (pattern((160, 21)), pattern((150, 20)), []),
    "nack-full": (b"", pattern((190, 3500), (200, 600)), []),
    # The module that was recorded rewinds, and never gets the second payload. We do.
    "late-open-nack": (b"", pattern((240, 16), (250, 17)), []),
    "stalled-replay": (pattern((220, 11)), pattern((210, 10), (230, 12)), [5]),
    "dirty-reserved": (pattern((10, 1)), pattern((0, 1500)), []),
    "ipv4-udp": (pattern((180, 3)), pattern((170, 1100)), []),
}


class Replay:
    """A daemon in the place of one node, and the recorded frames of the other."""

    def __init__(self, net, name, node):
        self.name, self.node, self.other = name, node, A + B - node
        raws = read_pcap(CAPTURES / f"{name}.pcap")
        self.talk = [(number, raw, frame) for number, raw in enumerate(raws, 1)
                     if (frame := Frame.decode(raw))]
        self.host, far = cabled_hosts(net)
        self.options = self.set_up_ip(far) if name == "ipv4-udp" else []
        self.port = far.raw("p0")
        self.wire = Wire(self.port, self.other, node)
        self.readers, self.writers = [], []
        self.written = set()
        self.heard = []
        self.start()

    def set_up_ip(self, far):
        for host, node in (self.host, self.node), (far, self.other):
            mac = next(raw[6:12] for _, raw, frame in self.talk if frame.source == node)
            host.run("ip", "link", "set", "p0", "address", mac.hex(":"))
            host.run("ip", "address", "add", f"10.0.0.{node}/24", "dev", "p0")
        return ["--address", f"10.0.0.{self.node}/24"]

    def start(self):
        self.host.start_daemon("--id", self.node, "--port", "p0", *self.options)
        self.start_reader()

    def start_reader(self):
        self.readers.append(self.host.start("ttpcli", "recv", "--raw"))
        wait_for(lambda: self.host.stats()["applications"] == 1, "the reader")

    @property
    def delivered(self):
        return b"".join(reader.output for reader in self.readers)

    def await_delivery(self, size):
        wait_for(lambda: len(self.delivered) >= size, "the reader's output")

    def write(self, frame):
        """Has the daemon's user send a recorded payload, once."""
        if frame.data in self.written:
            return
        self.written.add(frame.data)
        # It takes one sender at a time.
        for writer in self.writers:
            writer.wait(10)
        writer = self.host.start("ttpcli", "send", "--raw", "--vc", frame.vc, self.other,
                                 stdin=subprocess.PIPE)
        writer.stdin.write(frame.data)
        writer.stdin.close()
        self.writers.append(writer)

    def expect(self, op, vc, **fields):
        """Takes such a frame from those that the daemon has sent, or waits for it."""
        def fits(frame):
            return (frame.op, frame.vc) == (op, vc) and all(
                getattr(frame, name) == value for name, value in fields.items())

        while not any(map(fits, self.heard)):
            frame = self.wire.receive()
            assert frame, f"no {op.name} with {fields} among {self.heard}"
            self.heard.append(frame)
        self.heard.remove(next(filter(fits, self.heard)))

    def next_payload(self, number, vc):
        return next(frame for at, _, frame in self.talk if at > number and
                    (frame.source, frame.op, frame.vc) == (self.node, Op.PAYLOAD, vc))

    def check(self, number, frame, asked):
        """The recording has `frame` from the daemon's side; `asked` came before it."""
        if frame.op == Op.OPEN:
            self.write(self.next_payload(number, frame.vc))
            self.expect(Op.OPEN, frame.vc, tx=frame.tx)
        elif frame.op == Op.PAYLOAD:
            self.write(frame)
            self.expect(Op.PAYLOAD, frame.vc, tx=frame.tx, data=frame.data)
        elif frame.op == Op.OPEN_ACK:
            self.expect(Op.OPEN_ACK, frame.vc, rx=frame.rx)
        elif frame.op == Op.ACK:
            self.expect(Op.ACK, frame.vc, rx=frame.rx)
        elif frame.op == Op.NACK_FULL:
            self.expect(Op.NACK_FULL, frame.vc)
        else:
            self.expect(frame.op, frame.vc, rx=asked.tx)

    def play(self, first=1, last=None):
        asked = None
        for number, raw, frame in self.talk:
            if number < first or (last and number > last):
                continue
            if frame.source == self.other:
                if number not in TALKS[self.name][2]:
                    self.port.send(raw)
                    asked = frame
            elif asked and asked.op == Op.CLOSE and frame.rx:
                pass  # The module's second CLOSE_ACK.
            else:
                self.check(number, frame, asked)

    def finish(self, delivered):
        for writer in self.writers:
            writer.finish()
        self.await_delivery(len(delivered))
        assert self.delivered == delivered
        self.heard += iter(lambda: self.wire.receive(0.02), None)
        # What is left over may only be repeats and prompts.
        assert {frame.op for frame in self.heard} <= {Op.OPEN, Op.PAYLOAD, Op.ACK}


def as_b_nack_nolink(replay):
    replay.play(1, 4)
    replay.await_delivery(40)
    replay.host.daemon.stop()
    replay.start()
    replay.play(5)


def as_b_nack_full(replay):
    replay.play(1, 10)
    replay.await_delivery(3500)
    replay.readers[0].stop()
    wait_for(lambda: replay.host.stats()["applications"] == 0, "the reader to go")
    replay.play(11, 14)
    replay.start_reader()
    replay.play(15)


def as_b_late_open_nack(replay):
    replay.play(1, 7)
    replay.expect(Op.ACK, 0, rx=3)
    replay.play(9, 9)
    replay.expect(Op.ACK, 0, rx=3)


def as_a_late_open_nack(replay):
    """The network made frame 5. The peer then refuses payload 3 for good, and the user is told."""
    replay.play(1, 4)
    replay.play(6, 7)
    writer = replay.writers.pop()
    while writer.poll() is None:
        if replay.wire.receive(0.1, lambda frame: frame.op == Op.PAYLOAD):
            replay.play(8, 8)
    assert writer.returncode == 1 and replay.host.counter("base-resets") == 1


def as_a_close_reopen(replay):
    """The daemon closes only when idle, and then carries on with later ids."""
    replay.play(1, 4)
    replay.heard.append(replay.wire.expect(Op.CLOSE, timeout=15))
    replay.expect(Op.CLOSE, 0, tx=3, rx=1)
    replay.play(6, 7)
    payload = replay.next_payload(8, 0)
    replay.write(payload)
    replay.expect(Op.OPEN, 0, tx=3)
    replay.wire.send(Op.OPEN_ACK, 0, 3)
    replay.expect(Op.PAYLOAD, 0, tx=4, data=payload.data)
    replay.wire.send(Op.ACK, 0, 4)
    replay.heard = [frame for frame in replay.heard if (frame.op, frame.tx) != (Op.CLOSE, 3)]


def until_close(replay):
    replay.play(1, next(at for at, _, frame in replay.talk if frame.op == Op.CLOSE) - 1)


# Where the daemon's host has to do something, or the daemon rightly acts unlike the module.
SPECIAL = {
    ("nack-nolink", B): as_b_nack_nolink,
    ("nack-full", B): as_b_nack_full,
    ("late-open-nack", B): as_b_late_open_nack,
    ("late-open-nack", A): as_a_late_open_nack,
    ("close-reopen", A): as_a_close_reopen,
    ("dirty-reserved", A): until_close,
    ("ipv4-udp", A): until_close,
}


def test_every_capture_is_covered():
    assert {path.stem for path in CAPTURES.glob("*.pcap")} == TALKS.keys()


@pytest.mark.parametrize("node", [A, B], ids=["as-a", "as-b"])
@pytest.mark.parametrize("name", TALKS)
def test_replay(net, name, node):
    replay = Replay(net, name, node)
    SPECIAL.get((name, node), Replay.play)(replay)
    replay.finish(TALKS[name][node - 1])
