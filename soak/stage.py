"""The lab, the workloads in it, and the journal of what is done to them."""

import contextlib
import json
import os
import random
import shutil
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from . import fabric

# A command may meet a dead manager or a late node, and is repeated for this long.
PATIENCE_S = 90
RETRY_S = 0.5


class Stuck(Exception):
    """The soak cannot go on."""


class Stage:
    def __init__(self, ttpcli: Path, workload: Path, output: Path, seed: int) -> None:
        self._ttpcli, self._workload, self.output = ttpcli, workload, output
        self._dice = random.Random(seed)
        # Not under the output, whose path may be too long for a socket.
        self._rundir = Path(tempfile.mkdtemp(prefix="ttp-soak", dir="/tmp"))
        self._rundir.chmod(0o755)
        self._environment = {**os.environ, "TTP_RUNDIR": str(self._rundir)}
        self._journal = open(output / "conductor.journal", "w", buffering=1)
        self._journal_lock = threading.Lock()
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self.pods = dict(fabric.FIRST_PODS)
        self.interrupted = threading.Event()

    def note(self, *words: object) -> int:
        """Adds a line to the journal, and returns its time."""
        with self._journal_lock:
            now = time.monotonic_ns()
            print(now, *" ".join(map(str, words)).split(), file=self._journal)
        return now

    def pause(self, seconds: float) -> None:
        if self.interrupted.wait(seconds):
            raise Stuck("interrupted")

    def _run(self, *words: object) -> subprocess.CompletedProcess[str]:
        argv = [str(word) for word in (self._ttpcli, *words)]
        try:
            return subprocess.run(argv, env=self._environment, stdin=subprocess.DEVNULL,
                                  capture_output=True, text=True, timeout=PATIENCE_S)
        except subprocess.TimeoutExpired as error:
            raise Stuck(f"'ttpcli {' '.join(argv[1:])}' did not end") from error

    def cli(self, *words: object, patience_s: float = PATIENCE_S) -> str:
        deadline = time.monotonic() + patience_s
        command = " ".join(map(str, words))
        while (done := self._run(*words)).returncode:
            if done.returncode != 1 or time.monotonic() > deadline:
                raise Stuck(f"'ttpcli {command}' failed: {done.stderr.strip()}")
            self.note("retry", command, "after", done.stderr)
            self.pause(RETRY_S)
        return done.stdout

    def lab(self, *words: object) -> str:
        """These depend on no daemon's health, so a failure is final."""
        return self.cli("lab", *words, patience_s=0)

    def ask(self, *words: object) -> Any:
        """A command's JSON, or None if it fails."""
        done = self._run(*words, "--json")
        return None if done.returncode else json.loads(done.stdout)

    def up(self, workers: int) -> None:
        file = self.output / "fabric.json"
        file.write_text(json.dumps(fabric.document(f"soak{os.getpid()}"), indent=1))
        self.lab("up", file, "--workers", workers)
        for application in fabric.APPLICATIONS:
            self.start(application)

    def journal_of(self, application: fabric.Application) -> Path:
        return self.output / f"{application.name}.journal"

    def start(self, application: fabric.Application) -> None:
        self.journal_of(application).touch()
        argv = [self._ttpcli, "lab", "exec", application.node, "--", self._workload,
                application.role, self.journal_of(application), self._rundir,
                self._dice.getrandbits(64), fabric.IDS[application.node], len(fabric.ENDPOINTS),
                application.rank, fabric.RANKS]
        self._processes[application.name] = subprocess.Popen(
            [str(word) for word in argv], env=self._environment, stdin=subprocess.DEVNULL,
            start_new_session=True)

    def kill(self, application: fabric.Application) -> None:
        process = self._processes.pop(application.name)
        process.kill()
        process.wait()
        # The kernel may have stopped a write between two pages.
        with open(self.journal_of(application), "rb+") as journal:
            start = journal.seek(max(0, journal.seek(0, os.SEEK_END) - 4096))
            journal.truncate(start + journal.read().rfind(b"\n") + 1)

    def _daemons(self) -> dict[str, tuple[str, int]]:
        shown = json.loads(self.lab("show", "--json"))
        daemons = {fabric.MANAGER: ("manager", shown["manager"].get("pid", 0))}
        for node in shown["nodes"]:
            if node["name"] != fabric.BRIDGE:
                kind = "endpoint" if node["name"] in fabric.ENDPOINTS else "switch"
                daemons[node["name"]] = (kind, node.get("pid", 0))
        return daemons

    def census(self, only: str | None = None) -> None:
        """Journals each process with its memory and descriptors, or with 0 if it is gone."""
        processes = self._daemons()
        for name, process in list(self._processes.items()):
            processes[name] = ("application", process.pid if process.poll() is None else 0)
        for name, (kind, pid) in processes.items():
            if only in (None, name):
                self.note("process", name, kind, *_measure(pid))

    def count_frames(self, node: str) -> None:
        """Journals the counters that show whether the faults have touched any traffic."""
        counters = json.loads(self.lab("exec", node, "--", self._ttpcli, "stats", "--json"))[
            "counters"]
        self.note("frames", node, counters["frames-replayed"],
                  counters["dropped-bad-crc"] + counters["dropped-bad-seal"],
                  counters["frames-sealed"], counters["link-flits-replayed"])

    def save_state(self) -> None:
        """What the daemons think, for whoever looks into a failure."""
        state = {node: self._run("lab", "exec", node, "--", self._ttpcli, "stats", "--json")
                 for node in [*fabric.ENDPOINTS, *fabric.SWITCHES.values()]}
        state["links"] = self._run("link", "list", "--json")
        for name, done in state.items():
            (self.output / f"{name}.json").write_text(done.stdout or done.stderr)

    def close(self) -> None:
        for application in fabric.APPLICATIONS:
            if application.name in self._processes:
                self.kill(application)
        for log in self._rundir.glob("lab/*/*.log"):
            shutil.copyfile(log, self.output / f"{log.parent.name}.log")
        self._run("lab", "down")
        shutil.rmtree(self._rundir, ignore_errors=True)
        self._journal.close()


def _measure(pid: int) -> list[int]:
    """The id, private and shared KiB, descriptors and mappings. Files' pages are left out."""
    process = Path(f"/proc/{pid}")
    # One that has ended lacks the directory, or the lines.
    with contextlib.suppress(FileNotFoundError, ProcessLookupError, KeyError):
        kib = {line.split()[0]: int(line.split()[1])
               for line in (process / "status").read_text().splitlines() if line.endswith(" kB")}
        return [pid, kib["RssAnon:"] + kib["VmSwap:"], kib["RssShmem:"],
                len(os.listdir(process / "fd")), (process / "maps").read_bytes().count(b"\n")]
    return [0] * 5
