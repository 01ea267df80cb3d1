"""ttpcli lab mpirun, as a launcher. What MPI programs do over the provider is tested apart."""

import re
import signal
from pathlib import Path

import pytest

from harness import Lab, star_fabric, wait_for


@pytest.fixture(scope="module")
def shared_lab(module_net):
    fabric = star_fabric(["train", "other", "train"], managed=False)
    fabric.tree["pod"].append({"name": "empty"})
    return Lab(module_net, fabric).up(direct=True)


@pytest.fixture
def lab(shared_lab, net):
    return shared_lab.lent_to(net)


def mpirun(script, *options):
    return "ttpcli", "lab", "mpirun", "train", *options, "--", "sh", "-c", script


def have_gone(output):
    pids = re.findall(r"pid (\d+)\n", output)
    assert len(pids) == 2
    return not any(Path(f"/proc/{pid}/ns/net").exists() for pid in pids)


def test_ranks_have_their_nodes_and_rank_0_has_the_input(lab):
    script = ('echo "$OMPI_COMM_WORLD_RANK/$OMPI_COMM_WORLD_LOCAL_SIZE $(uname -n) $TTP_NODE '
              '$TTP_RUNDIR $OMPI_MCA_pml $OMPI_MCA_osc $MINE $ALSO $(cat)"')
    result = lab.run(*mpirun(script, "--ranks", 3, "--mca", "osc=rdma", "--arg=-x", "--arg=ALSO=b"),
                     input="typed", env={"OMPI_MCA_pml": "ob1", "MINE": "a"})
    assert sorted(result.stdout.splitlines()) == [
        f"{rank} {node} {node} {lab[node].rundir} cm rdma a b {typed}"
        for rank, node, typed in [("0/2", "gpu1", "typed"), ("1/2", "gpu1", ""),
                                  ("2/1", "gpu3", "")]]


def test_the_status_is_passed_on_and_nothing_is_left(lab):
    script = ("setsid sleep 600 >/dev/null 2>&1 & echo pid $!; touch $TTP_NODE; "
              "until [ -e gpu1 -a -e gpu3 ]; do sleep 0.02; done; exit 7")
    result = lab.run(*mpirun(script, "--mca", "orte_abort_on_non_zero_status=0"), status=None)
    assert have_gone(result.stdout)
    assert not list((lab.rundir / "lab" / "+scratch").iterdir())
    lab.run(*mpirun("exit 7", "--ranks", 1, "--mca", "odls_base_sigkill_timeout=0"), status=7)


@pytest.mark.long
@pytest.mark.parametrize("number, status", [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_signal_ends_every_rank(lab, number, status):
    job = lab.start(*mpirun("echo pid $$; exec sleep 600"))
    wait_for(lambda: job.output.count(b"pid") == 2, "the ranks to start", 30)
    job.send_signal(number)
    job.finish(status)
    wait_for(lambda: have_gone(job.output.decode()), "the ranks to end", 30)


def test_what_cannot_run_is_explained(lab):
    def refusal(*words, status=1):
        return lab.cli("lab", "mpirun", *words, "--", "true", status=status).stderr

    assert "train" in refusal("trian")
    assert "no managed endpoint" in refusal("empty")
    assert "at most 128 ranks" in refusal("train", "--ranks", 129)
    assert "NAME=VALUE" in refusal("train", "--mca", "pml", status=2)
    assert "either" in refusal("train", "--ranks", 2, "--per-node", 1, status=2)
