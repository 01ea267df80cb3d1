"""Ours and kernel TCP. Each has a lab of its own, built from the same fabric.

Data flows from gpu1 to gpu2 unless another sender is named. Results are as `ttpcli perf --json`
prints them.
"""

import contextlib
import socket
from typing import Iterator, Optional

from .results import Json
from .testbed import Bench, BenchError, Lab, Timed, wait_until, without_daemons

RECEIVER_ID = 2
SMALL = 64
LARGE = 256 * 1024
# Reserved for benchmarks by RFC 2544, so that real hosts have no other use for it.
SUBNET = "198.18.0"
PINGS_PER_SECOND = 60000
TCP_CONGESTION = 13

Seats = tuple[int, int, int, int]  # the cores of application, daemon, daemon and application


class Ours:
    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.server_pid = 0
        self.prefix: list[object] = []  # of the client's command

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        with self.lab.server("gpu2", self.lab.build / "ttpcli", "perf", "serve") as self.server_pid:
            yield

    def _ask(self, node: str, *words: object) -> Json:
        return self.lab.json(node, *self.prefix, self.lab.build / "ttpcli", "--json", *words)

    def perf(self, kind: str, seconds: float, *options: object, sender: str = "gpu1") -> Json:
        return self._ask(sender, "perf", kind, RECEIVER_ID, "--time", seconds, *options)

    def ping(self, seconds: float) -> Json:
        return self._ask("gpu1", "ping", RECEIVER_ID, "--interval", 0,
                         "--count", int(PINGS_PER_SECOND * seconds) + 1)

    def _worker(self, node: str) -> int:
        threads = self.lab.run(node, "sh", "-c", 'grep -lx ttpd-worker /proc/"$0"/task/*/comm',
                               self.lab.daemon_pid(node))
        return int(threads.split("/")[4])

    def pinned(self, seats: Seats, measure: Timed, seconds: float) -> Json:
        """What `cpus` in the daemons' settings and taskset would do, but with no restart."""
        lab = self.lab
        threads = [("gpu1", self._worker("gpu1")), ("gpu2", self._worker("gpu2")),
                   ("gpu2", self.server_pid)]
        try:
            self.prefix = ["taskset", "-c", lab.cpu("gpu1", seats[0])]
            for (node, thread), seat in zip(threads, seats[1:]):
                lab.run(node, "taskset", "-pc", lab.cpu(node, seat), thread)
            return measure(seconds)
        finally:
            self.prefix = []
            for node, thread in threads:
                lab.run(node, "taskset", "-pc", ",".join(map(str, lab.cpus(node))), thread)

    def counters(self, node: str) -> Json:
        counters: Json = self.lab.ask(node, "stats")["counters"]
        return counters


@contextlib.contextmanager
def ours(bench: Bench, fabric: Json, direct: bool = False) -> Iterator[Ours]:
    with bench.lab(fabric, direct) as lab:
        contender = Ours(lab)
        with lab.keep(contender.serving):
            yield contender


def has_congestion_control(name: str) -> bool:
    """Asking for one loads its module."""
    with socket.socket() as probe:
        try:
            probe.setsockopt(socket.IPPROTO_TCP, TCP_CONGESTION, name.encode())
        except OSError:
            return False
    return True


def congestion_controls() -> dict[str, str]:
    """The label of each that is worth comparing and that this kernel has, with its name."""
    return {f"TCP {name.upper()}": name for name in ("cubic", "bbr")
            if has_congestion_control(name)}


class Tcp:
    """No XDP program is attached, since one on a veth would switch off its peer's offloads."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.program = lab.build / "bench" / "tcp"
        self.addresses = {node["name"]: f"{SUBNET}.{node['id']}" for node in lab.fabric["node"]
                          if node.get("role") != "switch"}

    def stream(self, seconds: float, size: int = LARGE, congestion: str = "cubic",
               spin: bool = False, sender: str = "gpu1", tls: bool = False) -> Json:
        return self.lab.json("gpu2", self.program, "stream", self.addresses[sender],
                             *([congestion] if has_congestion_control(congestion) else []),
                             "--size", size, "--time", seconds, *(["--spin"] if spin else []),
                             *(["--tls"] if tls else []))

    def ping(self, seconds: float, spin: bool = False, size: int = SMALL,
             cores: Optional[int] = None, tls: bool = False) -> Json:
        return self.lab.json("gpu1", self.program, "ping", self.addresses["gpu2"], "--size", size,
                             "--time", seconds, *(["--spin"] if spin else []),
                             *(["--cores", cores] if cores else []), *(["--tls"] if tls else []))

    def idle(self, seconds: float, spin: bool) -> Json:
        return self.lab.json("gpu1", self.program, "idle", self.addresses["gpu2"],
                             "--time", seconds, *(["--spin"] if spin else []))

    @contextlib.contextmanager
    def serving(self, offloads: bool) -> Iterator[None]:
        lab = self.lab
        with contextlib.ExitStack() as stack:
            for node, address in self.addresses.items():
                if "xdp" in lab.link(node):
                    raise BenchError(f"{lab.port(node)} of {node} has an XDP program")
                lab.run(node, "ip", "address", "add", f"{address}/24", "dev", lab.port(node))
                if not offloads:
                    lab.run(node, "ethtool", "-K", lab.port(node),
                            "tso", "off", "gso", "off", "gro", "off")
                stack.enter_context(lab.server(node, self.program, "serve", address))
            if not lab.one_machine:
                wait_until(lambda: self.ping(0.001), "TCP to get through; is there a firewall?")
            yield


@contextlib.contextmanager
def tcp(bench: Bench, fabric: Json, direct: bool = False, offloads: bool = False) -> Iterator[Tcp]:
    """With offloads, a veth passes 64 KiB at a time and no real frames are made."""
    with bench.lab(without_daemons(fabric), direct) as lab:
        contender = Tcp(lab)
        with lab.keep(lambda: contender.serving(offloads)):
            yield contender
