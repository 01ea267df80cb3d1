"""Collectives, remote memory's counter, and their tools, on real daemons."""

import errno
import json
import os
import re
import signal
import struct
import time

import pytest

from harness import BUILD, Lab, star_fabric, unique_name, wait_for
from harness.library import Address, Endpoint
from harness.ranks import RANK, expect_error, start_rank, wait_until_all_say

TRAIN = BUILD / "examples" / "train"


@pytest.fixture(scope="module")
def shared_lab(module_net):
    return Lab(module_net, star_fabric(["train"] * 4 + ["other"], managed=False)).up()


@pytest.fixture
def lab(shared_lab, net):
    return shared_lab.lent_to(net)


def start_ranks(lab, size, *command):
    """Spreads them over the four nodes, and starts the last first."""
    group = unique_name()
    return [start_rank(lab[f"gpu{rank % 4 + 1}"], group, rank, size, *command)
            for rank in reversed(range(size))][::-1]


@pytest.mark.parametrize("size", [pytest.param(size, marks=[] if size in (1, 5) else
                                               pytest.mark.long) for size in range(1, 10)])
def test_every_case_agrees_with_a_plain_computation(lab, size):
    for rank in start_ranks(lab, size, RANK, "all", "random", 30):
        assert rank.finish(timeout=180) == b"done\n"


def test_groups_run_side_by_side_on_a_lossy_link(lab, net):
    lab.fault("l2", "loss", "2%")
    net.on_close(lab.fault, "l2", "clear")
    for rank in start_ranks(lab, 3, RANK, "random", 20) + start_ranks(lab, 2, RANK, "random", 20):
        assert rank.finish(timeout=120) == b"done\n"


def test_registered_buffers_are_sent_in_place(lab):
    before = lab["gpu2"].counter("bytes-sent-in-place")
    for rank in start_ranks(lab, 3, RANK, "register", "random", 15, "register", "sum", 1 << 20):
        assert rank.finish(timeout=120) == b"done\n"
    assert lab["gpu2"].counter("bytes-sent-in-place") - before > 5 << 20


def test_a_killed_rank_is_named_to_all_though_its_neighbour_is_stopped(lab):
    ranks = start_ranks(lab, 5, RANK, "forever")
    wait_until_all_say(ranks, b"running")
    ranks[0].send_signal(signal.SIGSTOP)
    killed_at = time.monotonic()
    ranks[1].kill()
    expect_error(ranks[2:], errno.EPIPE, 1, "rank 1 on node 2 has died")
    assert time.monotonic() - killed_at < 10
    ranks[0].send_signal(signal.SIGCONT)
    expect_error(ranks[:1], errno.EPIPE, 1, "rank 1 on node 2 has died")


@pytest.mark.long
def test_a_rank_that_dies_while_the_group_forms_is_named(lab):
    ranks = [start_rank(lab[f"gpu{rank + 1}"], "forming", rank, 4, "ttpcli", "perf", "allreduce")
             for rank in range(3)]
    wait_for(lambda: "lacks 1 of its 4 ranks: 3" in ranks[0].errors, timeout=30)
    ranks.pop(1).kill()
    killed_at = time.monotonic()
    for rank in ranks:
        rank.finish(status=1)
        assert "rank 1 on node 2 has died or left while group 'forming' was forming" in rank.errors
    assert time.monotonic() - killed_at < 10


def test_a_dead_node_is_named_while_a_slow_rank_is_waited_for(make_lab):
    lab = make_lab(star_fabric(["train"] * 3, managed=False))
    patient = start_rank(lab["gpu1"], "slow", 0, 2, RANK, "sum", 5)
    slow = start_rank(lab["gpu2"], "slow", 1, 2, RANK, "pause", "sum", 5)
    wait_until_all_say([slow], b"paused")
    ranks = start_ranks(lab, 3, RANK, "forever")
    wait_until_all_say(ranks, b"running")
    lab.kill("gpu3")
    killed_at = time.monotonic()
    expect_error(ranks[:2], errno.EHOSTDOWN, 2, "rank 2 on node 3 is lost")
    assert time.monotonic() - killed_at < 10
    expect_error(ranks[2:], errno.ENOTCONN, 2, "ttpd is not running")
    slow.send_signal(signal.SIGUSR1)
    assert patient.finish() == b"done\n" and slow.finish().endswith(b"done\n")


