"""All-reduce in our switch, beside the hosts' algorithms through the same switch."""

import json
from functools import partial
from typing import Callable, Iterator

from ..results import OURS, Json, Row, Target, figures
from ..testbed import Bench, BenchError, Lab, star

ORDER = 65
ROWS = {
    "reduction-large": "all-reduce of 16 MiB among 8 endpoints on 200 Mb/s links, in the switch",
    "reduction-frames": "frames for each endpoint and all-reduce of 16 B among 8, ACKs aside",
    "reduction-small": "all-reduce of 16 B among 8, in the switch",
    "reduction-jumbo": "all-reduce of 16 MiB among 8 on 200 Mb/s links, in the switch, MTU 9000",
}

_ENDPOINTS = [f"gpu{number}" for number in range(1, 9)]
_SWITCH = "sw1"
_TREE = "the hosts' tree"


def allreduce(lab: Lab, algorithm: str, size: int, *options: object) -> Json:
    report = json.loads(lab.cli("lab", "run", "bench", "--", "ttpcli", "perf", "allreduce",
                                "--json", "--type", "fp64", "--algorithm", algorithm,
                                "--size", size, "--no-slowest", *options))
    row: Json = report["sizes"][0]
    if row["algorithm"] != algorithm:
        raise BenchError(f"{row['algorithm']} ran in place of {algorithm}: {row.get('fallback')}")
    return row


def large(bench: Bench, lab: Lab, name: str = "reduction-large") -> Row:
    def measure(algorithm: str, *options: str) -> Json:
        return allreduce(lab, algorithm, 16 << 20, "--iterations", 1, *options)

    mbps = figures(bench.compare({
        OURS: partial(measure, "network"),
        "our ring": partial(measure, "ring"),
        "our ring, registered buffers": partial(measure, "ring", "--registered")}),
        "gbps", scale=1000)
    return Row(name, "Mb/s", mbps,
               Target.ratio(mbps, OURS, "our ring", ">=", 1.5, "x our ring"))


def frames_in_a_run(lab: Lab, algorithm: str, calls: int) -> dict[str, int]:
    """What each daemon has sent in its own name, which leaves out what the switch forwards."""
    def sent(node: str) -> int:
        counters = lab.ask(node, "stats")["counters"]
        return int(counters["frames-sent"] - counters["acks-sent"])

    before = {node: sent(node) for node in [*_ENDPOINTS, _SWITCH]}
    allreduce(lab, algorithm, 16, "--iterations", calls)
    return {node: sent(node) - count for node, count in before.items()}


def frames_for_a_call(lab: Lab, algorithm: str, calls: int) -> Json:
    """A run of one call shows what joining and leaving take."""
    short, long = (frames_in_a_run(lab, algorithm, count) for count in (1, 1 + calls))
    each = {node: (long[node] - short[node]) / calls for node in long}
    return {"up": max(each[node] for node in _ENDPOINTS), "down": each[_SWITCH] / len(_ENDPOINTS)}


def frames(bench: Bench, lab: Lab) -> Row:
    calls = 1000 if bench.quick else 4000
    runs = bench.compare({OURS: partial(frames_for_a_call, lab, "network", calls),
                          _TREE: partial(frames_for_a_call, lab, "tree", calls)})
    up, down = figures(runs, "up"), figures(runs, "down")
    counts = {f"{OURS}, up from the busiest": up[OURS], f"{OURS}, down": down[OURS],
              f"{_TREE}, up from the busiest": up[_TREE]}
    # Probes of the transport and the two runs' difference leave a few frames in a hundred calls.
    most = round(max(up[OURS].median, down[OURS].median), 1)
    return Row("reduction-frames", "frames", counts,
               Target(most, "<=", 1, "each way, to one decimal"))


def small(bench: Bench, lab: Lab) -> Row:
    runs = bench.compare({
        name: partial(allreduce, lab, algorithm, 16, "--time", bench.seconds / 2)
        for name, algorithm in {OURS: "network", _TREE: "tree"}.items()})
    return Row("reduction-small", "us", figures(runs, "time-us"))


def run(bench: Bench) -> Iterator[Row]:
    fabric = star(len(_ENDPOINTS), rate_mbps=200)
    rows: dict[str, Callable[[Bench, Lab], Row]] = {
        "reduction-large": large, "reduction-frames": frames, "reduction-small": small}
    if bench.wants(*rows):
        with bench.lab(fabric, direct=True) as lab:
            for name, row in rows.items():
                if bench.wants(name):
                    yield row(bench, lab)
    # Fewer frames leave a small machine the time to fill the links.
    if bench.wants("reduction-jumbo"):
        with bench.lab({**fabric, "mtu": 9000}, direct=True) as lab:
            yield large(bench, lab, "reduction-jumbo")
