"""The provider, under libfabric's own programs and under tests/libfabric/trial."""

import os
import re
import time
from pathlib import Path

import pytest

from harness import BUILD, Lab, pair_fabric, wait_for
from harness.libfabric import carried, provider_environment

MIB = 1 << 20
PINGPONG_PORT = 47592


@pytest.fixture(scope="module")
def shared_lab(module_net):
    return Lab(module_net, pair_fabric()).up(direct=True)


@pytest.fixture
def lab(shared_lab, net):
    return shared_lab.lent_to(net)


def trial(lab, *names, build=BUILD):
    return [build / "tests/libfabric/trial", lab["gpu1"].rundir, lab["gpu2"].rundir, *names]


def test_fi_info_lists_one_kind_of_endpoint(lab):
    shown = lab["gpu1"].run("fi_info", "-p", "ttp", env=provider_environment())
    assert re.findall(r"(?:provider|type): (\S+)", shown.stdout) == ["ttp", "FI_EP_RDM"]
    assert shown.stderr == ""


def test_with_no_daemon_nothing_is_offered_and_others_are_as_before(net):
    host = net.host("alone")
    # The path is all that libfabric searches, so the same with no provider in it.
    before = host.run("fi_info", env={"FI_PROVIDER_PATH": str(net.directory)})
    started = time.monotonic()
    after = host.run("fi_info", env=provider_environment())
    assert time.monotonic() - started < 8  # libttp's wait for a daemon that does not answer
    assert "provider: tcp" in before.stdout
    assert (after.stdout, after.stderr) == (before.stdout, before.stderr)
    asked = host.run("fi_info", "-p", "ttp", status=None,
                     env={**provider_environment(), "FI_LOG_LEVEL": "info", "FI_LOG_PROV": "ttp"})
    assert asked.returncode and "ttpd is not running" in asked.stderr


@pytest.mark.parametrize("mode, size", [("msg", 64), ("tagged", MIB)])
def test_fi_pingpong(lab, mode, size):
    # Its two halves meet over TCP, so both are in one namespace, each with its own daemon.
    host, rounds = lab["gpu1"], 1000 if size < MIB else 5
    command = ["fi_pingpong", "-p", "ttp", "-e", "rdm", "-c", "-m", mode, "-S", size, "-I", rounds]
    with carried(lab, rounds * size):
        server = host.start(*command,
                            env={**provider_environment(), "TTP_RUNDIR": str(lab["gpu2"].rundir)})
        wait_for(lambda: host.run("ss", "-Hltn", f"sport = {PINGPONG_PORT}").stdout, "the server")
        client = host.run(*command, "127.0.0.1", env=provider_environment())
        server.finish()
    assert re.search(r"^\w+ +(\w+) +=\1 ", client.stdout, re.M), client.stdout


@pytest.mark.parametrize("group", ["setup", "messages", "memory", "load", "failures",
                                   pytest.param("flood", marks=pytest.mark.long)])
def test_calls(lab, group):
    """Under ASan and UBSan in a whole run of ./dev test, and else as built."""
    build = Path(os.environ.get("TTP_SANITIZED") or BUILD)
    before = lab["gpu2"].counter("rx-bytes")
    lab.run(*trial(lab, group, build=build), timeout=200,
            env={"FI_PROVIDER_PATH": str(build / ".libs")})
    assert lab["gpu2"].counter("rx-bytes") - before > MIB


def test_a_million_unexpected_messages_take_bounded_memory(lab):
    """Never under ASan, where the program cannot ask how much it has."""
    before = lab["gpu2"].counter("rx-bytes")
    run = lab.run(*trial(lab, "a_million_unexpected"), timeout=120,
                  env={**provider_environment(), "FI_LOG_LEVEL": "warn"})
    assert lab["gpu2"].counter("rx-bytes") - before > 20_000_000
    assert run.stderr.count("raise FI_TTP_UNEXPECTED_BYTES") == 1


def test_many_senders_first_messages_do_not_shut_out_their_later_ones(lab):
    lab.run(*trial(lab, "many_senders_ahead_of_their_receives"), timeout=60,
            env={**provider_environment(), "FI_TTP_UNEXPECTED_BYTES": str(MIB)})


@pytest.mark.parametrize("fault, near, far", [
    (("pod", "remove", "train", "gpu2"), "not in this node's pod", "taken out of its pod"),
    pytest.param(("lab", "kill", "gpu2"), "8 s", "ttpd is not running", marks=pytest.mark.long)])
def test_a_node_that_goes_is_an_error_at_both_ends(make_lab, fault, near, far):
    lab = make_lab(pair_fabric())
    program = lab.start(*trial(lab, "the_far_node_goes"), env=provider_environment())
    wait_for(lambda: b"waiting" in program.output, "the operations to start", 30)
    lab.cli(*fault)
    assert re.search(f"near: .*{near}.*\nfar: .*{far}", program.finish(timeout=40).decode())


def test_a_users_quotas_refuse_only_what_is_past_them(net):
    near, far = net.pair("--quota", "endpoints=1", "--quota", "flows=1")
    for host in near, far:
        (host.rundir / "ttpd.sock").chmod(0o666)
    net.local.run(*trial({"gpu1": near, "gpu2": far}, "under_quotas"), env=provider_environment())
    assert near.counter("quota-refusals") and far.counter("quota-refusals")
