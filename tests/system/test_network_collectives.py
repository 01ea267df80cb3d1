"""Collectives in the switches, on real daemons. The ranks check every result themselves."""

import errno
import json
import signal
import time

import pytest

from harness import Lab, star_fabric, unique_name, wait_for
from harness.ranks import RANK, expect_error, start_rank, wait_until_all_say
from node_tools import Transfer

IN_SWITCHES = "ran network"
# With 20 Mb/s links, one takes most of a second.
LONG_SUM = 500_000


@pytest.fixture(scope="module")
def shared_lab(module_net):
    fabric = star_fabric(["train"] * 4 + ["other"] * 3)
    fabric.tree["health"] = {"report-only": True, "auto-protect": False}
    return Lab(module_net, fabric).up()


@pytest.fixture
def lab(shared_lab, net):
    return shared_lab.lent_to(net)


def start(lab, nodes, *script, group=None):
    """A rank on each of those nodes, which asks for the switches and says what ran."""
    group = group or unique_name()
    return [start_rank(lab[f"gpu{node}"], group, rank, len(nodes), RANK, "network", *script)
            for rank, node in enumerate(nodes)]


def lines(rank):
    return rank.output.decode().splitlines()


def expect_all_to_say(ranks, *expected):
    for rank in ranks:
        assert rank.finish(timeout=120).decode().splitlines() == [*expected, "done"]


def wait_for_latest(ranks, words):
    def says(rank):
        assert rank.poll() is None, rank.output
        return any(words in line for line in lines(rank)[-1:])

    wait_for(lambda: all(map(says, ranks)), words, timeout=60)


def stop(ranks):
    ranks[0].send_signal(signal.SIGUSR1)
    for rank in ranks:
        assert rank.finish(timeout=60).endswith(b"done\n")


@pytest.mark.parametrize("nodes", [[1, 2, 3, 4], [2, 1, 2, 3, 1]], ids=["apart", "sharing"])
def test_every_case_agrees_with_a_plain_computation(lab, nodes):
    before = lab["sw1"].counter("context-bytes-received")
    expect_all_to_say(start(lab, nodes, "all", "random", 20, "sum", 100_000), IN_SWITCHES)
    assert lab["sw1"].counter("context-bytes-received") - before > len(nodes) * 400_000


def test_two_pods_sum_at_once_under_one_name(lab):
    """Their sizes differ, so either pod's data would spoil the other's sums."""
    group = unique_name()
    both = [start(lab, nodes, "random", 30, group=group) for nodes in ([1, 2, 3, 4], [5, 6, 7])]
    expect_all_to_say(both[0] + both[1], IN_SWITCHES)


def test_a_replayed_contribution_counts_once_and_keeps_its_place(lab, net):
    lab.fault("l2", "loss", "10%")
    net.on_close(lab.fault, "l2", "clear")
    before = {node: lab[node].counter("frames-replayed") for node in ("gpu2", "sw1")}
    expect_all_to_say(start(lab, [1, 2, 3, 4], "floats", 100_000, "floats", 4, "random", 10),
                      IN_SWITCHES, *["summed in the order of the ranks"] * 2)
    assert all(lab[node].counter("frames-replayed") > count for node, count in before.items())


def test_perf_allreduce_says_what_ran_and_why(lab):
    def perf(*options):
        return lab.cli("lab", "run", "train", "--", "ttpcli", "perf", "allreduce", "--iterations",
                       2, "--no-slowest", *options).stdout

    report = json.loads(perf("--json", "--max", "256K", "--factor", 32))
    assert [(row["algorithm"], row["wrong"], row.get("fallback")) for row in report["sizes"]] == \
        [("network", 0, None)] * 4
    assert "slowest" not in report
    text = perf("--size", 8, "--algorithm", "ring")
    assert " ring " in text and "Not in the switches: another algorithm was asked for" in text


@pytest.mark.parametrize("odd, words", [
    (["sum", 6], b"sum of 6 int32, network"), (["sum", 500_000], b"sum of 500000 int32, network"),
    (["floats", 5], b"sum of 5 fp32, network"), (["hosts", "sum", 5], b"sum of 5 int32, tree")],
    ids=["count", "large-count", "type", "algorithm"])
def test_ranks_that_disagree_get_both_calls_and_no_result(lab, odd, words):
    group = unique_name()
    ranks = [start_rank(lab[f"gpu{rank + 1}"], group, rank, 3, RANK, "network",
                        *(odd if rank == 2 else ["sum", 5])) for rank in range(3)]
    for rank in ranks:
        said = rank.finish(status=1)
        assert said.startswith(b"error %d " % errno.EBADE)
        assert b"sum of 5 int32, network" in said and words in said


