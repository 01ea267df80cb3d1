"""Runs storms on the stage until the time is up."""

import concurrent.futures
import os
import sys
import time

from . import fabric, faults, schedule
from .checker import FORMAT, recovery
from .stage import Stage, Stuck

POLL_S = 0.25


def _describe(stage: Stage, seed: int, minutes: float) -> None:
    stage.note("plan", FORMAT, seed, round(minutes * 60))
    for node, pod in stage.pods.items():
        stage.note("member", fabric.IDS[node], pod)
    for link in fabric.LINKS:
        stage.note("link", link.name)
    for application in fabric.APPLICATIONS:
        stage.note("application", application.name, application.role,
                   fabric.IDS[application.node])


def _await_workloads(stage: Stage, offsets: dict[fabric.Application, int], calm: int,
                     deadline: int) -> bool:
    pods = {fabric.IDS[node]: pod for node, pod in stage.pods.items()}
    awaited = {app: recovery.lanes(app.role, fabric.IDS[app.node], pods) for app in offsets}
    while any(awaited.values()) and time.monotonic_ns() < deadline:
        stage.pause(POLL_S)
        for application, lanes in awaited.items():
            with open(stage.journal_of(application), "rb") as journal:
                journal.seek(offsets[application])
                lines = journal.read().split(b"\n")[:-1]
            offsets[application] += sum(len(line) + 1 for line in lines)
            for words in (line.decode().split() for line in lines):
                if len(words) > 4 and words[1] in recovery.SUCCESSES and int(words[4]) >= calm:
                    lanes.discard((int(words[2]), int(words[3])))
    return not any(awaited.values())


def _await_links(stage: Stage, deadline: int) -> bool:
    awaited = {link.name for link in fabric.LINKS}
    while True:
        for link in stage.ask("link", "list") or []:
            if link["name"] in awaited and link["state"] == "up":
                awaited.remove(link["name"])
                stage.note("up", link["name"])
        if not awaited or time.monotonic_ns() > deadline:
            return not awaited
        stage.pause(2 * POLL_S)


def _settle(stage: Stage) -> None:
    """Waits until everything works. The checker decides by itself whether that was so."""
    offsets = {app: os.path.getsize(stage.journal_of(app)) for app in fabric.APPLICATIONS}
    calm = stage.note("calm")
    deadline = calm + recovery.LIMIT_NS
    settled = _await_links(stage, deadline) & _await_workloads(stage, offsets, calm, deadline)
    stage.census()
    if not settled:
        stage.save_state()
        raise Stuck("the fabric has not recovered")
    for node in fabric.ENDPOINTS:
        stage.count_frames(node)


def _rage(stage: Stage, storm: schedule.Storm) -> None:
    stage.note("storm")
    with concurrent.futures.ThreadPoolExecutor(len(storm.faults)) as pool:
        running = [pool.submit(faults.inflict, stage, fault) for fault in storm.faults]
        try:
            for ended in concurrent.futures.as_completed(running):
                ended.result()
        except BaseException:
            stage.interrupted.set()
            raise


def conduct(stage: Stage, seed: int, minutes: float, workers: int) -> None:
    """Always does one whole round, however long a busy machine takes over it."""
    _describe(stage, seed, minutes)
    try:
        stage.up(workers)
        start = time.monotonic()
        _settle(stage)
        for number, storm in enumerate(schedule.draw(seed, minutes)):
            elapsed = int(time.monotonic() - start)
            if number >= schedule.STORMS_IN_A_ROUND and elapsed >= minutes * 60:
                break
            print(f"{elapsed // 60:3}:{elapsed % 60:02} ",
                  ", ".join(f"{fault.kind} {fault.target}" for fault in storm.faults),
                  file=sys.stderr)
            _rage(stage, storm)
            _settle(stage)
            for fault in storm.faults:
                faults.forgive(stage, fault)
    except Stuck as error:
        stage.note("stuck", error)
    except KeyboardInterrupt:
        stage.note("stuck", "interrupted")
    stage.note("finish")
