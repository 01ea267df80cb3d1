"""Messages in place, against real daemons. tests/sim/test_zero_copy.c has the finer points."""

import errno
import random
import signal
from ctypes import Structure, byref, c_size_t, c_uint64, c_void_p, string_at

import pytest

from harness import BUILD, Lab, star_fabric, wait_for
from harness.library import Address
from harness.memory import MemoryEndpoint

MIB = 1 << 20
NOISE = random.Random(1).randbytes(8 * MIB)
SENDER, RECEIVER = Address(1, 8), Address(2, 7)


class Arrival(Structure):
    _fields_ = [("source", Address), ("size", c_uint64), ("data", c_void_p), ("cookie", c_size_t)]


class InPlace(MemoryEndpoint):
    """An endpoint with one region. Buffers are named by their offset in it."""

    def __init__(self, host, service):
        super().__init__(host, service, capacity=len(NOISE))
        self.memory = self.region(len(NOISE), rights=0)

    def _at(self, offset):
        return byref(self.memory.array, offset)

    def post_in_place(self, to, offset, size):
        return self._call("post_in_place", to, self._at(offset), c_size_t(size), None)

    def lend(self, source, offset, capacity):
        return self._call("lend", source, self._at(offset), c_size_t(capacity),
                          c_size_t(offset + 1))

    def recall(self, source):
        return self._call("recall", source)

    def recv_in_place(self, timeout=10_000):
        """The offset of the lent buffer and the message, or an error."""
        arrival = Arrival()
        size = self._call("recv_in_place", None, c_size_t(0), byref(arrival), 0, timeout)
        return size if size < 0 else (arrival.cookie - 1, string_at(arrival.data, size))


@pytest.fixture(scope="module")
def shared_lab(module_net):
    return Lab(module_net, star_fabric(["train", "train"]).unprotected()).up()


@pytest.fixture
def lab(shared_lab, net):
    return shared_lab.lent_to(net)


@pytest.fixture
def ends(lab):
    sender, receiver = InPlace(lab["gpu1"], SENDER.service), InPlace(lab["gpu2"], RECEIVER.service)
    sender.memory.bytes[:] = NOISE
    assert sender.send(RECEIVER, b"hello") == 0 and receiver.recv() == b"hello"
    return sender, receiver


def placed(lab):
    return lab["gpu2"].counter("bytes-received-in-place")


def test_all_ways_to_send_keep_their_order_on_a_lossy_cable(lab, ends):
    sender, receiver = ends
    dice, slots = random.Random(2), range(0, len(NOISE), MIB)
    sizes = [dice.choice([0, 1, 3000, 8192, 70_001, MIB]) for _ in range(120)]
    ways = [lambda at, size: sender.send(RECEIVER, NOISE[at:at + size]),
            lambda at, size: sender.post(RECEIVER, NOISE[at:at + size]),
            lambda at, size: sender.post_in_place(RECEIVER, at, size)]
    before, replayed = placed(lab), lab["gpu1"].counter("frames-replayed")
    assert not any(receiver.lend(SENDER, slot, MIB) for slot in slots)
    lab.fault("l1", "loss", "2%")
    try:
        sending = sender.start(lambda: any(dice.choice(ways)(at, size) for at, size in
                                           enumerate(sizes)) or sender.flush(RECEIVER, 30_000))
        for at, size in enumerate(sizes):
            slot = slots[at % len(slots)]
            assert receiver.recv_in_place() == (slot, NOISE[at:at + size])
            assert receiver.lend(SENDER, slot, MIB) == 0
        assert sending.result(10) == 0
    finally:
        lab.fault("l1", "clear")
    assert receiver.recall(SENDER) == len(slots)
    assert placed(lab) - before > 3 * MIB and lab["gpu1"].counter("frames-replayed") > replayed


def test_a_receiver_that_withdraws_its_buffers_in_flight_loses_no_message(lab, ends):
    sender, receiver = ends
    before = placed(lab)
    assert receiver.lend(SENDER, 0, MIB) == receiver.lend(SENDER, MIB, 7 * MIB) == 0
    # The answer shows that the daemon has seen both.
    assert receiver.ping(RECEIVER.node) == 0
    # The sender's library takes 2 MiB ahead, and the rest only in its next call.
    assert sender.post(RECEIVER, NOISE[:MIB]) == sender.post(RECEIVER, NOISE[MIB:]) == 0
    wait_for(lambda: placed(lab) - before > 1.5 * MIB)
    receiver.memory.withdraw()
    flushing = sender.start(lambda: sender.flush(RECEIVER))
    assert receiver.recv() == NOISE[:MIB] and receiver.recv() == NOISE[MIB:]
    assert flushing.result(10) == 0


def test_a_sender_that_withdraws_its_message_in_flight_is_told(lab, ends):
    sender, receiver = ends
    before = lab["gpu1"].counter("bytes-sent-in-place")
    assert sender.post_in_place(RECEIVER, 0, len(NOISE)) == 0
    wait_for(lambda: lab["gpu1"].counter("bytes-sent-in-place") > before)
    sender.memory.withdraw()
    assert receiver.lend(SENDER, 0, len(NOISE)) == 0
    assert receiver.recv_in_place() == -errno.EPIPE and sender.reap() == -errno.EKEYREJECTED
    assert sender.send(RECEIVER, b"afresh") == 0 and receiver.recv() == b"afresh"


@pytest.mark.parametrize("victim", ["sender", "receiver"])
def test_perf_and_a_killed_end(lab, victim):
    server = lab["gpu2"].start("ttpcli", "perf", "serve")
    before = placed(lab)
    client = lab["gpu1"].start("ttpcli", "perf", "bw", "gpu2", "--zero-copy", "--time", 60)
    wait_for(lambda: placed(lab) - before > 8 * MIB)
    (client if victim == "sender" else server).send_signal(signal.SIGKILL)
    if victim == "receiver":
        client.finish(status=1, timeout=5)
        assert "the receiver closed" in client.errors
        return
    for size in 16, 100_000:
        report = lab["gpu1"].json("perf", "bw", "gpu2", "--zero-copy", "--size", size,
                                  "--time", 0.05)
        assert report["messages"] > 0
    assert "data check" not in server.errors


def test_the_example(lab):
    example = BUILD / "examples" / "tensor"
    before = placed(lab)
    receiver = lab["gpu2"].start(example)
    wait_for(lambda: lab["gpu2"].stats()["applications"])
    lab["gpu1"].run(example, "gpu2")
    assert receiver.finish(timeout=10) == b"node 1 sent 4194304 numbers; the last is 4194303\n"
    assert placed(lab) - before > 15 * MIB