@pytest.mark.parametrize("late", [0, 2])
def test_a_late_rank_is_named_and_charged_with_the_wait(lab, late):
    group = unique_name()
    ranks = [start_rank(lab[f"gpu{rank + 1}"], group, rank, 4, RANK, "network",
                        *(["pause", "sum", 5] if rank == late else ["impatient", late]))
             for rank in range(4)]
    others = ranks[:late] + ranks[late + 1:]
    wait_until_all_say(others, b"network), is waiting for rank %d on node %d" % (late, late + 1))
    ranks[late].send_signal(signal.SIGUSR1)
    for rank in ranks:
        assert rank.finish().endswith(b"done\n")


def test_a_rank_that_dies_or_leaves_is_named(lab):
    ranks = start(lab, [1, 2, 3, 4], "until-told", 1000)
    wait_for_latest(ranks, IN_SWITCHES)
    ranks[0].send_signal(signal.SIGSTOP)
    ranks[2].kill()
    expect_error([ranks[1], ranks[3]], errno.EPIPE, 2, "rank 2 on node 3 has died")
    ranks[0].send_signal(signal.SIGCONT)
    expect_error(ranks[:1], errno.EPIPE, 2, "rank 2 on node 3 has died")

    group = unique_name()
    early, *ranks = [start_rank(lab[f"gpu{rank + 1}"], group, rank, 3, RANK, "network",
                                *["sum", 100_000] * (2 if rank else 1)) for rank in range(3)]
    expect_error(ranks, errno.EPIPE, 0, "has left the group without finishing call 2")
    expect_all_to_say([early], IN_SWITCHES)


def test_a_pod_that_becomes_encrypted_moves_to_the_hosts_and_back(lab, net):
    ranks = start(lab, [5, 6, 7], "until-told", 50_000)
    wait_for_latest(ranks, IN_SWITCHES)
    net.on_close(lab.cli, "pod", "encrypt", "other", "off")
    lab.cli("pod", "encrypt", "other", "on")
    wait_for_latest(ranks, "ran ring: the pod is encrypted")
    expect_fallback(start(lab, [5, 6, 7], "sum", 5), "ran direct: the pod is encrypted")
    lab.cli("pod", "encrypt", "other", "off")
    wait_for_latest(ranks, IN_SWITCHES)
    stop(ranks)


def expect_fallback(ranks, words):
    said = {rank.finish(timeout=60).decode() for rank in ranks}
    assert len(said) == 1 and words in (text := said.pop()) and IN_SWITCHES not in text


def test_ranks_on_one_node_need_no_switch(lab):
    expect_fallback(start(lab, [1, 1], "sum", 5), "all ranks are on one node")


def test_a_pod_without_quota_falls_back(lab, net):
    def allow(trees):
        document = json.loads(lab.cli("config", "show").stdout)
        next(pod for pod in document["ttp-fabric:fabric"]["pod"]
             if pod["name"] == "other")["trees"] = trees
        lab.cli("config", "apply", "-", input=json.dumps(document))

    net.on_close(allow, 16)
    allow(1)
    first = start(lab, [5, 6, 7], "sum", 5, "until-told", 5)
    wait_for_latest(first, IN_SWITCHES)
    expect_fallback(start(lab, [5, 6, 7], "sum", 5), "quota")
    stop(first)


def test_standalone_daemons_fall_back(pair):
    expect_fallback([start_rank(pair[rank], "pair", rank, 2, RANK, "network", "sum", 5)
                     for rank in (0, 1)], "manager")


@pytest.mark.long
def test_an_unmanaged_switch_and_a_dead_manager_fall_back(make_lab):
    lab = make_lab(star_fabric(["train"] * 3, managed=False))
    expect_fallback(start(lab, [1, 2, 3], "random", 10), "unmanaged switch")
    lab.kill("manager")
    expect_fallback(start(lab, [1, 2, 3], "random", 10), "manager")


