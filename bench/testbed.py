"""Labs to measure in, and the settings of one run of the bench."""

import contextlib
import functools
import itertools
import json
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, ContextManager, Iterator, Optional

from .results import Json

Measurement = Callable[[], Json]
Timed = Callable[[float], Json]  # measures for that many seconds
Setup = Callable[[], ContextManager[object]]

COMMAND_TIMEOUT = 120
STOLEN_MAX = 0.03  # of a core
ATTEMPTS = 3
TRIAL_SHARE = 0.1  # of a measurement's time
MTU = 1500
_serial = itertools.count()


class BenchError(Exception):
    """A measurement could not be taken."""


def stolen_seconds() -> float:
    """How long a hypervisor has kept this machine's cores waiting."""
    return int(Path("/proc/stat").read_text().split(maxsplit=9)[8]) / os.sysconf("SC_CLK_TCK")


def _end(process: "subprocess.Popen[str]") -> None:
    """Gently at first, so that `lab up` removes what it has half made."""
    process.terminate()
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()


def run_program(*argv: object, env: Optional[dict[str, str]] = None,
                timeout: float = COMMAND_TIMEOUT) -> str:
    words = [str(word) for word in argv]
    try:
        process = subprocess.Popen(words, env=env, stdin=subprocess.DEVNULL, text=True,
                                   stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    except OSError as error:
        raise BenchError(str(error)) from error
    with process:
        try:
            output, errors = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired as error:
            raise BenchError(str(error)) from error
        finally:
            _end(process)
    if process.returncode:
        raise BenchError(f"{' '.join(words)}: {errors.strip()}")
    return output


def check_greeting(program: object, line: str) -> None:
    if not line.startswith(("Ready", "Serving")):
        raise BenchError(f"{program} did not start: {line.strip()}")


@contextlib.contextmanager
def _background(prefix: list[str], argv: tuple[object, ...], greets: bool) -> Iterator[int]:
    with subprocess.Popen([*prefix, *map(str, argv)], stdin=subprocess.DEVNULL,
                          stdout=subprocess.DEVNULL, text=True,
                          stderr=subprocess.PIPE if greets else subprocess.DEVNULL) as process:
        try:
            if process.stderr:
                check_greeting(argv[0], process.stderr.readline())
            yield process.pid
        finally:
            process.kill()


def selects(name: str, row: str) -> bool:
    return row == name or row.startswith(f"{name}-")


def star(endpoints: int = 2, planes: int = 1, rate_mbps: Optional[int] = None,
         managed_switch: bool = True) -> Json:
    """gpu1, gpu2, ... of one pod, each linked to every switch. No planes: gpu1 to gpu2."""
    nodes: list[Json] = [{"name": f"gpu{i}", "id": i, "pod": "bench"}
                         for i in range(1, endpoints + 1)]
    nodes += [{"name": f"sw{i}", "id": 1000 + i, "role": "switch", "managed": managed_switch}
              for i in range(1, planes + 1)]
    cables = [(f"gpu{i + 1}", plane, f"sw{plane + 1}", i)
              for plane in range(planes) for i in range(endpoints)] or [("gpu1", 0, "gpu2", 0)]
    limit: Json = {"rate-mbps": rate_mbps} if rate_mbps else {}
    links = [{"name": f"l{number}", "a": {"node": a, "port": f"p{a_port}"},
              "b": {"node": b, "port": f"p{b_port}"}, **limit}
             for number, (a, a_port, b, b_port) in enumerate(cables, 1)]
    # Rows with a lossy cable are about the transport, from which link retry would hide the loss.
    return {"health": {"auto-protect": False}, "pod": [{"name": "bench"}], "node": nodes,
            "link": links}


def without_daemons(fabric: Json) -> Json:
    """The same cables for another contender: bare hosts, and Linux bridges for switches."""
    return {**fabric, "node": [{**node, "managed": False} for node in fabric["node"]]}


def wait_until(condition: Callable[[], object], what: str, seconds: float = 30) -> None:
    """A condition that fails counts as false."""
    deadline, cause = time.monotonic() + seconds, ""
    while time.monotonic() < deadline:
        try:
            if condition():
                return
        except BenchError as error:
            cause = f": {error}"
        time.sleep(0.02)
    raise BenchError(f"waited {seconds} s for {what}{cause}")


class Lab:
    """A running `ttpcli lab`."""

    one_machine = True

    def __init__(self, build: Path, directory: Path, fabric: Json) -> None:
        self.build = build
        self.directory = directory
        self.fabric = fabric
        self.mtu: int = fabric.get("mtu", MTU)
        self.env = {**os.environ, "TTP_RUNDIR": str(directory)}

    def cli(self, *words: object) -> str:
        return run_program(self.build / "ttpcli", *words, env=self.env)

    def on(self, node: str) -> list[str]:
        """What to put before a command to run it on a node."""
        return ["env", f"TTP_RUNDIR={self.directory}/lab/{node}",
                "ip", "netns", "exec", f"{self.fabric['name']}-{node}"]

    def run(self, node: str, *argv: object) -> str:
        return run_program(*self.on(node), *argv)

    def json(self, node: str, *argv: object) -> Json:
        result: Json = json.loads(self.run(node, *argv))
        return result

    def ask(self, node: str, *words: object) -> Json:
        """Runs ttpcli on a node."""
        return self.json(node, self.build / "ttpcli", "--json", *words)

    def server(self, node: str, *argv: object, greets: bool = True) -> ContextManager[int]:
        """Runs a program meanwhile, and gives its process id.

        One that greets says in its first line on standard error that it is ready.
        """
        return _background(self.on(node), argv, greets)

    def keep(self, setup: Setup) -> ContextManager[object]:
        """For what must be in place whenever this lab is used.

        Labs on real hosts share their ports, so there it is undone and made again as they take
        turns.
        """
        return setup()

    @contextlib.contextmanager
    def standalone(self, node: str, number: int) -> Iterator[int]:
        """A daemon on a node that the fabric leaves unmanaged. Gives its process id."""
        with self.server(node, self.build / "ttpd" / "ttpd", "--id", number, "--port",
                         self.port(node), greets=False) as pid:
            wait_until(lambda: self.ask(node, "stats"), f"ttpd on {node}", 10)
            yield pid

    def port(self, node: str) -> str:
        return "p0"

    def cpus(self, node: str) -> list[int]:
        """The cores that a node's programs may use."""
        return sorted(os.sched_getaffinity(0))

    def cpu(self, node: str, index: int) -> int:
        cpus = self.cpus(node)
        return cpus[index % len(cpus)]

    def link(self, node: str) -> Json:
        """What `ip -s link` says of that port."""
        links: list[Json] = json.loads(self.run(node, "ip", "-j", "-s", "link", "show", "dev",
                                                self.port(node)))
        return links[0]

    def ports(self, node: str) -> list[str]:
        return [link[end]["port"] for link in self.fabric["link"] for end in "ab"
                if link[end]["node"] == node]

    def daemon_pid(self, node: str) -> int:
        nodes = json.loads(self.cli("lab", "show", "--json"))["nodes"]
        return next(int(entry["pid"]) for entry in nodes if entry["name"] == node)


@dataclass
class Bench:
    build: Path
    runs: int
    seconds: float  # of one measurement; a scenario that needs longer takes a multiple
    quick: bool  # leave out contenders that no target needs, and whatever is slow
    selection: list[str]  # names of rows, or their first words; empty for all
    repeated: int = 0  # runs made again
    disturbed: int = 0  # runs that no attempt left in peace
    settled: set[str] = field(default_factory=set)  # rows that are done, failed or not to be had
    real_hosts: Optional[Callable[[Json], ContextManager[Lab]]] = None  # in place of labs

    def wants(self, *rows: str) -> bool:
        """Whether any of these rows was asked for, and is still to come."""
        return any(not self.selection or any(selects(name, row) for name in self.selection)
                   for row in rows if row not in self.settled)

    def compare(self, contenders: dict[str, Measurement], times: int = 1) -> dict[str, list[Json]]:
        """Takes turns, so that a slow spell of the machine hits all alike."""
        return self._take_turns(contenders, times * self.runs)

    def contest(self, contenders: dict[str, Timed], close: bool = True) -> dict[str, list[Json]]:
        """The same in shorter turns, for what reaches its full speed at once.

        A close one, on which a target depends, has more of them.
        """
        seconds = self.seconds if self.runs == 1 else self.seconds / 2
        return self._take_turns({name: functools.partial(measure, seconds)
                                 for name, measure in contenders.items()},
                                2 * self.runs - 1 if close else self.runs)

    def finalists(self, settings: dict[str, Timed], cost: Callable[[Json], float],
                  count: int = 2) -> dict[str, Timed]:
        """Tries each setting of a peer briefly, and keeps the best few, or one if quick."""
        seconds = max(TRIAL_SHARE * self.seconds, 0.01)
        trials = [{name: cost(measure(seconds)) for name, measure in settings.items()}
                  for _ in range(min(self.runs, 2))]
        ranked = sorted(settings, key=lambda name: min(trial[name] for trial in trials))
        return {name: settings[name] for name in ranked[:1 if self.quick else count]}

    def _take_turns(self, contenders: dict[str, Measurement], runs: int) -> dict[str, list[Json]]:
        results: dict[str, list[Json]] = {name: [] for name in contenders}
        for _ in range(runs):
            for name, measure in contenders.items():
                results[name].append(self._undisturbed(measure))
        return results

    def _undisturbed(self, measure: Measurement) -> Json:
        """A virtual machine is not idle while its host takes the cores away.

        Such a run is made again. The choice never looks at the result.
        """
        attempts: list[tuple[float, Json]] = []
        while len(attempts) < ATTEMPTS and (not attempts or attempts[-1][0] > STOLEN_MAX):
            before, started = stolen_seconds(), time.monotonic()
            result = measure()
            attempts.append(((stolen_seconds() - before) / (time.monotonic() - started), result))
        stolen, result = min(attempts, key=lambda attempt: attempt[0])
        self.repeated += len(attempts) - 1
        self.disturbed += stolen > STOLEN_MAX
        return result

    def lab(self, fabric: Json, direct: bool = False) -> ContextManager[Lab]:
        """Takes the content of the fabric container, and names it."""
        return self.real_hosts(fabric) if self.real_hosts else self._lab(fabric, direct)

    @contextlib.contextmanager
    def _lab(self, fabric: Json, direct: bool) -> Iterator[Lab]:
        fabric = {**fabric, "name": f"bench{os.getpid()}x{next(_serial)}"}
        with tempfile.TemporaryDirectory(prefix="ttp", dir="/tmp") as directory:
            lab = Lab(self.build, Path(directory), fabric)
            file = lab.directory / "fabric.json"
            file.write_text(json.dumps({"ttp-fabric:fabric": fabric}))
            try:
                lab.cli("lab", "up", file, *(["--direct"] if direct else []))
                yield lab
            finally:
                lab.cli("lab", "down")
