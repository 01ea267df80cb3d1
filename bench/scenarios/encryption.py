"""What encryption costs: the same cable with a plain pod, an encrypted one, and TLS over TCP.

The cost is smaller than what a machine's slow spells change. So the targets come from pairs of
short runs, one right after the other, with both pods on the cores that suit the plain one best.
"""

from dataclasses import dataclass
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
PAIRS_PER_RUN = 7
SHORT = 0.2  # of a measurement's time

OurMeasure = Callable[[Ours, float], Json]


@dataclass
class Outcome:
    runs: dict[str, list[Json]]
    encrypted: str
    plain: str

    def pairs(self, row: dict[str, Figure], compare: Callable[[float, float], float]) -> Figure:
        return Figure(map(compare, row[self.encrypted].samples, row[self.plain].samples))

    def notes(self, row: dict[str, Figure], pairs: Figure, highest: bool) -> list[str]:
        notes = [f"the median of {len(pairs.samples)} pairs of runs, from {pairs.spread()}"]
        if any(name.startswith(TLS) for name in row):
            ratio = row[self.encrypted].median / row[best(row, TLS, highest)].median
            notes.append(f"{number(ratio)} x {TLS} at its best")
        return notes


def is_encrypted(ours: Ours) -> bool:
    return all(ours.lab.ask(node, "stats")["encryption"]["state"] == "on"
               for node in ("gpu1", "gpu2"))


def best_cores(plain: Field, measure: OurMeasure, cost: Callable[[Json], float]) -> list[int]:
    """Empty if it is best left unpinned."""
    seatings = plain.our_seatings(PLAIN, partial(measure, plain.ours), cost)
    [name] = plain.bench.finalists(seatings, cost, count=1)
    return [int(core) for core in name.partition("cores")[2].split()]


def seated(ours: Ours, measure: OurMeasure, cores: list[int]) -> Timed:
    if not cores:
        return partial(measure, ours)
    return partial(ours.pinned, (cores[0], cores[1], cores[2], cores[3]), partial(measure, ours))


def contest(bench: Bench, mtu: int, measure: OurMeasure, cost: Callable[[Json], float],
            over_tls: TcpMeasure) -> Outcome:
    fabric: Json = {**star(planes=0), "mtu": mtu}
    pods = [{**pod, "encrypt": True} for pod in fabric["pod"]]
    with Field(bench, fabric) as plain, Field(bench, {**fabric, "pod": pods}) as sealed:
        wait_until(lambda: is_encrypted(sealed.ours), "the pod to be encrypted")
        cores = best_cores(plain, measure, cost)
        where = f", cores {' '.join(map(str, cores))}" if cores else ""
        runs = bench.compare(
            {name + where: partial(seated(field.ours, measure, cores), SHORT * bench.seconds)
             for name, field in ((ENCRYPTED, sealed), (PLAIN, plain))}, PAIRS_PER_RUN)
        runs.update(bench.contest({f"{TLS} over {way}": run
                                   for way, run in plain.tcp_ways(over_tls).items()}, close=False))
        counters = sealed.ours.counters("gpu1")
    if not 0 < counters["frames-sealed"] == counters["frames-sent"]:
        raise BenchError("the encrypted pod has sent frames that were not sealed")
    return Outcome(runs, ENCRYPTED + where, PLAIN + where)


def bulk(bench: Bench, name: str, mtu: int) -> Row:
    outcome = contest(
        bench, mtu, lambda ours, seconds: ours.perf("bw", seconds, "--zero-copy"), slowness,
        lambda tcp, spin, seconds: tcp.stream(seconds / 2, spin=spin, tls=True))
    gbps = figures(outcome.runs, "gbps")
    shares = outcome.pairs(gbps, lambda encrypted, plain: encrypted / plain)
    return Row(name, "Gb/s", gbps,
               Target(shares.median, ">=", 0.75, "x plain", outcome.plain, outcome.encrypted),
               outcome.notes(gbps, shares, highest=True))


def round_trip(bench: Bench) -> Row:
    outcome = contest(bench, 1500, lambda ours, seconds: ours.perf("lat", seconds), delay,
                      lambda tcp, spin, seconds: tcp.ping(seconds / 2, spin, tls=True))
    times = figures(outcome.runs, "rtt-us", "p50")
    added = outcome.pairs(times, lambda encrypted, plain: encrypted - plain)
    return Row("encrypted-rtt", "us", times,
               Target(added.median, "<=", 2, "us more than plain", outcome.plain,
                      outcome.encrypted),
               outcome.notes(times, added, highest=False))


def run(bench: Bench) -> Iterator[Row]:
    if bench.wants("encrypted-bulk"):
        yield bulk(bench, "encrypted-bulk", 1500)
    if bench.wants("encrypted-rtt"):
        yield round_trip(bench)
    if bench.wants("encrypted-jumbo"):
        yield bulk(bench, "encrypted-jumbo", JUMBO_MTU)
