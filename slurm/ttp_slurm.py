"""What the scripts for Slurm share: their settings, host lists, other programs and the log."""

import argparse
import configparser
import dataclasses
import itertools
import math
import os
import re
import subprocess
import sys
import syslog
import time
from pathlib import Path
from typing import Callable, NoReturn, TypeVar

T = TypeVar("T")

SETTINGS = Path("/etc/ttp/slurm.ini")
HOSTS_MAX = 65536
PAUSE_S = 0.5
_use_syslog = False


class Failure(Exception):
    """Its text names the cause and the remedy."""


class Transient(Failure):
    """It may pass by itself."""


def one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in " ".join(text.split()))


def log(text: str, priority: int = syslog.LOG_INFO) -> None:
    """Slurm discards what its scripts print."""
    print(one_line(text), file=sys.stderr)
    if _use_syslog:
        syslog.syslog(priority, one_line(text))


def _numbers(ranges: str) -> list[str]:
    numbers: list[str] = []
    for item in ranges.split(","):
        match = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", item.strip())
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (1, 0)
        if not match or not 0 <= last - first < HOSTS_MAX - len(numbers):
            raise Failure(f"[{ranges}] is no list of rising ranges with up to {HOSTS_MAX} numbers")
        numbers += (f"{number:0{len(match[1])}}" for number in range(first, last + 1))
    return numbers


def expand(hosts: str) -> list[str]:
    """The names in a list such as gpu[01-64,70],rack[1-2]n[1-8]."""
    names: list[str] = []
    for item in re.findall(r"(?:\[[^]]*\]|[^,\s])+", hosts):
        parts = [_numbers(part) if index % 2 else [part]
                 for index, part in enumerate(re.split(r"\[([^]]*)\]", item))]
        if len(names) + math.prod(map(len, parts)) > HOSTS_MAX:
            raise Failure(f"the host list has more than {HOSTS_MAX} names")
        names += map("".join, itertools.product(*parts))
    for name in names:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", name):
            raise Failure(f"{name!r} cannot be a node's name")
    return names


@dataclasses.dataclass
class Settings:
    """slurm.ini explains each."""

    server: str = ""
    tls: str = ""
    partitions: str = ""
    encrypt: str = "no"
    patience_s: float = 30
    min_ports: int = 1
    grace_s: float = 10
    path: str = ""
    nodes: dict[str, str | None] = dataclasses.field(default_factory=dict)

    def fabric_names(self, slurm_names: list[str]) -> list[str]:
        """Leaves out the nodes that are not on the fabric."""
        names = [name for name in (self.nodes.get(name, name) for name in slurm_names) if name]
        for name in names:
            if name.isdigit():
                raise Failure(f"the fabric would take the name {name} for an id; give the node's "
                              "name there under [nodes]")
        return names

    def _take(self, key: str, text: str) -> None:
        value: object = text
        most = {"patience-s": 3600, "grace-s": 30, "min-ports": 64}.get(key)
        if most:
            whole = key == "min-ports"
            if not re.fullmatch("[0-9]+" if whole else r"[0-9]*\.?[0-9]+", text) or \
                    float(text) > most:
                raise Failure(f"{key} must be a number from 0 to {most}, not {text!r}")
            value = int(text) if whole else float(text)
        elif key == "encrypt" and text not in ("no", "yes", "on-request"):
            raise Failure(f"encrypt must be no, yes or on-request, not {text!r}")
        elif key not in ("server", "tls", "partitions", "encrypt", "path"):
            raise Failure(f"there is no setting {key!r}")
        setattr(self, key.replace("-", "_"), value)

    def _take_nodes(self, slurm_list: str, fabric_list: str) -> None:
        theirs, ours = expand(slurm_list), expand(fabric_list)
        if ours and len(ours) != len(theirs):
            raise Failure(f"{slurm_list} has {len(theirs)} names, and {fabric_list} {len(ours)}")
        self.nodes.update(itertools.zip_longest(theirs, ours))

    def read(self, text: str) -> None:
        parser = configparser.ConfigParser(delimiters="=", inline_comment_prefixes=("#",),
                                           interpolation=None, default_section="")
        setattr(parser, "optionxform", str)
        # An indented line would continue the one before it.
        parser.read_file((line.strip() for line in text.splitlines()), "the file")
        for section in parser.sections():
            if section not in ("settings", "nodes"):
                raise Failure(f"there is no section [{section}]; use [settings] or [nodes]")
            for key, value in parser.items(section):
                if value.startswith(("'", '"')):
                    raise Failure(f"write the value of {key} without quotes")
                if section == "nodes":
                    self._take_nodes(key, value)
                elif key != "version":
                    self._take(key, value)
                elif value != "1":
                    raise Failure(f"it is of version {value}, and these scripts read version 1")


def load_settings(path: Path | None) -> Settings:
    settings = Settings()
    try:
        settings.read((path or SETTINGS).read_text("utf-8-sig"))
    except UnicodeError:
        raise Failure(f"{path or SETTINGS} is not UTF-8; save it as that") from None
    except (OSError, configparser.Error, Failure) as error:
        if path or not isinstance(error, FileNotFoundError):
            raise Failure(f"cannot use {path or SETTINGS}: {error}") from None
    return settings


def run(settings: Settings, *argv: str, timeout_s: float = 15) -> subprocess.CompletedProcess[str]:
    """No shell is involved. Slurm gives its scripts no PATH."""
    path = [settings.path, os.environ.get("PATH"), "/usr/local/bin:/usr/bin:/bin"]
    # A filter from an administrator's shell would make running jobs look finished.
    environment = {name: value for name, value in os.environ.items()
                   if not name.startswith(("SQUEUE_", "SCONTROL_"))}
    try:
        return subprocess.run(argv, env={**environment, "PATH": ":".join(filter(None, path))},
                              stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8",
                              errors="replace", timeout=timeout_s)
    except subprocess.TimeoutExpired:
        raise Transient(f"{argv[0]} has not answered for {timeout_s} s") from None
    except OSError as error:
        raise Failure(f"cannot run {argv[0]}: {error.strerror}; install it, or set path") from None


def output(settings: Settings, *argv: str) -> str:
    result = run(settings, *argv)
    if result.returncode:
        raise Transient(result.stderr or result.stdout or f"{argv[0]} has failed")
    return result.stdout


def persist(attempt: Callable[[], T], seconds: float) -> T:
    """Repeats it while it fails in a way that may pass, for so long."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return attempt()
        except Transient:
            if time.monotonic() >= deadline:
                raise
        time.sleep(PAUSE_S)


def main(parser: argparse.ArgumentParser,
         action: Callable[[Settings, argparse.Namespace], None]) -> NoReturn:
    global _use_syslog
    parser.add_argument("--config", type=Path, metavar="FILE", help=f"the settings ({SETTINGS})")
    parser.add_argument("--no-syslog", action="store_true", help="log only to standard error")
    options = parser.parse_args()
    _use_syslog = not options.no_syslog
    syslog.openlog("ttp-slurm", syslog.LOG_PID, syslog.LOG_DAEMON)
    try:
        action(load_settings(options.config), options)
    except Failure as failure:
        job = os.environ.get("SLURM_JOB_ID")
        log(f"{parser.prog}{f' of job {job}' if job else ''}: {failure}", syslog.LOG_ERR)
        sys.exit(1)
    sys.exit(0)
