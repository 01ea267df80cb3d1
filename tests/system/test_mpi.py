"""Debian's Open MPI and its programs, unchanged, over the provider."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

from harness import BUILD, TOP, Lab, pair_fabric, star_fabric, wait_for
from harness.libfabric import carried, provider_environment

MIB = 1 << 20
PROGRAM = [sys.executable, "-m", "mpi4py", Path(__file__).with_name("mpi") / "program.py"]
HPCC_EXAMPLE = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")
FOUR = "gpu1", "gpu2", "gpu3", "gpu4"
# In place of ssh. Like a login, it passes on no environment.
LOGIN = """#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
node=$1; shift
exec ip netns exec {lab.name}-$node unshare --uts env -i PATH="$PATH" HOME={home} \\
    TTP_NODE=$node TTP_RUNDIR={lab.rundir}/lab/$node TMPDIR={home} \\
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 \\
    sh -c "hostname $node && mount --bind {home}/hosts /etc/hosts || exit; $*"
"""


@pytest.fixture(scope="module")
def shared_lab(module_net):
    return Lab(module_net, pair_fabric()).up()


@pytest.fixture
def lab(shared_lab, net):
    return shared_lab.lent_to(net)


def mpirun(*program, options=()):
    return ["ttpcli", "lab", "mpirun", "train", *options, "--", *program]


def check_netpipe(lab, *options):
    with carried(lab, 4 * MIB):
        run = lab.run(*mpirun("NPopenmpi", "-i", "-n", 3, "-u", MIB, *options), timeout=120)
    verdicts = re.findall(r"Integrity check (\w+)", run.stdout + run.stderr)
    assert len(verdicts) > 30 and set(verdicts) == {"passed"}


def test_netpipe_integrity(lab):
    check_netpipe(lab)


@pytest.mark.long
@pytest.mark.parametrize("option", ["-a", "-S", "-z"])
def test_netpipe_integrity_in_its_other_modes_at_a_loss(make_lab, option):
    lab = make_lab(pair_fabric().unprotected())
    lab.fault("l1", "loss", "1%")
    check_netpipe(lab, option)
    assert lab["gpu1"].counter("frames-replayed") and not lab["gpu1"].counter("link-flits-sent")


def test_netpipe_integrity_in_an_encrypted_pod(make_lab):
    fabric = pair_fabric()
    fabric.tree["pod"][0]["encrypt"] = True
    lab = make_lab(fabric)
    check_netpipe(lab)
    assert lab["gpu1"].counter("frames-sealed") > 4 * MIB / 1500


def check_mpi4py(lab, *parts, threads="multiple", options=()):
    with carried(lab, MIB):
        run = lab.run(*mpirun(*PROGRAM[:3], "-rc", f"thread_level={threads}", PROGRAM[3], *parts,
                              options=["--per-node", 2, *options]), timeout=200)
    assert run.stdout == "passed on gpu1 gpu1 gpu2 gpu2\n"


def test_mpi4py_point_to_point_collectives_and_threads(lab):
    check_mpi4py(lab, "point_to_point", "collectives", "threads")


def test_mpi4py_one_sided_on_messages(lab):
    check_mpi4py(lab, "one_sided", threads="serialized",
                 options=["--mca", "osc=pt2pt,sm", "--mca", "btl=self"])


def test_mpi4py_one_sided_needs_no_option(lab):
    """These become the provider's reads, writes and atomics."""
    check_mpi4py(lab, "one_sided")


