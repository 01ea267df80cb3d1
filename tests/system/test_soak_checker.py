"""The soak's checker, on made-up journals: a clean run, and each kind of violation."""

import ast
import collections
import errno
import itertools
import sys

import pytest

from harness import TOP

sys.path.insert(0, str(TOP))
from soak import checker, schedule  # noqa: E402
from soak.checker.effort import FAULTS  # noqa: E402

SECOND = 10**9
PODS = {1: "red", 2: "red", 3: "green", 4: "green", 5: "blue", 6: "blue"}
PROCESSES = {"red1": "endpoint", "switch": "switch", "manager": "manager",
             "memory-1": "application"}


class Run:
    """A second of a soak in which all goes well. Each line is a microsecond after the last."""

    def __init__(self, faults=FAULTS, rounds=4):
        self.time, self.names = SECOND, itertools.count(100)
        self.journals = collections.defaultdict(list)
        self.counters = collections.Counter()
        self.note("plan", checker.FORMAT, 7, 1)
        self.note("link", "l1")
        for node, pod in PODS.items():
            self.note("member", node, pod)
            for role in ("messages", "memory", "allreduce"):
                self.note("application", f"{role}-{node}", role, node)
                self.write(f"{role}-{node}", "start", node, 0)
        self.settle(rounds)
        self.note("storm")
        for kind in faults:
            self.note("fault", kind, "x", 6)
            self.note("over", kind, "x")
        for role in ["messages", "memory"] * 25:
            self.write(f"{role}-1", "failed", 3, 0, errno.EACCES)
        self.time += SECOND
        self.settle(rounds)
        self.note("frames", "red1", 1, 1, 1, 1)

    def write(self, journal, *words):
        self.time += 1000
        self.journals[journal].append(" ".join(map(str, (self.time, *words))) + "\n")

    def note(self, *words):
        self.write("conductor", *words)

    def census(self, private=9000, shared=9000, descriptors=20, mappings=50):
        for pid, (name, kind) in enumerate(PROCESSES.items(), 1):
            self.note("process", name, kind, pid, private, shared, descriptors, mappings)

    def settle(self, rounds=1, without=None):
        self.note("calm")
        if without != "link":
            self.note("up", "l1")
        for _, node, channel in itertools.product(range(rounds), PODS, range(3)):
            peer = node + 1 if node % 2 else node - 1
            if without != (node, channel):
                self.messages([0], 1, node, peer, channel)
            self.add(None, node, peer, channel)
            self.write(f"memory-{node}", "echoed", peer, channel, self.time, 5, 5)
            self.reduce(3, (node, peer))
            self.stars([0], node, peer)
        self.census()

    def messages(self, taken, flushed=3, sender=1, receiver=2, channel=0, digest=77):
        """Sends three messages, of which those in `taken` arrive."""
        stream, began = next(self.names), self.time
        for number in range(3):
            self.write(f"messages-{sender}", "send", receiver, channel, stream, number, 16, 77)
        for number in taken:
            if number == "restart":
                self.write(f"messages-{receiver}", "start", receiver, 0)
            else:
                self.write(f"messages-{receiver}", "took", sender, channel, stream, number, 16,
                           digest)
        self.write(f"messages-{sender}", "flushed", receiver, channel, began, stream, flushed)

    def add(self, found=None, node=1, peer=2, channel=0, ticket=None):
        """Two adds. `found` counts from the value that the first should find."""
        before, began = self.counters[node, channel], self.time
        self.write(f"memory-{node}", "add", peer, channel, peer, 2)
        self.write(f"memory-{node}", "added", peer, channel, began, peer,
                   ticket or next(self.names), *(before + value for value in found or (0, 1)))
        self.counters[node, channel] += 2

    def reduce(self, total, nodes=(1, 2), ranks=2):
        group, began = next(self.names), self.time
        for node, offer in zip(nodes, (2**64 - 1, 4)):
            self.write(f"allreduce-{node}", "offer", group, 0, ranks, offer)
        for node in nodes:
            self.write(f"allreduce-{node}", "reduced", 0, 0, began, group, 0, total)
            self.write(f"allreduce-{node}", "switched", group, 0)

    def stars(self, taken, root=1, receiver=2):
        """Sends three STAR messages, of which those in `taken` arrive."""
        stream = next(self.names)
        self.write(f"allreduce-{root}", "stars", stream, 3)
        for number in taken:
            self.write(f"allreduce-{receiver}", "star", stream, number)

    def storm(self, kind, node, errors=(), **settling):
        self.note("storm")
        self.note("fault", kind, "x", node)
        for application, peer in errors:
            self.write(application, "failed", peer, 0, errno.ECONNRESET)
        self.note("over", kind, "x")
        self.settle(**settling)

    def age(self, **growth):
        for minute in range(12):
            self.time += 60 * SECOND
            self.census(**{figure: first + minute * step
                           for figure, (first, step) in growth.items()})

    def check(self, directory, finish=True):
        # A receiver's very last message could have been lost to its own end.
        for node in PODS:
            self.write(f"messages-{node}", "send", 9, 0, next(self.names), 0, 16, 0)
        if finish:
            self.note("finish")
        for name, lines in self.journals.items():
            (directory / f"{name}.journal").write_text("".join(lines))
        return checker.check(directory)


