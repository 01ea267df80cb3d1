"""A protected 1 Gb/s link that loses 1% each way, beside the same link unprotected and clean."""

import contextlib
from functools import partial
from typing import Iterator

from ..contenders import Ours, ours
from ..results import OURS, Figure, Json, Row, Target, figures, number
from ..testbed import Bench, BenchError, star, wait_until

ORDER = 35
ROWS = {"protected-goodput": "goodput on a protected 1 Gb/s link at 1% loss",
        "protected-rtt": "64-byte round trip on such a link, 99th percentile",
        "protected-replays": "end-to-end replays on such a link"}

PROTECTED, LOSSY, CLEAN = f"{OURS}, protected", "unprotected, 1% loss", "unprotected, no loss"
NODES = ("gpu1", "gpu2")
FRAMES = 1_000_000


def fabric(protect: bool) -> Json:
    plain = star(planes=0, rate_mbps=1000)
    # The ladder would protect the unprotected link, and try to slow it.
    return {**plain, "health": {"report-only": not protect},
            "link": [{**link, "protect": protect} for link in plain["link"]]}


def total(us: Ours, counter: str) -> int:
    return sum(int(us.counters(node)[counter]) for node in NODES)


def is_protected(us: Ours) -> bool:
    return all(us.lab.ask(node, "stats")["ports"][0]["tx"].get("protected") for node in NODES)


def replays(bench: Bench, links: dict[str, Ours]) -> Row:
    """Counts all since the labs came up, so the other rows' traffic too."""
    protected = links[PROTECTED]
    while total(protected, "frames-sent") < (FRAMES // 20 if bench.quick else FRAMES):
        protected.perf("bw", bench.seconds)
    if not total(links[LOSSY], "frames-sent"):
        links[LOSSY].perf("bw", bench.seconds)
    sent = {name: total(links[name], "frames-sent") for name in (PROTECTED, LOSSY)}
    shares = {name: Figure([FRAMES * total(links[name], "frames-replayed") / frames])
              for name, frames in sent.items()}
    if not (flits := total(protected, "link-flits-replayed")):
        raise BenchError("the protected link has lost nothing")
    return Row("protected-replays", "per million", shares,
               Target(shares[PROTECTED].median, "<=", 0, "per million frames", LOSSY),
               [f"in {number(sent[PROTECTED])} frames, for which the link replayed {number(flits)} "
                f"of {number(total(protected, 'link-flits-sent'))} flits"])


def goodput(bench: Bench, links: dict[str, Ours]) -> Row:
    mbps = figures(bench.compare({name: partial(us.perf, "bw", bench.seconds)
                                  for name, us in links.items()}), "gbps", scale=1000)
    return Row("protected-goodput", "Mb/s", mbps,
               Target.ratio(mbps, PROTECTED, CLEAN, ">=", 0.85, "x a clean plain link"),
               [f"{LOSSY}: {number(mbps[LOSSY].median)} Mb/s"])


def round_trip(bench: Bench, links: dict[str, Ours]) -> Row:
    runs = bench.contest({name: partial(us.perf, "lat") for name, us in links.items()})
    p99, p50 = figures(runs, "rtt-us", "p99"), figures(runs, "rtt-us", "p50")
    return Row("protected-rtt", "us", p99,
               Target.ratio(p99, PROTECTED, LOSSY, "<", 1, "x the unprotected link"),
               [f"{name}: median {number(p50[name].median)} us" for name in runs])


def run(bench: Bench) -> Iterator[Row]:
    with contextlib.ExitStack() as stack:
        links = {name: stack.enter_context(ours(bench, fabric(name == PROTECTED)))
                 for name in (PROTECTED, LOSSY, CLEAN)}
        wait_until(lambda: is_protected(links[PROTECTED]), "the link to be protected")
        for name in PROTECTED, LOSSY:
            links[name].lab.cli("lab", "fault", "l1", "loss", "1%")
        if bench.wants("protected-goodput"):
            yield goodput(bench, links)
        if bench.wants("protected-rtt"):
            yield round_trip(bench, links)
        if bench.wants("protected-replays"):
            yield replays(bench, links)