def test_misuse_is_explained_to_every_rank(lab):
    def start(group, node, rank, size, *script):
        return start_rank(lab[f"gpu{node}"], group, rank, size, RANK, *script)

    twice = [start("twice", node, rank, 3) for node, rank in [(1, 0), (2, 1), (3, 1)]]
    sizes = [start("sizes", 1, 0, 2), start("sizes", 2, 1, 3)]
    counts = [start("counts", 1, 0, 2, "sum", 5), start("counts", 2, 1, 2, "sum", 6)]
    early = [start("early", 1, 0, 2, "sum", 5, "sum", 5), start("early", 2, 1, 2, "sum", 5)]
    expect_error(twice, errno.EEXIST, 1, "two processes have joined group 'twice' as rank 1")
    expect_error(sizes, errno.EBADE, 1, "rank 1 on node 2 says 3, but rank 0 says 2")
    for rank in counts:
        said = rank.finish(status=1)
        assert b"sum of 5 int32" in said and b"sum of 6 int32" in said
    expect_error(early[:1], errno.EPIPE, 1, "has left the group without finishing call 2")
    assert early[1].finish() == b"done\n"


def test_a_group_does_not_cross_a_pod(lab):
    ranks = [start_rank(lab[node], "apart", rank, 2, "ttpcli", "perf", "allreduce", "--timeout", 1,
                        TTP_GROUP_ROOT="1") for rank, node in enumerate(["gpu1", "gpu5"])]
    for rank, words in zip(ranks, ["lacks 1 of its 2 ranks: 1", "rank 0 of group 'apart' is not"]):
        rank.finish(status=1)
        assert words in rank.errors


def test_standalone_daemons_find_each_other(pair):
    for rank in [start_rank(pair[rank], "pair", rank, 2, RANK, "sum", 5) for rank in (0, 1)]:
        assert rank.finish() == b"done\n"


def test_a_counter_ends_exact_under_loss_and_through_a_link_removal(make_lab):
    """gpu1 owns it. l1 and l6 are its links to the two planes."""
    fabric = star_fabric(["train"] * 5, planes=2, managed=False)
    fabric.tree["health"] = {"report-only": True}
    lab = make_lab(fabric)
    for link in "l1", "l6":
        lab.fault(link, "loss", "5%")
    owner, *adders = [start_rank(lab[f"gpu{rank + 1}"], "count", rank, 5, RANK, "count", 100_000)
                      for rank in range(5)]
    wait_until_all_say(adders, b"counting")
    assert "removed" not in lab.link_states().values()
    lab.document["ttp-fabric:fabric"]["health"]["report-only"] = False
    lab.cli("config", "apply", "-", input=json.dumps(lab.document))
    # The other link is then the last path, and stays in use with its loss.
    wait_for(lambda: "removed" in map(lab.link_states().get, ["l1", "l6"]), "a removal", timeout=30)
    for adder in adders:
        assert b"counted" not in adder.output, "the link went too late to matter"
        adder.send_signal(signal.SIGUSR1)
    assert owner.finish(timeout=300) == b"counter 400000, distinct 400000\ndone\n"
    assert all(lab[f"gpu{node}"].counter("frames-replayed") > 20 for node in range(1, 6))


def test_training_matches_a_single_process(lab):
    def numbers(output, word):
        return [float(number) for line in output.splitlines() if word in line
                for number in re.findall(r"-?\d+\.\d+", line)]

    alone = lab.run(TRAIN, "--alone").stdout
    together = lab.cli("lab", "run", "train", "--", TRAIN, timeout=120).stdout
    losses, weights = numbers(alone, "loss"), numbers(alone, "weights")
    assert "pushed 400 batches to 3 workers" in together
    assert losses[-1] < losses[0] / 10 and len(weights) == 96
    assert numbers(together, "loss") == pytest.approx(losses, abs=1e-5)
    assert numbers(together, "weights") == pytest.approx(weights, abs=1e-5)


def perf_allreduce(lab, *options):
    return lab.cli("lab", "run", "train", "--", "ttpcli", "perf", "allreduce", *options,
                   timeout=120).stdout