def refused_and_taken(run):
    run.write("messages-1", "send", 2, 0, 1, 0, 16, 77)
    run.write("messages-1", "refused", 1, 0)
    run.write("messages-2", "took", 1, 0, 1, 0, 16, 77)


def after_unknown_adds(run, found):
    run.write("memory-1", "add", 2, 0, 2, 3)
    run.add(found)


def move(run, sent_before_its_end):
    run.note("joining", 1, "green")
    if sent_before_its_end:
        run.write("messages-1", "send", 2, 0, 1, 0, 16, 77)
    run.note("member", 1, "green")
    if not sent_before_its_end:
        run.write("messages-1", "send", 2, 0, 1, 0, 16, 77)
    run.write("messages-2", "took", 1, 0, 1, 0, 16, 77)


CASES = {
    "a flushed message is missing": ("lost", lambda run: run.messages([0, 1])),
    "a message is missing before another": ("lost", lambda run: run.messages([0, 2], 0)),
    "an unflushed end is missing": (None, lambda run: run.messages([0], 1)),
    "one goes with its killed receiver": (None, lambda run: run.messages([0, "restart", 2])),
    "two do": ("lost", lambda run: run.messages(["restart", 2])),
    "a message comes twice": ("duplicated", lambda run: run.messages([0, 1, 1, 2])),
    "messages change places": ("reordered", lambda run: run.messages([0, 2, 1])),
    "a message has other bytes": ("altered", lambda run: run.messages([0, 1, 2], digest=78)),
    "a message was never sent": ("altered", lambda run: run.messages([0, 1, 2, 3])),
    "a refused message arrives": ("altered", refused_and_taken),
    "a message crosses": ("crossed", lambda run: run.messages([0, 1, 2], receiver=3)),
    "it crosses after its sender's error": ("crossed", lambda run: (
        run.write("messages-1", "send", 3, 0, 1, 0, 16, 77),
        run.write("messages-1", "failed", 3, 0, errno.EACCES),
        run.write("messages-3", "took", 1, 0, 1, 0, 16, 77))),
    "a message is sent during a move": (None, lambda run: move(run, True)),
    "a message is sent after a move": ("crossed", lambda run: move(run, False)),

    "an acknowledged add is undone": ("lost", lambda run: run.add((-1, 0))),
    "an add is applied twice": ("duplicated", lambda run: run.add((1, 2))),
    "the same within a batch": ("duplicated", lambda run: after_unknown_adds(run, (0, 2))),
    "adds change places": ("reordered", lambda run: run.add((1, 0))),
    "failed adds have been applied": (None, lambda run: after_unknown_adds(run, (3, 4))),
    "more than had failed": ("duplicated", lambda run: after_unknown_adds(run, (4, 5))),
    "a ticket is drawn twice": ("lost", lambda run: (run.add(ticket=1), run.add(ticket=1))),
    "the owner holds too much": ("duplicated", lambda run: run.write(
        "memory-2", "holds", 1, 0, run.time, 2, run.counters[1, 0] + 1)),
    "a failed add crosses": ("crossed", lambda run: (
        run.write("memory-3", "add", 2, 0, 2, 1),
        run.write("memory-2", "holds", 3, 0, run.time, 2, 1))),
    "a read gives other bytes": ("altered", lambda run: run.write(
        "memory-1", "echoed", 2, 0, run.time, 5, 6)),
    "a read crosses": ("crossed", lambda run: run.write(
        "memory-1", "echoed", 5, 0, run.time, 5, 5)),

    "a sum is wrong": ("altered", lambda run: run.reduce(4)),
    "a sum lacks a rank": ("altered", lambda run: run.reduce(3, ranks=3)),
    "a group crosses": ("crossed", lambda run: run.reduce(3, (1, 3))),

    "STAR messages arrive": (None, lambda run: run.stars([0, 1, 2])),
    "a STAR message is missing": ("lost", lambda run: run.stars([0, 2])),
    "a STAR message comes twice": ("duplicated", lambda run: run.stars([0, 1, 1, 2])),
    "a STAR message was never sent": ("altered", lambda run: run.stars([0, 1, 2, 3])),
    "a STAR message crosses": ("crossed", lambda run: run.stars([0], receiver=3)),

    "a kill is felt": (None, lambda run: run.storm(
        "kill-endpoint", 2, [("messages-1", 2), ("memory-2", 0), ("allreduce-1", 0)])),
    "in another pod": ("disturbed", lambda run: run.storm("kill-endpoint", 2, [("messages-3", 4)])),
    "by another group": ("disturbed", lambda run: run.storm(
        "kill-allreduce", 2, [("allreduce-3", 0)])),
    "by another application": ("disturbed", lambda run: run.storm(
        "kill-memory", 2, [("messages-1", 2)])),
    "a new key is felt": ("disturbed", lambda run: run.storm("rekey", 2, [("messages-1", 2)])),
    "a short blackout is felt": ("disturbed", lambda run: run.storm(
        "blackout", 2, [("messages-1", 2)])),

    "a channel stays dead": ("unrecovered", lambda run: run.storm("cut", 0, without=(3, 1))),
    "a link stays down": ("unrecovered", lambda run: run.storm("cut", 0, without="link")),
    "a command keeps failing": ("unfinished", lambda run: run.note("stuck", "it", "fails")),
    "a daemon is gone": ("died", lambda run: run.note("process", "red1", "endpoint", *[0] * 5)),
    "it is another": ("died", lambda run: run.note("process", "red1", "endpoint", 9, 1, 1, 1, 1)),
    "it was killed": (None, lambda run: (
        run.note("killing", "red1"), run.note("process", "red1", "endpoint", 9, 1, 1, 1, 1))),
}


