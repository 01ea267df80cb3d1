"""Open MPI and UCX over kernel TCP, in a lab with no daemons, no XDP program and no offloads.

Every measurement checks in the port's counters that its data left as real frames.
"""

import contextlib
import itertools
import json
import shutil
from pathlib import Path
from typing import Iterator, Sequence

from .contenders import SUBNET, Tcp, tcp
from .results import Json
from .testbed import Bench, BenchError, run_program, wait_until

ETHERNET_HEADER = 14
_ports = itertools.count(13337)

# What mpirun calls in place of ssh. A host name of its own keeps the hosts' files apart.
_LAUNCHER = """#!/bin/sh
node=gpu${{1##*.}}
shift
exec ip netns exec {lab}-$node unshare --uts sh -c "echo $node >/proc/sys/kernel/hostname; $*"
"""


def need(program: str) -> None:
    if not shutil.which(program):
        raise BenchError(f"{program} is not installed; './dev bench' installs it")


def sent_by(hosts: Tcp, node: str) -> tuple[int, int]:
    """Frames and bytes."""
    sent = hosts.lab.link(node)["stats64"]
    return sent["tx"]["packets"], sent["tx"]["bytes"]


@contextlib.contextmanager
def counted(hosts: Tcp, node: str) -> Iterator[Json]:
    """The caller sets "bytes" to what the node must have sent at the least."""
    before, least = sent_by(hosts, node), {"bytes": 1}
    yield least
    if not hosts.lab.one_machine:  # there is no other way, and a NIC's counters lag
        return
    frames, size = (now - then for now, then in zip(sent_by(hosts, node), before))
    if size < least["bytes"] or size > frames * (hosts.lab.mtu + ETHERNET_HEADER):
        raise BenchError(f"{node} sent {size} bytes in {frames} frames, so {least['bytes']} bytes "
                         "did not cross its cable as real frames")


class OpenMpi:
    def __init__(self, hosts: Tcp) -> None:
        self.hosts = hosts
        self.lab = hosts.lab
        self.program = self.lab.directory / "mpi_allreduce"
        self.launcher = self.lab.directory / "launcher"
        self.launcher.write_text(_LAUNCHER.format(lab=self.lab.fabric["name"]))

    def use_congestion_control(self, name: str) -> None:
        for node, address in self.hosts.addresses.items():
            self.lab.run(node, "ip", "route", "replace", f"{SUBNET}.0/24", "dev", "p0",
                         "src", address, "congctl", name)

    def run(self, tuning: dict[str, object], *command: object) -> str:
        """One rank on each host."""
        settings = {"plm_rsh_agent": f"sh {self.launcher}", "plm_rsh_no_tree_spawn": 1,
                    "orte_tmpdir_base": self.lab.directory, "oob_tcp_if_include": "p0",
                    "pml": "ob1", "btl": "tcp,self", "btl_tcp_if_include": "p0", **tuning}
        words = [word for name, value in settings.items() for word in ("--mca", name, value)]
        return self.lab.run("gpu1", "mpirun", "--allow-run-as-root", "--bind-to", "none",
                            "--host", ",".join(self.hosts.addresses.values()), *words, *command)

    def allreduce(self, size: int, seconds: float, tuning: dict[str, object],
                  prefix: Sequence[str] = ()) -> Json:
        with counted(self.hosts, "gpu2") as least:
            result: Json = json.loads(self.run(tuning, *prefix, self.program, size, seconds))
            least["bytes"] = size * result["iterations"]
        return result


@contextlib.contextmanager
def open_mpi(bench: Bench, fabric: Json, direct: bool) -> Iterator[OpenMpi]:
    need("mpicc")
    with tcp(bench, fabric, direct) as hosts:
        mpi = OpenMpi(hosts)
        run_program("mpicc", "-O2", "-o", mpi.program, Path(__file__).with_name("mpi_allreduce.c"))
        yield mpi


class Ucx:
    """ucx_perftest from gpu1 to gpu2. Both ends spin, each pinned to a core, its fastest way."""

    def __init__(self, hosts: Tcp) -> None:
        for node in hosts.addresses:
            try:
                hosts.lab.run(node, "ucx_info", "-v")
            except BenchError as error:
                raise BenchError(f"{error}; install ucx-utils") from error
        self.hosts = hosts
        self.lab = hosts.lab

    def perftest(self, test: str, size: int, operations: int, *options: object,
                 **settings: str) -> Json:
        port = next(_ports)

        def command(node: str) -> list[str]:
            variables = {"UCX_TLS": "tcp", "UCX_NET_DEVICES": self.lab.port(node), **settings}
            return ["env", *(f"{name}={value}" for name, value in variables.items()),
                    "ucx_perftest", "-p", str(port), "-c", str(self.lab.cpu(node, node == "gpu2"))]

        with counted(self.hosts, "gpu2" if test == "ucp_get" else "gpu1") as least, \
                self.lab.server("gpu2", *command("gpu2"), greets=False):
            wait_until(lambda: self.lab.run("gpu2", "ss", "-Hltn", f"sport = {port}"),
                       "ucx_perftest to start", 20)
            output = self.lab.run("gpu1", *command("gpu1"), self.hosts.addresses["gpu2"],
                                  "-t", test, "-s", size, "-n", operations,
                                  "-w", operations // 10 + 1, "-f", "-v", *options)
            least["bytes"] = size * operations
        # Iterations; latency: median, average, overall; bandwidth and rate: average, overall.
        columns = [float(column) for column in output.splitlines()[-1].split(",")]
        return {"rtt-us": {"p50": columns[1]}, "ops-per-second": columns[7],
                "gbps": columns[7] * size * 8e-9}