@pytest.mark.long
@pytest.mark.parametrize("settings_in", ["arguments", "file"])
def test_the_guides_command_for_real_hosts(make_lab, net, settings_in):
    """Plain mpirun, on hosts that also have an ordinary network which it must leave alone."""
    lab, home = make_lab(pair_fabric()), net.directory
    lab["gpu1"].run("ip", "link", "add", "eth0", "type", "veth",
                    "peer", "eth0", "netns", lab["gpu2"].namespace)
    for number in 1, 2:
        lab[f"gpu{number}"].run("ip", "-batch", "-", input="link set eth0 up\n"
                                f"address add 192.0.2.{number}/24 dev eth0\n")
    (home / "hosts").write_text("127.0.0.1 localhost\n192.0.2.1 gpu1\n192.0.2.2 gpu2\n")
    (home / "ssh").write_text(LOGIN.format(lab=lab, home=home))
    (home / "ssh").chmod(0o755)

    command, = re.findall(r"(?ms)^(mpirun .*?) \./program$", (TOP / "docs/mpi.md").read_text())
    command = command.replace("\\\n", "").replace(":8", ":2")
    if settings_in == "file":
        (home / ".openmpi").mkdir()
        (home / ".openmpi/mca-params.conf").write_text("".join(
            f"{name} = {value}\n" for name, value in re.findall(r"--mca (\S+) (\S+)", command)))
        command = command.partition("--mca")[0]
    with carried(lab, MIB):
        run = lab.run(home / "ssh", "gpu1", command, "-x",
                      "FI_PROVIDER_PATH=" + provider_environment()["FI_PROVIDER_PATH"],
                      *PROGRAM[:3], "-rc", "thread_level=serialized,recv_mprobe=False", PROGRAM[3],
                      "point_to_point", "synchronous_objects", "collectives", "one_sided",
                      env={"PATH": f"{home}:{os.environ['PATH']}"}, timeout=100)
    assert run.stdout == "passed on gpu1 gpu1 gpu2 gpu2\n"
    link, = json.loads(lab["gpu1"].run("ip", "-json", "-stats", "link", "show", "eth0").stdout)
    assert link["stats64"]["tx"]["bytes"] < MIB / 4


@pytest.mark.long
@pytest.mark.parametrize("trouble", ["none", "loss", "cut"])
def test_hpcc(make_lab, net, trouble):
    lab = make_lab(star_fabric(["train"] * 4, planes=2 if trouble == "cut" else 1, managed=False))
    text, changed = re.subn(r"(?m)^\d+(?= +Ns)", "300", HPCC_EXAMPLE.read_text())
    assert changed == 1
    (net.directory / "hpccinf.txt").write_text(text)
    for link in ("l1", "l2", "l3", "l4") if trouble == "loss" else ():
        lab.fault(link, "loss", "1%")
    with carried(lab, 20 * MIB, FOUR):
        job = lab.start(*mpirun("hpcc"))
        if trouble == "cut":
            wait_for(lambda: lab["gpu1"].counter("tx-bytes") > 2 * MIB, "traffic", 120)
            lab.fault("l1", "cut")
            assert job.poll() is None
        job.finish(timeout=900)
    report = (net.directory / "hpccoutf.txt").read_text()
    summary = dict(re.findall(r"(?m)^(\w+)=(.*)$", report))
    assert (summary["Success"], summary["CommWorldProcs"]) == ("1", "4")
    assert re.search(r"\|\|Ax-b\|\|_oo.* PASSED", report) and "FAILED" not in report
    assert summary["MPIRandomAccess_Errors"] == summary["MPIRandomAccess_LCG_Errors"] == "0"
    assert float(summary["PTRANS_residual"]) < 16 and float(summary["MPIFFT_maxErr"]) < 1e-12
    if trouble == "loss":
        assert all(lab[node].counter("frames-replayed") for node in FOUR)
    if trouble == "cut":
        assert lab.link_states()["l1"] != "up"


@pytest.mark.long
def test_the_bench_measures_netpipe_beside_libttp_and_tcp(net):
    run = net.local.run(sys.executable, "-B", "-m", "bench", "--build", BUILD, "--json", "--output",
                        net.directory / "bench.json", "--runs", 1, "--time", 0.05,
                        "netpipe-latency", "netpipe-loss-latency", cwd=TOP, timeout=600)
    assert [row["target"]["against"].split(",")[0] for row in json.loads(run.stdout)["rows"]] == [
        "plain libttp", "TCP CUBIC"]
