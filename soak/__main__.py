"""Runs the soak, and has its journals checked."""

import argparse
import json
import random
import signal
import sys
from pathlib import Path

from . import checker, conductor, report
from .stage import Stage


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="./dev soak",
        description="Runs faults of every kind on a lab under checked workloads. Exits 0 if "
                    "nothing acknowledged was lost, duplicated, reordered or altered, nothing "
                    "crossed a pod, everything recovered, and no process grew.")
    parser.add_argument("--minutes", type=float, default=30, metavar="N",
                        help="how long to go on (default 30); every kind of fault comes at least "
                             "once, and memory is judged from 10 minutes up")
    parser.add_argument("--seed", type=int, metavar="S",
                        help="picks the faults; a fresh one by default")
    parser.add_argument("--workers", type=int, default=1, metavar="N",
                        help="the workers of each ttpd (default 1)")
    parser.add_argument("--output", type=Path, metavar="DIR",
                        help="where journals and logs go (default build/soak-output)")
    parser.add_argument("--check", type=Path, metavar="DIR",
                        help="run nothing, and check the journals of an earlier run")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--ttpcli", type=Path, metavar="FILE",
                        help="soak the programs installed with this one, not those in build/")
    parser.add_argument("--build", type=Path, default=Path("build"), help=argparse.SUPPRESS)
    return parser


def run(options: argparse.Namespace) -> Path:
    build = options.build.resolve()
    output: Path = (options.output or build / "soak-output").resolve()
    seed = random.randrange(10**6) if options.seed is None else options.seed
    output.mkdir(parents=True, exist_ok=True)
    for old in output.glob("*.journal"):
        old.unlink()
    print(f"Soaking with --seed {seed} --minutes {options.minutes:g}; journals and logs go to "
          f"{output}", file=sys.stderr)
    stage = Stage((options.ttpcli or build / "ttpcli").resolve(),
                  build / "soak/workload/workload", output, seed)
    ends = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    try:
        for number in ends:
            signal.signal(number, signal.default_int_handler)
        conductor.conduct(stage, seed, options.minutes, options.workers)
    finally:
        # A second Ctrl-C must not leave the lab behind.
        for number in ends:
            signal.signal(number, signal.SIG_IGN)
        stage.close()
        for number in ends:
            signal.signal(number, signal.SIG_DFL)
    return output


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    if not 0 <= options.minutes <= 7 * 24 * 60:
        parser.error("--minutes is from 0 to 10080, which is a week")
    try:
        result = checker.check(options.check or run(options))
    except (OSError, checker.Damaged) as error:
        print(f"soak: {error}", file=sys.stderr)
        return 1
    if options.json:
        print(json.dumps(result, indent=1))
    else:
        report.show(result)
    return 0 if result["passed"] else 1


if __name__ == "__main__":
    sys.exit(main())
