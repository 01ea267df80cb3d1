"""One NetPIPE binary over the libfabric provider and over TCP, beside plain libttp.

NetPIPE reports the best of three trials, and in each the mean, so libttp is measured in that way.
"""

from functools import partial
from pathlib import Path
from typing import Callable, Iterator, Optional, Sequence

from ..contenders import Ours, Seats, congestion_controls, ours, tcp
from ..middleware import OpenMpi, counted, need
from ..results import OURS, Figure, Json, Row, Target, figures, number
from ..testbed import Bench, BenchError, Lab, Timed, star

ORDER = 66
ROWS = {"netpipe-latency": "NetPIPE, 8 bytes, half a round trip",
        "netpipe-bandwidth": "NetPIPE, 4 MiB",
        "netpipe-loss-latency": "NetPIPE, 8 bytes, half a round trip, at 1% loss",
        "netpipe-loss-bandwidth": "NetPIPE, 4 MiB, at 1% loss"}

_SMALL, _LARGE = 8, 4 << 20
_TRIALS = 3
_PLAIN = "plain libttp"
_SEATS: dict[int, Seats] = {_SMALL: (0, 1, 0, 1), _LARGE: (0, 0, 1, 1)}
# Round trips of a trial, for each second of a measurement.
_PACE = {_SMALL: 12000, _LARGE: 16}
# The same for TCP at a loss, which waits out timeouts; and enough that no trial escapes them.
_LOSSY_PACE = {_SMALL: 400, _LARGE: 32}


def netpipe(lab: Lab, launch: Callable[..., object], size: int, rounds: int) -> Json:
    report: Path = lab.directory / "netpipe.out"
    launch("NPopenmpi", "-l", size, "-u", size, "-p", 0, "-n", rounds, "-o", report)
    # Its megabit has 2^20 bits, and its column of times too few digits.
    bits_per_second = float(report.read_text().split()[1]) * (1 << 20)
    return {"us": 8e6 * size / bits_per_second, "gbps": bits_per_second / 1e9}


def over_ttp(us: Ours, size: int, seats: Optional[Seats], seconds: float) -> Json:
    lab, rounds = us.lab, round(_PACE[size] * seconds) + 1
    prefix: Sequence[object] = () if not seats else (
        "sh", "-c", f'exec taskset -c $((OMPI_COMM_WORLD_RANK ? {lab.cpu("gpu2", seats[3])} : '
                    f'{lab.cpu("gpu1", seats[0])})) "$@"', "sh")
    before = us.counters("gpu2")["tx-bytes"]
    result = netpipe(lab, partial(lab.cli, "lab", "mpirun", "bench", "--", *prefix), size, rounds)
    if us.counters("gpu2")["tx-bytes"] - before < _TRIALS * rounds * size:
        raise BenchError("NetPIPE's data did not cross the fabric")
    return result


def over_tcp(mpi: OpenMpi, congestion: Optional[str], size: int, rounds: int) -> Json:
    if congestion:
        mpi.use_congestion_control(congestion)
    with counted(mpi.hosts, "gpu2") as least:
        least["bytes"] = _TRIALS * rounds * size
        return netpipe(mpi.lab, partial(mpi.run, {}), size, rounds)


def plain(us: Ours, size: int, seconds: float) -> Json:
    """The large messages stream, which spares them the pause at each turn."""
    best = max((us.perf("lat" if size == _SMALL else "bw", seconds / _TRIALS, "--size", size)
                for _ in range(_TRIALS)), key=lambda trial: float(trial["ops-per-second"]))
    return {"us": 0.5e6 / best["ops-per-second"], "gbps": best["gbps"]}


def figures_for(size: int, runs: dict[str, list[Json]]) -> tuple[str, dict[str, Figure]]:
    return ("us", figures(runs, "us")) if size == _SMALL else ("Gb/s", figures(runs, "gbps"))


def clean_row(bench: Bench, name: str, size: int, us: Ours, mpi: Optional[OpenMpi]) -> Row:
    seats = _SEATS[size]
    cores = f"cores {' '.join(map(str, seats))}"
    contenders: dict[str, Timed] = {
        OURS: partial(over_ttp, us, size, None),
        f"{OURS}, {cores}": partial(us.pinned, seats, partial(over_ttp, us, size, seats)),
        _PLAIN: partial(plain, us, size),
        f"{_PLAIN}, {cores}": partial(us.pinned, seats, partial(plain, us, size))}
    runs = bench.contest(contenders, close=size == _SMALL)
    if mpi:
        rounds = round(_PACE[size] * bench.seconds / 2) + 1
        runs.update(bench.compare({"TCP": partial(over_tcp, mpi, None, size, rounds)}))
    unit, row = figures_for(size, runs)
    return Row(name, unit, row,
               Target.of_best(row, _PLAIN, "<=", 1.1, f"x {_PLAIN}") if size == _SMALL else
               Target.of_best(row, _PLAIN, ">=", 0.9, f"x {_PLAIN}"))


def lossy_row(bench: Bench, name: str, size: int, us: Ours, mpi: OpenMpi) -> Row:
    rounds = round(_LOSSY_PACE[size] * bench.seconds) + 1
    controls = congestion_controls()
    runs = bench.compare({OURS: partial(over_ttp, us, size, None, bench.seconds / 2)})
    # Only once: NetPIPE's start alone takes TCP many seconds here.
    runs.update({label: [over_tcp(mpi, control, size, rounds)]
                 for label, control in controls.items()})
    unit, row = figures_for(size, runs)
    # Debian's default, whatever this kernel's is.
    default, *others = controls
    gains = {label: (row[OURS].median / row[label].median) ** (-1 if size == _SMALL else 1)
             for label in controls}
    return Row(name, unit, row,
               Target(gains[default], ">=", 5, f"x better than {default}", default),
               [f"{number(gains[label])} x better than {label}" for label in others])


def run(bench: Bench) -> Iterator[Row]:
    need("NPopenmpi")
    fabric = star(planes=0)
    for lossy, prefix in enumerate(("netpipe", "netpipe-loss")):
        rows = {name: size for name, size in ((f"{prefix}-latency", _SMALL),
                                              (f"{prefix}-bandwidth", _LARGE)) if bench.wants(name)}
        if not rows:
            continue
        with ours(bench, fabric, direct=not lossy) as us, \
                tcp(bench, fabric, direct=not lossy) as hosts:
            mpi = OpenMpi(hosts)
            for lab in (us.lab, mpi.lab) if lossy else ():
                lab.cli("lab", "fault", "l1", "loss", "1%")
            for name, size in rows.items():
                yield (lossy_row(bench, name, size, us, mpi) if lossy else
                       clean_row(bench, name, size, us, None if bench.quick else mpi))
