"""libttp against real daemons: calls that sleep, signals, the descriptor, and the examples."""

import ctypes
import errno
import random
import re
import select
import signal
import time
from pathlib import Path

import pytest

from harness import BUILD, TOP, wait_for
from harness.library import FOREVER, Address, Endpoint, library_path

MIB = 1 << 20
READER = Address(2, 7)
NOBODY = Address(9, 7)
# More than credit and send blocks take, so that it waits for its reader.
LONG = random.Random(1).randbytes(8 * MIB)

# Each of these waits for as long as READER reads nothing, or node 9 is silent.
BLOCKING_CALLS = {
    "recv": lambda endpoint, timeout: endpoint.recv(timeout),
    "send": lambda endpoint, timeout: endpoint.send(READER, LONG, timeout),
    "reap": lambda endpoint, timeout: endpoint.post(READER, LONG) or endpoint.reap(timeout),
    "flush": lambda endpoint, timeout: (endpoint.send(READER, b"")
                                        or endpoint.flush(READER, timeout)),
    "connect": lambda endpoint, timeout: endpoint.connect(NOBODY, timeout),
    "ping": lambda endpoint, timeout: endpoint.ping(NOBODY.node, timeout),
}


@pytest.fixture
def reader(pair):
    return Endpoint(pair[1], READER.service, capacity=len(LONG))


@pytest.fixture
def handled_signal():
    """Through libc, as xdist may run a test outside the main thread, where Python sets none."""
    libc = ctypes.CDLL(None)
    libc.signal.argtypes, libc.signal.restype = [ctypes.c_int, ctypes.c_void_p], ctypes.c_void_p
    before = libc.signal(signal.SIGUSR1, ctypes.cast(libc.getpid, ctypes.c_void_p))
    libc.siginterrupt(signal.SIGUSR1, 1)
    yield signal.SIGUSR1
    libc.signal(signal.SIGUSR1, before)


def block_in_every_call(host, timeout=FOREVER, polled=False):
    calls = {}
    for name, function in BLOCKING_CALLS.items():
        endpoint = Endpoint(host)
        assert not polled or endpoint.fileno() >= 0
        calls[name] = endpoint.start(lambda f=function, e=endpoint: f(e, timeout))
    return calls


def results(calls, timeout):
    return {name: call.result(timeout) for name, call in calls.items()}


def switches(task):
    """How often a process or a thread has left its core."""
    return re.findall(r"ctxt_switches:\s*(\d+)", Path(f"/proc/{task}/status").read_text())


def wait_until_asleep(task):
    """For long enough that neither a spin nor a loop of short sleeps would pass."""
    def asleep():
        before = switches(task)
        time.sleep(0.05)
        return switches(task) == before and ") S " in Path(f"/proc/{task}/stat").read_text()

    wait_for(asleep, "it to sleep")


def test_every_blocking_call_keeps_to_its_timeout(pair, reader):
    started = time.monotonic()
    calls = block_in_every_call(pair[0], timeout=300)
    ends = []
    for call in calls.values():
        call.add_done_callback(lambda _: ends.append(time.monotonic()))
    assert results(calls, 3) == dict.fromkeys(calls, -errno.ETIMEDOUT)
    assert min(ends) - started >= 0.3


@pytest.mark.parametrize("polled", [False, True], ids=["plain", "with a descriptor"])
def test_every_blocking_call_sleeps_and_a_signal_ends_it(pair, reader, handled_signal, polled):
    calls = block_in_every_call(pair[0], polled=polled)
    for call in calls.values():
        wait_until_asleep(call.thread.native_id)
        call.send_signal(handled_signal)
    assert results(calls, 3) == dict.fromkeys(calls, -errno.EINTR)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_every_blocking_call_ends_with_its_daemon(pair, reader, number):
    polling = Endpoint(pair[0])
    assert polling.fileno() >= 0 and polling.recv(0) == -errno.EAGAIN
    calls = block_in_every_call(pair[0])
    for call in calls.values():
        wait_until_asleep(call.thread.native_id)
    assert not select.select([polling], [], [], 0)[0]
    pair[0].daemon.send_signal(number)
    assert results(calls, 3) == dict.fromkeys(calls, -errno.ENOTCONN)
    assert select.select([polling], [], [], 3)[0] and polling.recv(0) == -errno.ENOTCONN


