#!/usr/bin/python3 -B
"""Slurm's HealthCheckProgram: drains this node while it cannot use the fabric."""

import argparse
import json
import os
import re
import socket
import syslog

from ttp_slurm import Failure, Settings, Transient, expand, log, main, one_line, output, persist

# By this the check knows its own drains.
MARK = "ttp-fabric: "
REASON_MAX = 200


def examine(settings: Settings, name: str) -> None:
    """Asks only the node's own daemon, so it needs no credentials."""
    try:
        stats = json.loads(output(settings, "ttpcli", "--json", "stats"))
    except Transient as failure:
        raise Transient(str(failure).removeprefix("ttpcli: ")) from None
    if stats["manager"] != "connected":
        raise Transient("ttpd has no connection to a manager")
    if stats.get("node") != name:
        raise Transient(f"ttpd is the node {stats.get('node')}, not {name}")
    if stats["role"] != "endpoint":
        raise Transient("the node is not an endpoint")
    unusable = [f"{port['name']} is {port['state']}" for port in stats["ports"]
                if not port["usable"]]
    usable = len(stats["ports"]) - len(unusable)
    if usable < settings.min_ports:
        raise Transient("; ".join([f"usable ports: {usable} of the {settings.min_ports} needed",
                                   *unusable]))


def find_problem(settings: Settings, name: str) -> str | None:
    try:
        persist(lambda: examine(settings, name), settings.grace_s)
    except Failure as failure:
        # scontrol would strip quotes, and the reason would differ from ours on every run.
        return (MARK + one_line(str(failure)).replace('"', "'"))[:REASON_MAX].rstrip()
    return None


def tell_slurm(settings: Settings, node: str, problem: str | None) -> None:
    shown = output(settings, "scontrol", "--all", "show", "node", node)
    state = re.search(r"^\s*State=(\S+)", shown, re.M)
    noted = re.search(r"^\s*Reason=(.*?)(?: \[[^][]*\])?$", shown, re.M)
    if not state:
        raise Failure(f"scontrol shows no state for {node}")
    reason = noted[1] if noted else ""
    drained_by_us = "DRAIN" in state[1] and reason.startswith(MARK)
    if not drained_by_us and re.search("DRAIN|DOWN(?<!_DOWN)|FAIL|REBOOT", state[1]):
        return
    if problem and not (drained_by_us and reason == problem):
        output(settings, "scontrol", "update", f"NodeName={node}", "State=DRAIN",
               f"Reason={problem}")
        log(f"drained {node}", syslog.LOG_WARNING)
    elif not problem and drained_by_us:
        # RESUME would also bring back a node that has gone down since.
        output(settings, "scontrol", "update", f"NodeName={node}", "State=UNDRAIN")
        log(f"{node} can use the fabric again, and is no longer drained")


def health(settings: Settings, options: argparse.Namespace) -> None:
    nodes = expand(os.environ.get("SLURMD_NODENAME") or socket.gethostname().partition(".")[0])
    if len(nodes) != 1:
        raise Failure("SLURMD_NODENAME must name one node")
    names = settings.fabric_names(nodes)
    problem = find_problem(settings, names[0]) if names else None
    if not options.dry_run:
        tell_slurm(settings, nodes[0], problem)
    if problem:
        raise Failure(problem.removeprefix(MARK))


if __name__ == "__main__":
    parser = argparse.ArgumentParser("health", description=__doc__)
    parser.add_argument("--dry-run", action="store_true", help="only check, and tell Slurm nothing")
    main(parser, health)
