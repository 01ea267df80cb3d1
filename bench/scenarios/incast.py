"""Eight senders into one link, through our switch and through a Linux bridge."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Callable, Iterator

from ..contenders import Ours, Tcp, congestion_controls, ours, tcp
from ..results import OURS, Json, Row, Target, fairness, figures
from ..testbed import Bench, Measurement, star

ORDER = 40
_SWITCHES = {"incast": "our switch", "incast-bridge": "an unmanaged switch"}
_MEASURES = {"goodput": "goodput", "fairness": "Jain's index", "replays": "frames replayed"}
ROWS = {f"{prefix}-{measure}": f"8 senders into one 1 Gb/s link through {switch}: {what}"
        for prefix, switch in _SWITCHES.items() for measure, what in _MEASURES.items()}

_SENDERS = ["gpu1", *(f"gpu{number}" for number in range(3, 10))]


def all_at_once(send: Callable[[str], Json]) -> Json:
    """Goodput counts from the first start to the last end, so that no sum can exceed the link."""
    def timed(sender: str) -> tuple[Json, float]:
        return send(sender), time.monotonic()

    with ThreadPoolExecutor(len(_SENDERS)) as pool:
        results = list(pool.map(timed, _SENDERS))
    span = (max(end for _, end in results) -
            min(end - result["seconds"] for result, end in results))
    return {"gbps": sum(result["gbps"] * result["seconds"] for result, _ in results) / span,
            "fairness": fairness([result["gbps"] for result, _ in results])}


def with_replays(counts: Callable[[str], tuple[int, int]], send: Callable[[str], Json]) -> Json:
    """counts() gives the frames that a sender has sent so far, and how many were replays."""
    def totals() -> list[int]:
        return [sum(column) for column in zip(*map(counts, _SENDERS))]

    before = totals()
    result = all_at_once(send)
    sent, replayed = (after - earlier for after, earlier in zip(totals(), before))
    return {**result, "replayed": replayed / sent}


def measure_ours(us: Ours, seconds: float) -> Json:
    def counts(sender: str) -> tuple[int, int]:
        counters = us.counters(sender)
        return counters["frames-sent"], counters["frames-replayed"]

    return with_replays(counts, lambda sender: us.perf("bw", seconds, sender=sender))


def measure_tcp(them: Tcp, seconds: float, congestion: str) -> Json:
    def counts(sender: str) -> tuple[int, int]:
        lines = them.lab.run(sender, "cat", "/proc/net/snmp").splitlines()
        names, values = (line.split() for line in lines if line.startswith("Tcp:"))
        table = dict(zip(names, values))
        return int(table["OutSegs"]) + int(table["RetransSegs"]), int(table["RetransSegs"])

    return with_replays(
        counts, lambda sender: them.stream(seconds, congestion=congestion, sender=sender))


def run(bench: Bench) -> Iterator[Row]:
    seconds = 3 * bench.seconds
    for prefix in _SWITCHES:
        if not bench.wants(*(f"{prefix}-{measure}" for measure in _MEASURES)):
            continue
        managed = prefix == "incast"
        fabric = star(endpoints=len(_SENDERS) + 1, rate_mbps=1000, managed_switch=managed)
        with contextlib.ExitStack() as stack:
            us = stack.enter_context(ours(bench, fabric))
            contenders: dict[str, Measurement] = {OURS: partial(measure_ours, us, seconds)}
            if not managed and not bench.quick:
                them = stack.enter_context(tcp(bench, fabric))
                for label, name in congestion_controls().items():
                    contenders[label] = partial(measure_tcp, them, seconds, name)
            runs = bench.compare(contenders)
        share = figures(runs, "gbps", scale=100)
        jain = figures(runs, "fairness")
        replays = figures(runs, "replayed", scale=100)
        yield Row(f"{prefix}-goodput", "%", share,
                  Target(share[OURS].median, ">=", 90, "% of the link"))
        yield Row(f"{prefix}-fairness", "", jain, Target(jain[OURS].median, ">=", 0.95))
        yield Row(f"{prefix}-replays", "%", replays, Target(replays[OURS].median, "<", 2, "%"))