def test_a_receiver_that_closes_fails_the_calls_that_wait_for_it(pair, reader):
    calls = block_in_every_call(pair[0])
    calls = {name: calls[name] for name in ("send", "reap", "flush")}
    wait_for(lambda: pair[1].counter("flows-accepted") == len(calls))
    wait_for(lambda: pair[1].counter("payload-bytes-received") > 20_000)
    reader.close()
    assert results(calls, 3) == dict.fromkeys(calls, -errno.EPIPE)


def test_calls_that_are_cut_short_and_repeated_lose_and_repeat_nothing(net, handled_signal):
    def persist(call, cut_short):
        while (result := call()) in (-errno.EINTR, -errno.ETIMEDOUT):
            cut_short.append(result)
        return result

    a, b = net.pair("--rate-mbps", 400)
    sender, receiver = Endpoint(a), Endpoint(b, READER.service, capacity=MIB)
    dice, cut_sends, cut_receives = random.Random(2), [], []
    messages = [dice.randbytes(dice.choice([0, 1, 3000, 70_000, MIB])) for _ in range(100)]
    sending = sender.start(lambda: [persist(lambda: sender.send(READER, message), cut_sends)
                                    for message in messages])
    receiving = receiver.start(lambda: [persist(lambda: receiver.recv(2), cut_receives)
                                        for _ in messages])
    wait_for(lambda: [call.send_signal(handled_signal) for call in (sending, receiving)
                      if not call.done()] == [], "both sides to finish", timeout=60)
    assert sending.result() == [0] * len(messages) and receiving.result() == messages
    assert sender.flush(READER) == 0 and receiver.recv(0) == -errno.EAGAIN
    assert cut_sends and cut_receives


def test_the_descriptor_wakes_a_sender_that_was_refused(pair, reader):
    sender, message, sent = Endpoint(pair[0]), LONG[:100_000], 0
    receiving = reader.start(lambda: all(reader.recv() == message for _ in range(500)))
    waits = 0
    while sent < 500:
        result = sender.send(READER, message, timeout=0)
        assert result in (0, -errno.EAGAIN)
        sent += result == 0
        if result:
            waits += 1
            assert select.select([sender], [], [], 5)[0]
    assert receiving.result(10) and waits


def test_the_libevent_example_answers_sleeps_and_ends_with_its_daemon(pair):
    echo = pair[1].start(BUILD / "examples" / "echo")
    wait_for(lambda: pair[1].stats()["applications"])
    near, far = (Endpoint(host, capacity=len(LONG)) for host in reversed(pair))
    dice = random.Random(3)
    for client in near, far:
        assert client.send(READER, LONG) == 0
    assert far.recv() == near.recv() == LONG
    # Pauses on both sides of the time for which daemons spin, where a wake-up could be lost.
    for number in range(2000):
        message, until = LONG[number:2 * number], time.perf_counter() + dice.random() * 200e-6
        while time.perf_counter() < until:
            pass
        assert far.send(READER, message) == 0 and far.recv() == message
    wait_until_asleep(echo.pid)
    pair[1].daemon.kill()
    echo.finish(status=1, timeout=3)
    assert "ttpd is not running" in echo.errors


def test_the_short_example(pair):
    hello = BUILD / "examples" / "hello"
    assert "start the receiver" in pair[0].run(hello, 2, "early", status=1).stderr
    listener = pair[1].start(hello)
    wait_for(lambda: pair[1].stats()["applications"])
    pair[0].run(hello, 2, "good morning")
    wait_for(lambda: listener.output == b"node 1 says: good morning\n")


def test_the_library_has_a_version_needs_only_libc_and_exports_only_its_headers(local):
    dynamic = local.run("objdump", "-p", library_path()).stdout
    assert re.findall(r"(NEEDED|SONAME) +(\S+)", dynamic) == [("NEEDED", "libc.so.6"),
                                                              ("SONAME", "libttp.so.1")]
    exported = re.findall(r" T (\w+)@@", local.run("nm", "-D", library_path()).stdout)
    headers = "".join(path.read_text() for path in TOP.glob("lib/ttp*.h"))
    declared = re.findall(r"^(?!static)\w.*?\b(ttp_\w+)\(", headers, re.MULTILINE)
    assert sorted(exported) == sorted(declared)
