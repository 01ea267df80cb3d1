"""Each allocation and each write of a commit fails in turn, in the manager and in a node.

Whatever the client is told must be true of the daemon and of its disk. Each daemon ends under
LeakSanitizer. Without --long, only every so many allocations fail.
"""

import collections
import contextlib
import copy
import errno
import gzip
import http.client
import json
import os
import resource
import sqlite3
from pathlib import Path

import pytest

from harness import star_fabric, wait_for
from harness.faults import (DEAD_DISK, FULL_DISK, NO_MEMORY, ONE_ALLOCATION, ONE_WRITE,
                            SHORT_OF_MEMORY, Faults)
from harness.library import try_open
from harness.manager import Manager, file_text
from harness.process import memory_kib
from test_ttpd_manager import TABLES, StandInManager

STOPPED = "out of memory, so it stops"
VERDICTS = {"nothing was changed": "refused",
            "the change is in force, but a power cut may undo it": "unsynced"}
EVERY_VERDICT = {"refused", "unsynced", "done"}


def case(name, *values, long=False):
    return pytest.param(*values, id=name, marks=[pytest.mark.long] * long)


class Commits:
    """A manager whose node gpu2 moves between two pods with every commit."""

    def __init__(self, net):
        self.manager = Manager(net, self.fabric(1))
        self.api = self.manager.api
        self.faults = Faults(net, self.manager.store)
        self.manager.command[:0] = self.faults.prefix
        self.revision = 1
        self.start()

    def start(self):
        self.manager.up()
        self.node = self.manager.node("gpu2").served()

    @staticmethod
    def pod(revision):
        return "odd" if revision % 2 else "even"

    def fabric(self, revision):
        return star_fabric(("odd", self.pod(revision), "even"))

    def request(self, how):
        fabric = self.fabric(self.revision + 1)
        if how == "edit":
            return self.api.request("PUT", "data/ttp-fabric:fabric", fabric.document())
        return self.api.request("POST", "operations/ttp-fabric:config-apply",
                                {"ttp-fabric:input": {"file": file_text(fabric)}})

    def stored(self):
        with contextlib.closing(sqlite3.connect(self.manager.store / "store.db")) as store:
            revision, config, members = store.execute(
                "SELECT revision, config, value FROM store, revisions, records"
                " WHERE number = revision AND key = 'memberships'").fetchone()
        assert json.loads(gzip.decompress(members)).keys() == {"gpu1", "gpu2", "gpu3"}
        return revision, json.loads(gzip.decompress(config))

    def check(self):
        assert self.api.call("wait") == {"revision": self.revision, "away": ["gpu1", "gpu3", "sw1"]}
        assert self.node.tables["node"]["self"]["pod"] == self.pod(self.revision)
        assert self.stored() == (self.revision, self.api.config())
        nodes = {node["name"]: node for node in self.stored()[1]["ttp-fabric:fabric"]["node"]}
        assert nodes["gpu2"]["pod"] == self.pod(self.revision)

    def attempt(self, how, armed):
        with armed:
            try:
                status, reply = self.request(how)
            except (http.client.HTTPException, ConnectionError):
                status = reply = None
        outcome = status and "done"
        if status and status >= 300:
            message = reply["ietf-restconf:errors"]["error"][0]["error-message"]
            assert status == 500, message
            outcome = VERDICTS[message.split(": ")[0]]
        self.revision += outcome in ("done", "unsynced")
        with contextlib.suppress(http.client.HTTPException, ConnectionError):
            if status:
                self.check()
                return outcome
        self.manager.process.finish(1, 10)
        assert STOPPED in self.manager.process.errors
        self.start()
        if not status:
            self.revision += self.stored()[0] == self.revision + 1
        self.check()
        return "stopped"


@pytest.mark.parametrize("how, fault, step, expected", [
    case("short of memory", "operation", SHORT_OF_MEMORY, 199, {"refused", "done"}),
    case("no memory", "operation", NO_MEMORY, 1297, {"stopped", "done"}),
    case("one write", "operation", ONE_WRITE, 1, EVERY_VERDICT),
    case("dead disk", "edit", DEAD_DISK, 1, EVERY_VERDICT, long=True),
    case("full disk", "operation", FULL_DISK, 1, EVERY_VERDICT, long=True),
    case("each allocation of an edit", "edit", SHORT_OF_MEMORY, 1, {"refused", "done"}, long=True),
    case("each of an operation", "operation", ONE_ALLOCATION, 1, {"done"}, long=True),
    case("no memory, finely", "edit", NO_MEMORY, 37, {"stopped", "done"}, long=True),
])
def test_a_managers_commit(net, how, fault, step, expected):
    commits = Commits(net)
    outcomes = collections.Counter(commits.attempt(how, armed)
                                   for armed in commits.faults.each(fault, step))
    print(outcomes)
    # One call gives "unsynced", and the writes of the event log may shift its number. The
    # allocation that fails may be the one that sets memory aside again, and that is a refusal.
    assert expected - {"unsynced"} <= outcomes.keys() <= expected | {"refused"}
    commits.manager.down()
    commits.start()
    commits.check()


