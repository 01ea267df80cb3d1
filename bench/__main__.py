"""Runs the scenarios, prints a table, and writes JSON."""

import argparse
import importlib
import json
import os
import pkgutil
import platform
import signal
import sys
import time
from pathlib import Path
from types import ModuleType
from typing import TextIO

from . import scenarios
from .results import Json
from .testbed import Bench, BenchError, selects

FORMAT_VERSION = 1


def load_scenarios() -> list[ModuleType]:
    modules = [importlib.import_module(f"{scenarios.__name__}.{found.name}")
               for found in pkgutil.iter_modules(scenarios.__path__)]
    return sorted(modules, key=lambda module: int(module.ORDER))


def read_arguments(rows: dict[str, str]) -> tuple[Bench, argparse.Namespace]:
    parser = argparse.ArgumentParser(
        prog="./dev bench", formatter_class=argparse.RawDescriptionHelpFormatter,
        description="Measures ttp-fabric beside bare AF_XDP and kernel TCP. Use an idle machine.\n"
                    "A missed target is a result; the exit status is 1 only if a row has none.",
        epilog="rows:\n" + "\n".join(f"  {name:<28}{what}" for name, what in rows.items()))
    parser.add_argument("rows", nargs="*", metavar="ROW",
                        help="a row's name, or its start, such as 'loss'; all by default")
    parser.add_argument("--quick", action="store_true",
                        help="one short run, of only those contenders that the targets need")
    parser.add_argument("--runs", type=int, help="runs for each figure (default 3)")
    parser.add_argument("--time", type=float, help="seconds for the shortest run (default 1)")
    parser.add_argument("--json", action="store_true",
                        help="print the JSON, and the table on standard error")
    parser.add_argument("--output", type=Path, metavar="FILE",
                        help="where to write the JSON (default build/bench.json)")
    parser.add_argument("--build", type=Path, default=Path("build"), help=argparse.SUPPRESS)
    given = parser.parse_args()

    runs = given.runs if given.runs is not None else 1 if given.quick else 3
    seconds = given.time if given.time is not None else 0.5 if given.quick else 1.0
    if runs < 1 or not 0.01 <= seconds <= 20:
        parser.error("--runs must be 1 or more, and --time from 0.01 to 20")
    bench = Bench(given.build.resolve(), runs, round(seconds, 2), given.quick, given.rows)
    for name in given.rows:
        if not any(selects(name, row) for row in rows):
            parser.error(f"there is no row '{name}'; --help lists them")
    return bench, given


def describe_machine() -> Json:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return {"cpu": models[0] if models else platform.machine(),
            "cores": len(os.sched_getaffinity(0)), "kernel": platform.release()}


def measure(bench: Bench, modules: list[ModuleType], report: Json, table: TextIO) -> None:
    for module in modules:
        if not bench.wants(*module.ROWS):
            continue
        try:
            for row in module.run(bench):
                if bench.wants(row.name):
                    print("", *row.lines(module.ROWS[row.name]), sep="\n", file=table, flush=True)
                    report["rows"].append(row.json(module.ROWS[row.name]))
        except BenchError as error:
            scenario = module.__name__.rpartition(".")[2]
            print(f"\n{scenario}: FAILED: {error}", file=table, flush=True)
            report["failures"].append({"scenario": scenario, "error": str(error)})


def main() -> int:
    modules = load_scenarios()
    bench, given = read_arguments({name: what for module in modules
                                   for name, what in module.ROWS.items()})
    table = sys.stderr if given.json else sys.stdout
    machine, started = describe_machine(), time.monotonic()
    report: Json = {"version": FORMAT_VERSION, "machine": machine, "runs": bench.runs,
                    "seconds": bench.seconds, "quick": bench.quick, "rows": [], "failures": []}
    print(f"{machine['cpu']}, {machine['cores']} cores, Linux {machine['kernel']}, veth.\n"
          f"Each figure is the median of {bench.runs} run(s); the lowest and highest follow it.",
          file=table)
    measure(bench, modules, report, table)

    report.update({"runs-repeated": bench.repeated, "runs-disturbed": bench.disturbed})
    if bench.repeated:
        print(f"\nThe hypervisor took CPU time away: {bench.repeated} run(s) were made again, and "
              f"{bench.disturbed} stayed disturbed.", file=table)
    text, path = json.dumps(report, indent=1), given.output or bench.build / "bench.json"
    path.write_text(text + "\n")
    targets = [row for row in report["rows"] if row["target"]]
    missed = [row["name"] for row in targets if not row["target"]["met"]]
    print(f"\n{len(targets) - len(missed)} of {len(targets)} targets met"
          f"{'; missed: ' if missed else ''}{', '.join(missed)}.\n"
          f"It took {time.monotonic() - started:.0f} s. The JSON is in {path}.", file=table)
    if given.json:
        print(text)
    return 1 if report["failures"] else 0


if __name__ == "__main__":
    # Labs are then taken down as they are after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
