"""The scripts for Slurm, and a Slurm cluster on the loopback of a namespace of its own."""

import contextlib
import os
import socket

from .util import TOP, wait_for

CLUSTER = "test"
SETTINGS = """ClusterName={cluster}
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={top}/munge.sock
StateSaveLocation={top}/state
SlurmdSpoolDir={top}/spool-%n
SlurmctldPidFile={top}/slurmctld.pid
SlurmdPidFile={top}/slurmd-%n.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
ReturnToService=2
KillWait=1
PrologSlurmctld={top}/prolog
EpilogSlurmctld={top}/epilog
HealthCheckProgram={top}/health
HealthCheckInterval=2
PartitionName=train Nodes=ALL Default=YES OverSubscribe=EXCLUSIVE
PartitionName=shared Nodes=ALL
"""


def script(name):
    prefix = os.environ.get("TTP_PREFIX")
    return f"{prefix}/libexec/ttp-slurm/{name}" if prefix else f"{TOP}/slurm/{name}.py"


def write_program(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


class Slurm:
    """Its nodes n1, n2, ... are the lab's gpu1, gpu2, ..."""

    def __init__(self, lab, count):
        self.host = lab.network.host("slurm")
        self.top = top = self.host.rundir
        self.environment = {"SLURM_CONF": str(top / "slurm.conf")}
        # What a program on a node needs, since all nodes are this machine.
        self.on_node = f"export TTP_RUNDIR={lab.rundir}/lab/gpu${{SLURMD_NODENAME#n}}"
        self.nodes = [f"n{number}" for number in range(1, count + 1)]
        self._write_files(lab)
        # getaddrinfo() finds nothing on a host whose only address is 127.0.0.1.
        self.host.run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
        self.host.start("munged", "--foreground", "--force", *(
            f"--{option}={top}/munge.{name}" for option, name in
            [("socket", "sock"), ("key-file", "key"), ("pid-file", "pid"), ("seed-file", "seed")]))
        wait_for((top / "munge.sock").exists, "munged")
        self.host.start("slurmctld", "-D", env=self.environment)
        for node in self.nodes:
            self.host.start("slurmd", "-D", "-N", node, env=self.environment)
        wait_for(lambda: self.run("sinfo", "-ho", "%T %D", "-p", "train", status=None)
                 == f"idle {count}", "Slurm's nodes", 60)

    def _write_files(self, lab):
        top = self.top
        (top / "munge.key").touch(0o600)
        (top / "munge.key").write_bytes(os.urandom(128))
        (top / "slurm.conf").write_text(
            SETTINGS.format(cluster=CLUSTER, top=top, host=socket.gethostname().partition(".")[0]) +
            "".join(f"NodeName={node} NodeAddr=127.0.0.1 Port={7000 + number} CPUs=2\n"
                    for number, node in enumerate(self.nodes)))
        # This one touches no cgroup unless it is asked to, and needs no systemd.
        (top / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        self.set_patience()
        for name in "prolog", "epilog", "health":
            place = self.on_node if name == "health" else f"export TTP_RUNDIR={lab.rundir}"
            hold = f"while [ -e {top}/held ]; do sleep 0.05; done\n" if name == "prolog" else ""
            write_program(top / name,
                          f"{hold}{place} SLURM_CONF={top}/slurm.conf\nexec {script(name)} "
                          f"--no-syslog --config {top}/slurm.ini 2>>{top}/scripts.log")

    def set_patience(self, seconds=30):
        """A prolog that gives up by mistake costs two minutes, for which Slurm holds the job."""
        draft, count = self.top / "slurm.ini.new", len(self.nodes)
        draft.write_text(f"[settings]\npath = {os.environ['PATH']}\nencrypt = on-request\n"
                         f"patience-s = {seconds}\ngrace-s = 1\n"
                         f"[nodes]\nn[1-{count}] = gpu[1-{count}]\n")
        draft.replace(self.top / "slurm.ini")

    @contextlib.contextmanager
    def prologs_held(self):
        (self.top / "held").touch()
        try:
            yield
        finally:
            (self.top / "held").unlink()

    def run(self, *argv, env={}, **options):
        return self.host.run(*argv, env={**self.environment, **env}, **options).stdout.strip()

    def submit(self, text, *options, **more):
        return self.run("sbatch", "--parsable", *options, input=f"#!/bin/sh -e\n{text}\n", **more)

    def job_state(self, job):
        return self.run("squeue", "-ho", "%T", "--states=all", "-j", job)

    def node_state(self, node):
        """The state and its reason."""
        return tuple(self.run("sinfo", "-ho", "%T %E", "-p", "train", "-n", node).split(" ", 1))

    def log(self):
        return (self.top / "scripts.log").read_text()