def test_a_manager_at_its_limit_refuses_changes_and_serves_on(net):
    manager = Manager(net, star_fabric()).up()
    pid, fabric = manager.process.pid, star_fabric()
    fabric.tree["description"] = "large"
    former = resource.prlimit(pid, resource.RLIMIT_DATA)
    resource.prlimit(pid, resource.RLIMIT_DATA, (memory_kib(pid, "VmData") << 10, former[1]))
    padded = file_text(fabric) + " " * (2 << 20)
    assert "short of memory" in manager.api.refusal("config-apply", 500, file=padded)
    assert manager.api.state()["revision"] == 1
    resource.prlimit(pid, resource.RLIMIT_DATA, former)
    assert manager.api.call("config-apply", file=padded)["revision"] == 2


class Slices:
    """A node that gets a new id and pod with every slice, and so a new endpoint."""

    def __init__(self, net):
        self.manager = StandInManager(net, sandbox=False)
        self.node = self.manager.node
        self.faults = Faults(net, self.manager.stored.parent)
        self.number = self.generation = 0
        self.manager.accept()
        assert not self.send(0)
        self.start()

    def start(self):
        self.node.daemon.stop()
        self.node.daemon = self.node.start(*self.faults.prefix, "ttpd", "--config",
                                           self.manager.config)
        self.manager.accept()
        wait_for(self.node.daemon_pid)

    @staticmethod
    def tables(number):
        tables = copy.deepcopy(TABLES)
        tables["node"]["self"].update(id=10 + number, pod=f"pod{number}")
        return tables

    def send(self, number):
        self.generation += 1
        return self.manager.slice(self.tables(number), self.generation)

    def stored(self):
        with contextlib.suppress(FileNotFoundError):
            return json.loads(self.manager.stored.read_text())["tables"]

    def check_running(self):
        stats = self.node.stats()
        assert (stats["id"], stats["pod"]) == (10 + self.number, f"pod{self.number}")

    def attempt(self, armed):
        old, new = self.stored(), self.tables(self.number + 1)
        try:
            with armed:
                refusal = self.send(self.number + 1)
            self.node.stats()
        except (StopIteration, ConnectionError, json.JSONDecodeError):
            self.node.daemon.finish(1)
            assert STOPPED in self.node.daemon.errors and self.stored() in (old, new)
            self.number += self.stored() == new
            self.start()
            self.check_running()
            return "stopped"
        unsaved = bool(refusal) and "is in force" in refusal
        self.number += unsaved or not refusal
        self.check_running()
        if unsaved:
            assert self.stored() in (old, new)
            assert not self.send(self.number) and self.stored() == new
            return "unsaved"
        if refusal:
            assert "memory" in refusal and self.stored() == old
            return "refused"
        # With no slice it waits for the manager. With the old one it would return to a former pod.
        assert self.stored() in (new, None)
        return "done" if self.stored() else "forgotten"

    def finish(self):
        self.node.daemon.terminate()
        self.node.daemon.finish()


@pytest.mark.parametrize("fault, step, expected", [
    case("short of memory", SHORT_OF_MEMORY, 17, {"refused", "done"}),
    case("one write", ONE_WRITE, 1, {"forgotten", "done"}),
    case("dead disk", DEAD_DISK, 1, {"unsaved", "done"}, long=True),
    case("each allocation", ONE_ALLOCATION, 1, {"refused", "done"}, long=True),
    case("no memory", NO_MEMORY, 11, {"stopped", "done"}, long=True),
])
def test_a_nodes_slice(net, fault, step, expected):
    slices = Slices(net)
    outcomes = collections.Counter(slices.attempt(armed)
                                   for armed in slices.faults.each(fault, step))
    print(outcomes)
    assert outcomes.keys() == expected
    slices.finish()
    slices.start()
    slices.check_running()
    assert os.listdir(slices.manager.stored.parent) == ["slice.json"]


def test_attaching(net):
    slices = Slices(net)
    node, results = slices.node, set()

    def holdings():
        maps = Path(f"/proc/{node.daemon.pid}/maps").read_text()
        return len(os.listdir(f"/proc/{node.daemon.pid}/fd")), maps.count("memfd:ttp-")

    before = holdings()
    for armed in slices.faults.each(ONE_ALLOCATION):
        with armed:
            results.add(try_open(node, 7))
    assert results == {0, -errno.ENOMEM}
    wait_for(lambda: holdings() <= before and not node.json("quotas")["users"], "it to let go")
    slices.finish()