def test_perf_allreduce_sweeps_the_sizes(lab):
    report = json.loads(perf_allreduce(lab, "--json", "--max", "256K", "--factor", 32, "--time",
                                       "10ms"))
    rows = report["sizes"]
    assert [(row["size"], row["algorithm"], row["wrong"]) for row in rows] == \
        [(8, "direct", 0), (256, "direct", 0), (8192, "tree", 0), (262144, "ring", 0)]
    assert rows[-1]["algbw"] == pytest.approx(262144 / rows[-1]["time-us"] / 1000, rel=0.01)
    assert rows[-1]["busbw"] == pytest.approx(1.5 * rows[-1]["algbw"], rel=0.01)
    text = perf_allreduce(lab, "--size", "80K", "--type", "bf16", "--op", "max-index", "--in-place",
                          "--algorithm", "doubling", "--iterations", 2, "--registered")
    assert "in place, in registered buffers" in text
    assert re.search(r"81920 +5120 +bf16 +max-index +doubling .* 0\n", text)
    assert re.search(r"Slowest rank: (none stands out|\d on gpu\d, last in [89] of 9)", text)
    assert "TTP_GROUP is not set" in lab["gpu1"].cli("perf", "allreduce", status=2).stderr


def test_perf_allreduce_names_the_rank_on_a_slow_link(make_lab):
    fabric = star_fabric(["train"] * 4, managed=False)
    # Declared too, or the probes of link health could fill it by themselves.
    fabric.tree["link"][2]["rate-mbps"] = 10
    lab = make_lab(fabric)
    lab.fault("l3", "rate", "10mbit")
    slowest = json.loads(perf_allreduce(lab, "--json", "--size", 8, "--iterations", 2))["slowest"]
    assert (slowest["rank"], slowest["node"], slowest["stands-out"], slowest["cause"]) == \
        (2, "gpu3", True, "late-data")

    # One stall, though it outlasts all the rest of the search, is no evidence against a rank.
    ranks = start_ranks(lab, 4, "ttpcli", "perf", "allreduce", "--size", 8, "--iterations", 2)
    wait_for(lambda: b"Average" in ranks[0].output, timeout=60)
    ranks[3].send_signal(signal.SIGSTOP)
    time.sleep(1.5)
    ranks[3].send_signal(signal.SIGCONT)
    assert re.search(b"Slowest rank: (2 on gpu3|none)", ranks[0].finish())


def test_perf_allreduce_names_the_rank_that_is_stopped(lab):
    ranks = start_ranks(lab, 4, "ttpcli", "perf", "allreduce", "--max", "1M", "--factor", 8,
                        "--iterations", 5)
    wait_for(lambda: b"(us)" in ranks[0].output, timeout=60)
    # These sleeps are the fault: the rank runs for a small share of the time.
    while ranks[3].poll() is None:
        os.kill(ranks[3].pid, signal.SIGSTOP)
        time.sleep(0.1)
        os.kill(ranks[3].pid, signal.SIGCONT)
        time.sleep(0.02)
    assert re.search(b"Slowest rank: 3 on gpu4, last in .* busy or stopped", ranks[0].finish())


def test_perf_put_get_and_atomic(lab):
    server = lab["gpu2"].start("ttpcli", "perf", "serve")
    for kind, size, depth in [("put", 1 << 20, []), ("put", 64, []), ("get", 1 << 20, []),
                              ("get", 100, ["--depth", 7]), ("atomic", 8, []),
                              ("atomic", 4, ["--depth", 5000])]:
        report = lab["gpu1"].json("perf", kind, "gpu2", "--size", size, "--time", "50ms", *depth)
        assert report["gbps"] == pytest.approx(report["ops-per-second"] * size * 8e-9, rel=0.05,
                                               abs=1e-6)
        assert 1 < report["rtt-us"]["p50"] <= report["rtt-us"]["p99"]
        wait_for(lambda: f"node 1: {report['operations']} operations" in server.errors)
    assert "4 or 8" in lab["gpu1"].cli("perf", "atomic", "gpu2", "--size", 2, status=2).stderr

    before = lab["gpu1"].counter("frames-sent")
    client = lab["gpu1"].start("ttpcli", "perf", "put", "gpu2", "--time", 60)
    wait_for(lambda: lab["gpu1"].counter("frames-sent") > before + 2000)
    server.kill()
    client.finish(status=1)
    assert "'ttpcli perf serve' was interrupted or killed" in client.errors


@pytest.mark.parametrize("offer", [9, 11], ids=["put", "atomic"])
def test_perf_serve_notices_an_operation_that_never_came(lab, offer):
    def note(kind, number):
        return struct.pack(">4sBBxxQ", b"ttpc", 1, kind, number)

    server = lab["gpu2"].start("ttpcli", "perf", "serve", "--service", 100 + offer)
    wait_for(lambda: "Serving" in server.errors)
    client = Endpoint(lab["gpu1"])
    for message in note(offer, 1 << 32 | 8), note(3, 1):
        assert client.send(Address(2, 100 + offer), message) == 0
    assert b"data check failed" in [client.recv() for _ in range(3)][-1]
