"""fabricmgr with 1,024 stand-in endpoints, with a tenth of them, and with 32 real daemons."""

import contextlib
import http.client
import json
import math
import os
import socket
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Iterator, Optional

from ..results import Figure, Json, Row, Target
from ..testbed import Bench, BenchError, star

ORDER = 80
ROWS = {
    "manager-load": "from starting fabricmgr until every node has its slice",
    "manager-move": "moving one endpoint to another pod, until the last node has it",
    "manager-memory": "fabricmgr's peak memory",
    "manager-growth": "the cost of ten times the endpoints",
    "manager-lab": "moving one endpoint in a lab of 32 real daemons",
}

FULL, TENTH, PODS, PLANES, MOVES = 1024, 102, 16, 4, 20


def fabric_of(endpoints: int, pods: int, planes: int) -> Json:
    fabric = star(endpoints, planes)
    fabric["pod"] = [{"name": f"pod{i}"} for i in range(pods)]
    for i, node in enumerate(fabric["node"]):
        node["id"] = i + 1
        if i < endpoints:
            node["pod"] = f"pod{i * pods // endpoints}"
    return fabric


def request(rundir: Path, path: str, body: Optional[Json] = None) -> Json:
    with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(str(rundir / "fabricmgr.sock"))
        connection.request("POST" if body else "GET", f"/restconf/{path}",
                           json.dumps(body).encode() if body else None,
                           {"Content-Type": "application/yang-data+json"})
        reply: Json = json.load(connection.getresponse())
    return reply


def operate(rundir: Path, name: str, arguments: Json) -> Json:
    """Calls an operation, and makes sure that it has reached every node."""
    reply = request(rundir, f"operations/ttp-fabric:{name}", {"ttp-fabric:input": arguments})
    output: Json = reply.get("ttp-fabric:output", {})
    if not output or {"late", "away", "unenforced"} & output.keys():
        raise BenchError(f"{name}: {str(reply)[:300]}")
    return output


def await_routes(rundir: Path) -> None:
    """Routes may change again while the nodes report their links."""
    deadline = time.monotonic() + 60
    while any(node["behind"] for node in
              request(rundir, "data/ttp-fabric:state/node")["ttp-fabric:node"]):
        if time.monotonic() > deadline:
            raise BenchError("nodes are still behind after a minute")
        time.sleep(0.02)


def time_moves(rundir: Path) -> list[float]:
    """Milliseconds for each move of gpu1, to and fro."""
    times = []
    for move in range(1, MOVES + 1):
        time.sleep(0.05)
        started = time.monotonic()
        output = operate(rundir, "pod-move", {"pod": f"pod{move % 2}", "node": ["gpu1"]})
        times.append(1000 * (time.monotonic() - started))
        if not output["changed"]:
            raise BenchError("the move changed nothing")
    return times


def peak_mib(pid: int) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:")) / 1024


def measure(bench: Bench, endpoints: int) -> Json:
    with contextlib.ExitStack() as stack:
        # The store must be on a disk, which /tmp often is not.
        state = stack.enter_context(tempfile.TemporaryDirectory(dir=bench.build))
        rundir = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ttp", dir="/tmp")))
        file = rundir / "fabric.json"
        file.write_text(json.dumps({"ttp-fabric:fabric": fabric_of(endpoints, PODS, PLANES)}))

        def start(*argv: object, errors: int) -> "subprocess.Popen[str]":
            process = stack.enter_context(subprocess.Popen(
                list(map(str, argv)), stderr=errors, text=True,
                env={**os.environ, "TTP_RUNDIR": str(rundir)}))
            stack.callback(process.kill)
            return process

        nodes = start("timeout", "--foreground", 100, bench.build / "bench/standins", file,
                      errors=subprocess.PIPE)
        stack.callback(nodes.wait)
        stack.callback(nodes.terminate)

        def expect(word: str) -> None:
            said = nodes.stderr.readline().strip() if nodes.stderr else ""
            if said != word:
                raise BenchError(f"the stand-in nodes were not {word.lower()}: {said}")

        expect("Ready")
        started = time.monotonic()
        manager = start(bench.build / "fabricmgr/fabricmgr", "--state", state, "--fabric", file,
                        errors=subprocess.DEVNULL)
        expect("Served")
        operate(rundir, "wait", {})
        await_routes(rundir)
        load = time.monotonic() - started
        moves = time_moves(rundir)
        memory = peak_mib(manager.pid)
    return {"load": load, "move": statistics.median(moves), "slowest": max(moves), "memory": memory}


def with_standins(bench: Bench) -> Iterator[Row]:
    full, tenth = f"{FULL:,} endpoints", f"{TENTH} endpoints"
    runs = bench.compare({full: lambda: measure(bench, FULL), tenth: lambda: measure(bench, TENTH)})
    growth = {}
    for key, unit, bound in ("load", "s", 2), ("move", "ms", 100), ("memory", "MiB", 200):
        figures = {size: Figure(run[key] for run in results) for size, results in runs.items()}
        slowest = max(run["slowest"] for run in runs[full])
        yield Row(f"manager-{key}", unit, figures, Target(figures[full].median, "<=", bound, unit),
                  [f"the slowest move took {slowest:.0f} ms"] if key == "move" else [])
        growth[key] = Figure([figures[full].median / figures[tenth].median])
    n_log_n = FULL * math.log(FULL) / (TENTH * math.log(TENTH))
    yield Row("manager-growth", "x", growth,
              Target(max(figure.median for figure in growth.values()), "<=", round(n_log_n, 1),
                     "x; the bound is n log n"))


def run(bench: Bench) -> Iterator[Row]:
    if bench.wants(*ROWS.keys() - {"manager-lab"}):
        yield from with_standins(bench)
    if bench.wants("manager-lab") and (bench.selection or not bench.quick):
        started = time.monotonic()
        with bench.lab(fabric_of(30, 2, 2), direct=True) as lab:
            up = time.monotonic() - started
            moves = Figure(time_moves(lab.directory))
            lab.ask("gpu1", "ping", "gpu2", "--count", 3, "--interval", 0.01)
        yield Row("manager-lab", "ms", {"30 endpoints, 2 switches": moves},
                  Target(moves.median, "<=", 100, "ms"), [f"the lab came up in {up:.1f} s"])
