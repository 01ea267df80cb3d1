"""What encryption costs: the same cable with a plain pod, an encrypted one, and TLS over TCP."""

from dataclasses import replace
from functools import partial
from typing import Callable, Iterator

from ..contenders import Ours
from ..field import Field, TcpMeasure
from ..results import OURS, Figure, Json, Row, Target, best, delay, figures, number, slowness
from ..testbed import Bench, BenchError, Timed, star, wait_until

ORDER = 15
ROWS = {"encrypted-bulk": "encrypted bulk, application to application, MTU 1500",
        "encrypted-rtt": "encrypted 64-byte round trip between applications, median",
        "encrypted-jumbo": "encrypted bulk, application to application, MTU 9000"}

ENCRYPTED, PLAIN = f"{OURS}, encrypted", f"{OURS}, plain"
TLS = "TLS 1.3"
JUMBO_MTU = 9000

OurMeasure = Callable[[Ours, float], Json]


def is_encrypted(ours: Ours) -> bool:
    return all(ours.lab.ask(node, "stats")["encryption"]["state"] == "on"
               for node in ("gpu1", "gpu2"))


def contest(bench: Bench, mtu: int, measure: OurMeasure, cost: Callable[[Json], float],
            over_tls: TcpMeasure) -> dict[str, list[Json]]:
    fabric: Json = {**star(planes=0), "mtu": mtu}
    pods = [{**pod, "encrypt": True} for pod in fabric["pod"]]
    with Field(bench, fabric) as plain, Field(bench, {**fabric, "pod": pods}) as sealed:
        wait_until(lambda: is_encrypted(sealed.ours), "the pod to be encrypted")
        contenders: dict[str, Timed] = {
            **sealed.our_seatings(ENCRYPTED, partial(measure, sealed.ours), cost),
            **plain.our_seatings(PLAIN, partial(measure, plain.ours), cost),
            **{f"{TLS} over {way}": run for way, run in plain.tcp_ways(over_tls).items()}}
        runs = bench.contest(contenders)
        counters = sealed.ours.counters("gpu1")
    if counters["frames-sealed"] != counters["frames-sent"]:
        raise BenchError("the encrypted pod has sent frames that were not sealed")
    return runs


def beside_tls(row: dict[str, Figure], ours: str, highest: bool) -> list[str]:
    if not any(name.startswith(TLS) for name in row):
        return []
    return [f"{number(row[ours].median / row[best(row, TLS, highest)].median)} x {TLS} at its best"]


def bulk(bench: Bench, name: str, mtu: int) -> Row:
    gbps = figures(contest(
        bench, mtu, lambda ours, seconds: ours.perf("bw", seconds, "--zero-copy"), slowness,
        lambda tcp, spin, seconds: tcp.stream(seconds / 2, spin=spin, tls=True)), "gbps")
    ours = best(gbps, ENCRYPTED, highest=True)
    target = replace(Target.ratio(gbps, ours, PLAIN, ">=", 0.75, "x plain"), ours=ours)
    return Row(name, "Gb/s", gbps, target, beside_tls(gbps, ours, highest=True))


def round_trip(bench: Bench) -> Row:
    times = figures(contest(
        bench, 1500, lambda ours, seconds: ours.perf("lat", seconds), delay,
        lambda tcp, spin, seconds: tcp.ping(seconds / 2, spin, tls=True)), "rtt-us", "p50")
    ours, plain = best(times, ENCRYPTED, highest=False), best(times, PLAIN, highest=False)
    added = times[ours].median - times[plain].median
    return Row("encrypted-rtt", "us", times,
               Target(added, "<=", 2, "us more than plain", plain, ours),
               beside_tls(times, ours, highest=False))


def run(bench: Bench) -> Iterator[Row]:
    if bench.wants("encrypted-bulk"):
        yield bulk(bench, "encrypted-bulk", 1500)
    if bench.wants("encrypted-rtt"):
        yield round_trip(bench)
    if bench.wants("encrypted-jumbo"):
        yield bulk(bench, "encrypted-jumbo", JUMBO_MTU)