@pytest.mark.long
def test_a_tree_of_three_port_switches(make_lab, local):
    lab = make_lab(json.loads(local.cli("topo", "tree", "--endpoints", 5).stdout), direct=True)
    nodes = lab.document["ttp-fabric:fabric"]["node"]
    endpoints = [node["name"] for node in nodes if node.get("role") != "switch"]
    group = unique_name()
    expect_all_to_say([start_rank(lab[node], group, rank, 5, RANK, "network", "all", "random", 20)
                       for rank, node in enumerate(endpoints)], IN_SWITCHES)
    assert all(lab[node["name"]].counter("context-bytes-received")
               for node in nodes if node.get("role") == "switch")


def start_long_sums(make_lab, planes):
    """Returns the lab, the ranks, and the number of the switch that sums."""
    lab = make_lab(star_fabric(["train"] * 3, planes, rate_mbps=20))
    ranks = start(lab, [1, 2, 3], "until-told", LONG_SUM)
    wait_for_latest(ranks, IN_SWITCHES)
    return lab, ranks, max(range(1, planes + 1),
                           key=lambda plane: lab[f"sw{plane}"].counter("context-bytes-received"))


def wait_until_half_way(switch):
    """Some of the buffer, which is summed in place, has then been overwritten with results."""
    one_call = 3 * 4 * LONG_SUM
    wait_for(lambda: 0.3 < switch.counter("context-bytes-sent") / one_call % 1 < 0.6, timeout=60)


@pytest.mark.long
@pytest.mark.parametrize("fault", ["switch-killed", "link-cut", "switch-and-manager-killed"])
def test_a_sum_goes_on_over_the_other_plane(make_lab, fault):
    lab, ranks, plane = start_long_sums(make_lab, planes=2)
    other = lab[f"sw{3 - plane}"]
    if "manager" in fault:
        lab.kill("manager")
    wait_until_half_way(lab[f"sw{plane}"])
    if fault == "link-cut":
        lab.fault(f"l{3 * plane - 1}", "cut")
    else:
        lab.kill(f"sw{plane}")
    if "manager" in fault:
        wait_for_latest(ranks, "ran ring: ")
        lab.revive("manager")
    wait_for(lambda: other.counter("context-bytes-sent") > 3 * 4 * LONG_SUM, "a tree", timeout=60)
    wait_for_latest(ranks, IN_SWITCHES)
    stop(ranks)


@pytest.mark.long
def test_with_two_planes_a_large_sum_takes_the_ring(make_lab):
    lab = make_lab(star_fabric(["train"] * 3, planes=2), direct=True)
    report = json.loads(lab.cli("lab", "run", "train", "--", "ttpcli", "perf", "allreduce",
                                "--json", "--max", "256K", "--factor", 32, "--iterations", 1,
                                "--no-slowest").stdout)
    assert [row["algorithm"] for row in report["sizes"]] == ["network"] * 3 + ["ring"]


@pytest.mark.long
def test_the_only_switch_dies_and_every_rank_gets_an_error(make_lab):
    lab, ranks, _ = start_long_sums(make_lab, planes=1)
    wait_until_half_way(lab["sw1"])
    lab.kill("sw1")
    killed_at = time.monotonic()
    for rank in ranks:
        rank.finish(status=1)
        assert lines(rank)[-1].split()[1] in map(str, [errno.EHOSTDOWN, errno.EHOSTUNREACH])
    assert time.monotonic() - killed_at < 15


@pytest.mark.long
def test_the_only_switch_restarts_and_the_sum_goes_on(make_lab):
    lab, ranks, _ = start_long_sums(make_lab, planes=1)
    wait_until_half_way(lab["sw1"])
    lab.kill("sw1")
    lab.revive("sw1")
    wait_for(lambda: lab["sw1"].counter("context-bytes-sent") > 3 * 4 * LONG_SUM, timeout=60)
    stop(ranks)


@pytest.mark.long
def test_sums_and_forwarded_frames_share_a_full_link(make_lab):
    lab = make_lab(star_fabric(["train"] * 4, rate_mbps=20))
    ranks = start(lab, [1, 2, 3], "until-told", 10 * LONG_SUM)
    wait_for_latest(ranks, IN_SWITCHES)
    stream = Transfer(lab["gpu4"], lab["gpu1"], "gpu1").advance(256 << 10)

    def bytes_toward_gpu1():
        return lab["sw1"].counter("context-bytes-sent") // 3, stream.arrived

    def shares():
        moved = [now - then for now, then in zip(bytes_toward_gpu1(), before)]
        return sum(moved) > 8 << 20 and [count / sum(moved) for count in moved]

    before = bytes_toward_gpu1()
    assert min(wait_for(shares, "traffic", timeout=60)) > 0.15
    stream.finish()
    stop(ranks)
