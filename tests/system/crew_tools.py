"""Labs whose daemons have several workers, and traffic that needs all of them."""

import functools
import os
import random
import struct
import threading

from harness import Fabric, Lab, wait_for
from harness.library import Address, Endpoint

TSAN_TTPD = os.environ.get("TTP_TSAN_TTPD")

# gpu1's peers have the ids 2, 3 and 4, and so one each of its three workers. Every port has three
# queues: gpu2 has one to spare, and gpu3 one too few.
QUEUES = 3
WORKERS = {"gpu1": 3, "gpu2": 2, "gpu3": 4, "gpu4": 1, "sw1": 3, "sw2": 2}
PEERS = ["gpu2", "gpu3", "gpu4"]
ECHO = 700
NOISE = random.Random(8).randbytes(1 << 17)


def two_planes(udp):
    """l1 to l4 lead from gpu1 to gpu4 to sw1, and l5 to l8 to sw2. UDP has commodity switches."""
    fabric = Fabric().unprotected()
    for number in range(1, 5):
        fabric.endpoint(f"gpu{number}", **({"address": f"10.8.0.{number}"} if udp else {}))
    for switch in ("sw1", "sw2"):
        fabric.switch(switch, managed=not udp)
        for number in range(1, 5):
            fabric.link(f"gpu{number}", switch)
    return fabric


class Crews:
    """Such a lab, with the workers above. With `program`, that runs in place of each ttpd."""

    def __init__(self, network, udp, program=None):
        self.udp, self.program = udp, program
        self.lab = Lab(network, two_planes(udp)).up(workers=QUEUES)
        self.nodes = [node for node in WORKERS if not (udp and node.startswith("sw"))]
        self.daemons = {}
        self.restart(*(node for node in self.nodes if program or WORKERS[node] != QUEUES))

    def restart(self, *nodes, options=()):
        for node in nodes:
            if node in self.daemons:
                self._stop(node)
            else:
                self.lab.kill(node)
            host = self.lab[node]
            # GCC 12's runtime cannot cope with where newer kernels may put a program.
            program = ["setarch", "-R", self.program] if self.program else ["ttpd"]
            self.daemons[node] = host.start(
                *program, "--config", host.rundir / "ttpd.json", "--workers", WORKERS[node],
                *options, env={"TSAN_OPTIONS": "halt_on_error=1"})
        wait_for(lambda: self.check() and all(self.lab[node].daemon_pid() for node in nodes),
                 "the daemons", 60)
        self.await_links()

    def await_links(self):
        def all_usable():
            return self.check() and all(port["usable"] and port["state"] == "up"
                                        for node in self.nodes
                                        for port in self.lab[node].stats()["ports"])

        wait_for(lambda: all_usable() and set(self.lab.link_states().values()) == {"up"},
                 "the links", 60)

    def check(self):
        """ThreadSanitizer ends a daemon at its first report."""
        for node, daemon in self.daemons.items():
            assert daemon.poll() is None, f"{node}: {daemon.errors}"
        return True

    def _stop(self, node):
        self.daemons[node].terminate()
        self.daemons.pop(node).finish()

    def stop(self):
        for daemon in self.daemons.values():
            daemon.terminate()
        while self.daemons:
            self.daemons.popitem()[1].finish()


def by_worker(host, counter):
    return [worker["counters"][counter] for worker in host.stats()["workers"]]


def growth(host, counter):
    """A function that says how much each worker's counter has grown since now."""
    before = by_worker(host, counter)
    return lambda: [now - then for now, then in zip(by_worker(host, counter), before)]


class Echoes:
    """Each peer sends numbered messages to ONE application on gpu1, and checks their echoes."""

    WINDOW = 8

    def __init__(self, lab, peers=PEERS):
        self.hub = Endpoint(lab["gpu1"], ECHO)
        self.stopping = threading.Event()
        lab.network.on_close(self.stopping.set)
        ends = {int(peer[3:]): Endpoint(lab[peer], ECHO) for peer in peers}
        self.counts = dict.fromkeys(ends, 0)
        self.calls = [end.start(lambda node=node, end=end: self._ask(node, end))
                      for node, end in ends.items()]
        self.echo = self.hub.start(self._echo)

    @staticmethod
    def _message(node, number):
        size = (number * 7919) % (60000 if number % 4 == 0 else 200)
        return struct.pack("!IQ", node, number) + NOISE[number % 60000:][:size]

    def _ask(self, node, end):
        while not self.stopping.is_set():
            numbers = range(self.counts[node], self.counts[node] + self.WINDOW)
            for number in numbers:
                assert end.send(Address(1, ECHO), self._message(node, number)) == 0
            for number in numbers:
                assert end.recv(20_000) == self._message(node, number)
            self.counts[node] += self.WINDOW

    def _echo(self):
        while not all(call.done() for call in self.calls):
            if isinstance(message := self.hub.recv(20), bytes):
                assert self.hub.send(Address(int.from_bytes(message[:4]), ECHO), message) == 0

    def _check(self):
        for call in self.calls + [self.echo]:
            assert not call.done(), call.exception()

    def advance(self, messages=200):
        """Waits until every peer has had that many more echoes."""
        before = dict(self.counts)

        def least():
            self._check()
            return min(self.counts[node] - count for node, count in before.items())

        # The limit is on a stall: on a busy machine every hop waits for the scheduler.
        while (done := least()) < messages:
            wait_for(lambda: least() > done, "echoes", 60)
        return self

    def finish(self):
        self.stopping.set()
        for call in self.calls + [self.echo]:
            call.result(30)


def in_parallel(function, ends, *more):
    """As map(), with a thread for each endpoint, which is not closed under a call that hangs."""
    calls = [end.start(functools.partial(function, end, *rest)) for end, *rest in zip(ends, *more)]
    return [call.result(60) for call in calls]
