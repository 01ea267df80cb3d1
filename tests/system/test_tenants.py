"""An application that scribbles on its rings, or is killed at any moment, harms only itself.

$TTP_TEST_SEED picks other moments and other scribbles.
"""

import os
import random
import time
from pathlib import Path

import pytest

from harness import BUILD, wait_for
from harness.process import memory_kib

ALICE, BOB = 61001, 61002
AT_ONCE = 3


def start_pair(hosts, uid, seed, scribbler=None, scribbling=()):
    return [host.start(BUILD / "tests/tenants/tenant", uid, f"g{seed}", rank, seed,
                       *scribbling * (rank == scribbler)) for rank, host in enumerate(hosts)]


def advance(pair, steps):
    """Waits until the pair has taken that many more."""
    goal = len(pair[0].output) + steps
    wait_for(lambda: len(pair[0].output) >= goal or any(rank.poll() is not None for rank in pair),
             "progress", 40)
    assert [rank.poll() for rank in pair] == [None, None], [rank.errors for rank in pair]


def kill_some(hosts, chance):
    pairs = [start_pair(hosts, chance.choice([ALICE, BOB]), chance.getrandbits(32))
             for _ in range(AT_ONCE)]
    # The first is caught while it attaches or joins, and the others at work.
    for number, pair in enumerate(pairs):
        if number:
            advance(pair, 1)
        for rank in chance.sample(pair, 2):
            time.sleep(chance.uniform(0, 0.01))
            rank.stop()
            assert rank.returncode != 3, rank.errors


def scribble_some(hosts, chance, anywhere):
    sides = [chance.randrange(2) for _ in range(AT_ONCE)]
    pairs = [start_pair(hosts, chance.choice([ALICE, BOB]), chance.getrandbits(32), side,
                        [chance.randint(1, 6)] + ["anywhere"] * anywhere) for side in sides]
    for side, pair in zip(sides, pairs):
        pair[side].finish(timeout=40)
        pair[not side].stop()


def holdings(host):
    process = Path(f"/proc/{host.daemon.pid}")
    return (len(os.listdir(process / "fd")), (process / "maps").read_text().count("memfd:"),
            memory_kib(host.daemon.pid, "RssShmem"))


@pytest.mark.parametrize("workers, rounds, anywhere", [
    (1, 3, False),
    pytest.param(1, 40, True, marks=pytest.mark.long),
    pytest.param(2, 40, True, marks=pytest.mark.long),
])
def test_a_bystander_goes_on_and_the_daemons_keep_nothing(net, workers, rounds, anywhere):
    seed = int(os.environ.get("TTP_TEST_SEED") or 1)
    print(f"TTP_TEST_SEED={seed}")
    chance = random.Random(seed)
    # Huge pages would make the pools grow in steps as large as a leak.
    hosts = net.pair("--workers", workers, "--no-huge-pages")
    # The first ordinary user makes a daemon open its one inotify descriptor.
    before = [(descriptors + 1, *rest) for descriptors, *rest in map(holdings, hosts)]
    for host in hosts:
        (host.rundir / "ttpd.sock").chmod(0o666)
    bystanders = start_pair(hosts, ALICE, seed)
    advance(bystanders, 20)
    memory = [memory_kib(host.daemon.pid, "RssAnon") for host in hosts]
    for _ in range(rounds):
        kill_some(hosts, chance)
        advance(bystanders, 2)
        scribble_some(hosts, chance, anywhere)
        advance(bystanders, 2)
    bystanders[0].terminate()
    for rank in bystanders:
        rank.finish()
    assert sum(host.counter("applications-expelled") for host in hosts) >= rounds
    for host, held, resident in zip(hosts, before, memory):
        assert host.counter("sessions-broken-by-peer") == 0
        wait_for(lambda: all(now <= then for now, then in zip(holdings(host), held)),
                 f"descriptors and shared memory to return to {held}", 30)
        assert host.json("quotas")["users"] == []
        # The pools keep the pages that the busiest moment has touched.
        assert memory_kib(host.daemon.pid, "RssAnon") - resident < 12 * 1024
