"""Throughput, message rate and round trips on clean cables with no limit on their rate."""

import contextlib
from dataclasses import dataclass
from functools import partial
from typing import Iterator

from ..contenders import MTU, SMALL, Floor, Ours, Tcp, floor, ours, tcp
from ..results import OURS, Row, Target, figures
from ..testbed import Bench, Measurement, star

ORDER = 10
_MEASURES = {
    "bulk": "application to application, MTU 1500",
    "rate": "64-byte messages a second",
    "rtt": "64-byte round trip between applications, median",
    "rtt-p99": "the same at the 99th percentile",
    "ping": "64-byte round trip between daemons, median",
}
_PLACES = {"direct": "on one cable", "switch": "through a switch"}
ROWS = {f"{measure}-{place}": f"{what}, {where}"
        for place, where in _PLACES.items() for measure, what in _MEASURES.items()}

_WAYS = {"blocking": False, "spinning": True}
_FLOORS = [f"bare AF_XDP, {way}" for way in _WAYS]
_PINGS_PER_SECOND = 20000


@dataclass
class Contenders:
    ours: Ours
    floor: Floor
    tcp: Tcp
    tcp_offloaded: Tcp


def bulk(bench: Bench, place: str, field: Contenders) -> Row:
    contenders: dict[str, Measurement] = {OURS: partial(field.ours.perf, "bw", bench.seconds)}
    for way, spin in _WAYS.items():
        contenders[f"bare AF_XDP, {way}"] = partial(field.floor.flood, bench.seconds, MTU, spin)
    if not bench.quick:
        for way, spin in _WAYS.items():
            contenders[f"TCP, {way}"] = partial(field.tcp.stream, bench.seconds, spin=spin)
        for way, spin in _WAYS.items():
            contenders[f"TCP with offloads, {way}"] = partial(field.tcp_offloaded.stream,
                                                              bench.seconds, spin=spin)
    gbps = figures(bench.compare(contenders), "gbps")
    ratio = gbps[OURS].median / max(gbps[name].median for name in _FLOORS)
    if place == "direct":
        return Row("bulk-direct", "Gb/s", gbps, Target(ratio, ">=", 0.6, "x bare AF_XDP"))
    return Row(f"bulk-{place}", "Gb/s", gbps, notes=[f"{ratio:.2f} x bare AF_XDP"])


def rate(bench: Bench, place: str, field: Contenders) -> Row:
    contenders: dict[str, Measurement] = {OURS: partial(field.ours.perf, "rate", bench.seconds)}
    if not bench.quick:
        contenders["bare AF_XDP, one a frame"] = partial(field.floor.flood, bench.seconds, SMALL,
                                                         True)
        contenders["TCP, one a write"] = partial(field.tcp_offloaded.stream, bench.seconds, SMALL)
    return Row(f"rate-{place}", "M/s",
               figures(bench.compare(contenders), "ops-per-second", scale=1e-6))


def round_trips(bench: Bench, place: str, field: Contenders) -> Iterator[Row]:
    contenders: dict[str, Measurement] = {OURS: partial(field.ours.perf, "lat", bench.seconds)}
    for way, spin in _WAYS.items():
        if not (bench.quick and spin):
            contenders[f"TCP, {way}"] = partial(field.tcp.ping, bench.seconds, spin)
    if not bench.quick:
        for way, spin in _WAYS.items():
            contenders[f"bare AF_XDP, {way}"] = partial(field.floor.ping, bench.seconds, spin)
    runs = bench.compare(contenders)
    medians = figures(runs, "rtt-us", "p50")
    ratio = medians[OURS].median / medians["TCP, blocking"].median
    if place == "direct":
        yield Row("rtt-direct", "us", medians, Target(ratio, "<=", 0.5, "x blocking TCP"))
    else:
        yield Row(f"rtt-{place}", "us", medians, notes=[f"{ratio:.2f} x blocking TCP"])
    yield Row(f"rtt-p99-{place}", "us", figures(runs, "rtt-us", "p99"))


def ping(bench: Bench, place: str, field: Contenders) -> Row:
    count = int(_PINGS_PER_SECOND * bench.seconds) + 1
    runs = bench.compare({
        OURS: partial(field.ours.lab.ask, "gpu1", "ping", "gpu2", "--count", count,
                      "--interval", 0),
        "bare AF_XDP, spinning": partial(field.floor.ping, bench.seconds / 2, True),
    })
    return Row(f"ping-{place}", "us", figures(runs, "rtt-us", "p50"))


def run(bench: Bench) -> Iterator[Row]:
    for planes, place in enumerate(_PLACES):
        if not bench.wants(*(f"{measure}-{place}" for measure in _MEASURES)):
            continue
        fabric = star(planes=planes)
        with contextlib.ExitStack() as stack:
            field = Contenders(stack.enter_context(ours(bench, fabric, direct=True)),
                               stack.enter_context(floor(bench, fabric)),
                               stack.enter_context(tcp(bench, fabric, direct=True)),
                               stack.enter_context(tcp(bench, fabric, direct=True, offloads=True)))
            if bench.wants(f"bulk-{place}"):
                yield bulk(bench, place, field)
            if bench.wants(f"rate-{place}"):
                yield rate(bench, place, field)
            if bench.wants(f"rtt-{place}", f"rtt-p99-{place}"):
                yield from round_trips(bench, place, field)
            if bench.wants(f"ping-{place}"):
                yield ping(bench, place, field)
