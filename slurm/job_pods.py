"""The pods of one Slurm cluster's jobs."""

import json
import os
import re
from typing import Any

from ttp_slurm import Failure, Settings, Transient, expand, output, run

Json = dict[str, Any]

# Every other state, also one of a later Slurm, counts as running.
OVER = {"BOOT_FAIL", "CANCELLED", "COMPLETED", "COMPLETING", "DEADLINE", "FAILED", "NODE_FAIL",
        "OUT_OF_MEMORY", "PENDING", "PREEMPTED", "REQUEUED", "REQUEUE_HOLD", "SPECIAL_EXIT",
        "TIMEOUT"}
CHANGE_TIMEOUT_S = 60


def from_slurm(variable: str, pattern: str = ".+") -> str:
    value = os.environ.get(variable)
    if not value:
        raise Failure(f"{variable} is not set; slurmctld runs this as PrologSlurmctld or "
                      "EpilogSlurmctld")
    if not re.fullmatch(pattern, value):
        raise Failure(f"{variable} must match {pattern}, and is {value!r}")
    return value


def job_wants_pod(settings: Settings) -> bool:
    partitions = settings.partitions.replace(",", " ").split()
    return not partitions or any(name in partitions
                                 for name in from_slurm("SLURM_JOB_PARTITION").split(","))


class JobPods:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.owner = "slurm-" + from_slurm("SLURM_CLUSTER_NAME", "[A-Za-z0-9._-]{1,40}")
        remote = {"server": settings.server, "tls": settings.tls}
        self._ttpcli = ["ttpcli", "--json",
                        *(f"--{name}={value}" for name, value in remote.items() if value)]

    def this_job(self) -> str:
        """The name of its pod."""
        return f"{self.owner}-{from_slurm('SLURM_JOB_ID', '[0-9]{1,10}')}"

    def is_ours(self, pod: Json) -> bool:
        return pod.get("owner") == self.owner and \
            bool(re.fullmatch(re.escape(self.owner) + "-[0-9]+", pod["name"]))

    def all(self) -> list[Json]:
        """Those of the whole fabric."""
        return list(json.loads(output(self.settings, *self._ttpcli, "pod", "list")))

    def running(self) -> dict[str, str]:
        """For each job that has nodes now: the name of its pod, and its host list.

        Ask after all(), or a job that starts in between would have a pod and look finished.
        """
        lines = output(self.settings, "squeue", "--all", "--local", "--noheader", "--states=all",
                       "--format=%A|%T|%N").splitlines()
        return {f"{self.owner}-{job}": hosts
                for job, state, hosts in (line.split("|") for line in lines) if state not in OVER}

    def nodes_in(self, hosts: str) -> list[str]:
        return self.settings.fabric_names(expand(hosts))

    def change(self, *words: str) -> Json:
        """Runs `ttpcli pod`. There is an outcome if the change is stored, enforced or not."""
        result = run(self.settings, *self._ttpcli, "pod", *words, timeout_s=CHANGE_TIMEOUT_S)
        if not result.stdout:
            raise Transient(result.stderr or "ttpcli has failed")
        return dict(json.loads(result.stdout))

    def delete(self, name: str) -> Json:
        return self.change("delete", "--if-exists", name)
