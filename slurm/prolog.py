#!/usr/bin/python3 -B
"""Slurm's PrologSlurmctld: gives the job a pod of its own, or fails so that it does not start."""

import argparse
import os
import re

from job_pods import JobPods, Json, from_slurm, job_wants_pod
from ttp_slurm import Failure, Settings, Transient, log, main, one_line, persist

REQUEST = "ttp-encrypt"


def few(names: set[str]) -> str:
    shown = sorted(names)[:5]
    return ", ".join(shown) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def take_nodes(pods: JobPods, holders: list[Json], nodes: set[str]) -> None:
    """Frees the nodes from jobs that no longer have them. Changes nothing if one is in use."""
    for pod in holders:
        if not pods.is_ours(pod):
            raise Failure(f"the pod {pod['name']} is not one of this cluster's jobs, and holds "
                          f"{few(nodes & set(pod['member']))}; use 'ttpcli pod remove'")
    running = pods.running()
    for pod in holders:
        shared = nodes & set(pod["member"]) & set(pods.nodes_in(running.get(pod["name"], "")))
        if shared:
            raise Failure(f"the job of the pod {pod['name']} also has {few(shared)}, and a node "
                          "is in one pod at a time; give the partition OverSubscribe=EXCLUSIVE")
    for pod in holders:
        if pod["name"] in running:
            pods.change("remove", pod["name"], *(nodes & set(pod["member"])))
        else:
            pods.delete(pod["name"])
            log(f"deleted the pod {pod['name']}, whose job has ended")


def make_pod(pods: JobPods, name: str, nodes: set[str], encrypt: bool) -> None:
    listed = pods.all()
    holders = [pod for pod in listed if pod["name"] != name and nodes & set(pod["member"])]
    if holders:
        take_nodes(pods, holders, nodes)
    # A job keeps its id when it is requeued, and its last epilog may have failed.
    for pod in listed:
        if pod["name"] == name and not pods.is_ours(pod):
            raise Failure(f"a pod {name} exists, and is not owned by {pods.owner}; delete it")
        if pod["name"] == name and (set(pod["member"]), "encryption" in pod) != (nodes, encrypt):
            pods.delete(name)
    note = one_line(f"Slurm job of {os.environ.get('SLURM_JOB_USER', 'an unknown user')}")[:255]
    outcome = pods.change("create", f"--owner={pods.owner}", f"--description={note}",
                          *(["--encrypt"] if encrypt else []), name, *nodes)
    behind = nodes & {*outcome["late"], *outcome["away"]}
    if behind:
        raise Transient(f"the pod {name} has not reached {few(behind)}; see 'ttpcli status'")


def prolog(settings: Settings, options: argparse.Namespace) -> None:
    if not job_wants_pod(settings):
        return
    pods = JobPods(settings)
    name, nodes = pods.this_job(), set(pods.nodes_in(from_slurm("SLURM_JOB_NODELIST")))
    requested = REQUEST in re.split(r"[\s,;]+", os.environ.get("SLURM_JOB_COMMENT", ""))
    if requested and settings.encrypt == "no":
        raise Failure(f"the job asks for {REQUEST}, and the settings have encrypt = no")
    encrypt = requested or settings.encrypt == "yes"
    if nodes:
        persist(lambda: make_pod(pods, name, nodes, encrypt), settings.patience_s)
        log(f"the {'encrypted ' * encrypt}pod {name} has {few(nodes)}")


if __name__ == "__main__":
    main(argparse.ArgumentParser("prolog", description=__doc__), prolog)
