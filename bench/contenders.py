"""Ours, kernel TCP and bare AF_XDP. Each has a lab of its own, built from the same fabric.

Data flows from gpu1 to gpu2 unless another sender is named. Results are as `ttpcli perf --json`
prints them.
"""

import contextlib
import socket
from typing import Iterator

from .results import Json
from .testbed import Bench, Lab, without_daemons

SMALL = 64
LARGE = 256 * 1024
MTU = 1500
TCP_CONGESTION = 13


class Ours:
    def __init__(self, lab: Lab) -> None:
        self.lab = lab

    def perf(self, kind: str, seconds: float, *options: object, sender: str = "gpu1") -> Json:
        return self.lab.ask(sender, "perf", kind, "gpu2", "--time", seconds, *options)

    def counters(self, node: str) -> Json:
        counters: Json = self.lab.ask(node, "stats")["counters"]
        return counters


@contextlib.contextmanager
def ours(bench: Bench, fabric: Json, direct: bool = False) -> Iterator[Ours]:
    with bench.lab(fabric, direct) as lab, \
            lab.server("gpu2", bench.build / "ttpcli", "perf", "serve"):
        yield Ours(lab)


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
        self.addresses = {node["name"]: f"10.0.0.{node['id']}" for node in lab.fabric["node"]
                          if node.get("role") != "switch"}

    def stream(self, seconds: float, size: int = LARGE, congestion: str = "cubic",
               spin: bool = False, sender: str = "gpu1") -> Json:
        return self.lab.json("gpu2", self.program, "stream", self.addresses[sender],
                             *([congestion] if has_congestion_control(congestion) else []),
                             "--size", size, "--time", seconds, *(["--spin"] if spin else []))

    def ping(self, seconds: float, spin: bool = False) -> Json:
        return self.lab.json("gpu1", self.program, "ping", self.addresses["gpu2"],
                             "--time", seconds, *(["--spin"] if spin else []))


@contextlib.contextmanager
def tcp(bench: Bench, fabric: Json, direct: bool = False, offloads: bool = False) -> Iterator[Tcp]:
    """With offloads, a veth passes 64 KiB at a time and no real frames are made."""
    with contextlib.ExitStack() as stack:
        contender = Tcp(stack.enter_context(bench.lab(without_daemons(fabric), direct)))
        lab = contender.lab
        for node, address in contender.addresses.items():
            lab.run(node, "ip", "address", "add", f"{address}/24", "dev", "p0")
            if not offloads:
                lab.run(node, "ethtool", "-K", "p0", "tso", "off", "gso", "off", "gro", "off")
            stack.enter_context(lab.server(node, contender.program, "serve", address))
        yield contender


class Floor:
    """A switch is one more copy of the program, which passes frames between two ports."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.program = lab.build / "bench" / "floor"

    def _measure(self, server: tuple[str, str], client: tuple[str, str], size: int,
                 seconds: float, spin: bool) -> Json:
        options = ["--size", size, "--time", seconds, *(["--spin"] if spin else [])]
        with contextlib.ExitStack() as stack:
            if self.lab.ports("sw1"):
                stack.enter_context(
                    self.lab.server("sw1", self.program, "forward", "p0", "p1", *options))
            stack.enter_context(self.lab.server(server[0], self.program, server[1], "p0", *options))
            result = self.lab.json(client[0], self.program, client[1], "p0", *options)
        return result

    def flood(self, seconds: float, size: int, spin: bool) -> Json:
        return self._measure(("gpu1", "flood"), ("gpu2", "sink"), size, seconds, spin)

    def ping(self, seconds: float, spin: bool) -> Json:
        return self._measure(("gpu2", "forward"), ("gpu1", "ping"), SMALL, seconds, spin)


@contextlib.contextmanager
def floor(bench: Bench, fabric: Json) -> Iterator[Floor]:
    with bench.lab(without_daemons(fabric), direct=True) as lab:
        yield Floor(lab)