def test_a_clean_run_passes_and_is_counted(tmp_path):
    result = Run().check(tmp_path)
    assert result["passed"] and result["violations"] == {}
    assert result["pods"]["green"] == {"messages": 48, "atomics": 144, "writes-and-reads": 48,
                                       "all-reduces": 48, "star-messages": 48}


@pytest.mark.parametrize("name", CASES)
def test_the_verdict_on(tmp_path, name):
    violation, doctor = CASES[name]
    run = Run()
    doctor(run)
    result = run.check(tmp_path)
    assert list(result["violations"]) == ([violation] if violation else [])
    assert result["passed"] == (not violation)


def test_a_late_recovery_is_none(tmp_path):
    run = Run()
    run.storm("cut", 0, without="link")
    run.time += 31 * SECOND
    run.note("up", "l1")
    assert "l1 did not work within 30 s" in run.check(
        tmp_path)["violations"]["unrecovered"]["examples"][0]


@pytest.mark.parametrize("growth, grew", [
    ({}, False), ({"private": (9000, 50)}, False), ({"private": (9000, 300)}, True),
    ({"shared": (9000, 1000)}, True),
    ({"descriptors": (20, 1)}, True), ({"mappings": (50, 2)}, True)])
def test_growth(tmp_path, growth, grew):
    run = Run()
    run.age(**growth)
    result = run.check(tmp_path)
    assert ("grew" in result["violations"]) == grew
    assert [process["name"] for process in result["processes"]] == list(PROCESSES)


def test_a_run_that_proves_too_little_fails(tmp_path):
    def complaints(run, **options):
        return str(run.check(tmp_path, **options)["violations"])

    assert "faults of the kind kill-allreduce: 0" in complaints(Run(FAULTS[:-1]))
    assert "messages in the pod red: 12" in complaints(Run(rounds=1))
    assert "has no end" in complaints(Run(), finish=False)
    on_hosts = Run()
    for lines in on_hosts.journals.values():
        lines[:] = [line for line in lines if "switched" not in line]
    assert "sums in the switches: 0" in complaints(on_hosts)
    untouched = Run()
    untouched.journals["conductor"].pop()
    assert "damaged frames: 0" in complaints(untouched)


def test_a_torn_last_line_is_ignored_and_any_other_is_named(tmp_path):
    run = Run()
    run.journals["memory-1"].append(f"{run.time} added 2 0")
    assert run.check(tmp_path)["passed"]
    run.journals["memory-1"][3] = run.journals["memory-1"][3].partition(" 0 ")[0] + "\n"
    with pytest.raises(checker.Damaged, match=r"memory-1\.journal: line 4 "):
        run.check(tmp_path)


def test_the_checker_shares_no_code():
    for file in (TOP / "soak/checker").glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 1 or node.module.split(".")[0] in sys.stdlib_module_names
            elif isinstance(node, ast.Import):
                assert all(name.name in sys.stdlib_module_names for name in node.names)


def test_a_seed_gives_one_schedule_whose_first_round_has_every_fault():
    def first_round(seed):
        return list(itertools.islice(schedule.draw(seed, 1), schedule.STORMS_IN_A_ROUND))

    assert first_round(1) == first_round(1) != first_round(2)
    for seed in range(50):
        kinds = [fault.kind for storm in first_round(seed) for fault in storm.faults]
        assert sorted(kinds) == sorted(FAULTS)
