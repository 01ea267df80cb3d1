"""The scripts for Slurm, run by Debian's Slurm for real jobs."""

import sys

import pytest

from harness import Lab, star_fabric, wait_for
from harness.python import ENVIRONMENT
from harness.slurm import Slurm

pytestmark = pytest.mark.long

# Both jobs listen on service 7, and go on until the test has seen their pods.
TASK = """
import errno, os, pathlib, time, ttp
job, rank = os.environ["SLURM_JOB_ID"], int(os.environ["SLURM_PROCID"])
with ttp.Endpoint(7) as endpoint, ttp.Group(job, rank, 2, timeout=60) as group:
    ranks = memoryview(bytearray(1 << 20)).cast("i")
    ranks[-1] = rank + 1
    group.allreduce(ranks)
    pathlib.Path(f"ready-{job}-{rank}").touch()
    while not os.path.exists("go"):
        time.sleep(0.05)
    reached = []
    for node in range(1, 5):
        try:
            endpoint.connect((node, 7), timeout=30)
            reached.append(node)
        except ttp.Disconnected as error:
            assert error.errno == errno.EACCES
    group.barrier()
    os.write(1, f"{ranks[-1]} {reached}\\n".encode())
"""


@pytest.fixture(scope="module")
def lab(module_net):
    return Lab(module_net, star_fabric([None] * 4)).up()


@pytest.fixture(scope="module")
def cluster(lab):
    return Slurm(lab, 4)


@pytest.fixture
def slurm(cluster, lab):
    yield cluster
    print(cluster.log())
    cluster.run("scancel", "--me")
    wait_for(lambda: not cluster.run("squeue", "-h") and not pods(lab), "the jobs to end", 60)


def pods(lab):
    return {pod["name"]: pod["member"] for pod in lab.json("pod", "list")}


def until(condition, what):
    return wait_for(condition, what, 90)


def test_jobs_talk_within_their_pods_and_reach_no_other(slurm, lab):
    directory = lab.network.directory
    (directory / "task.py").write_text(TASK)
    text = f"srun sh -c '{slurm.on_node}; exec {sys.executable} task.py'"
    jobs = [slurm.submit(text, "-N2", "-w", nodes, "-o", "%j.out", "--comment", comment,
                         "-J", "$(touch named); '", env=ENVIRONMENT)
            for nodes, comment in [("n[1,3]", "`touch named`"), ("n[2,4]", "a ttp-encrypt b")]]
    until(lambda: len(list(directory.glob("ready-*"))) == 4, "the tasks to meet")
    assert pods(lab) == {f"slurm-test-{jobs[0]}": ["gpu1", "gpu3"],
                         f"slurm-test-{jobs[1]}": ["gpu2", "gpu4"]}
    for node in range(1, 5):
        counters = lab[f"gpu{node}"].stats()["counters"]
        assert counters["payload-bytes-sent"] >= 1 << 20
        assert (counters["frames-sealed"] > 0) == (node % 2 == 0)
    (directory / "go").touch()
    until(lambda: not slurm.run("squeue", "-h"), "the jobs to end")
    assert [slurm.job_state(job) for job in jobs] == ["COMPLETED"] * 2
    assert [(directory / f"{job}.out").read_text() for job in jobs] == ["3 [1, 3]\n" * 2,
                                                                        "3 [2, 4]\n" * 2]
    assert not list(directory.rglob("named"))


def test_jobs_follow_each_other_and_a_stale_pod_gives_way(slurm, lab):
    lab.cli("pod", "create", "slurm-test-999", "gpu[1-4]", "--owner", "slurm-test")
    jobs = [slurm.submit(f"{slurm.on_node}; ttpcli stats --json | grep '\"pod\"'", f"-N{count}",
                         "-o", "%j.out") for count in (4, 2, 2, 3, 1, 4)]
    until(lambda: not slurm.run("squeue", "-h"), "the jobs to end")
    for job in jobs:
        assert f'"slurm-test-{job}"' in (lab.network.directory / f"{job}.out").read_text()


def test_a_requeued_job_gets_a_pod_on_its_new_nodes(slurm, lab):
    job = slurm.submit("sleep 600", "-N1", "-w", "n1", "-o", "/dev/null")
    until(lambda: slurm.job_state(job) == "RUNNING" and pods(lab), "the job to run")
    slurm.run("scontrol", "requeue", job)
    until(lambda: slurm.job_state(job) == "PENDING" and not pods(lab), "its pod to go")
    slurm.run("scontrol", "update", f"JobId={job}", "ReqNodeList=n4", "StartTime=now")
    until(lambda: pods(lab) == {f"slurm-test-{job}": ["gpu4"]}, "its new pod")


def test_a_second_job_on_a_node_does_not_start_and_the_first_keeps_its_pod(slurm, lab):
    options = "-p", "shared", "-w", "n1", "-o", "/dev/null", "--no-requeue"
    first = slurm.submit("sleep 600", *options)
    until(lambda: pods(lab), "the first job's pod")
    second = slurm.submit("touch second-ran", *options)
    until(lambda: slurm.job_state(second) in ("CANCELLED", "FAILED"), "the second to be refused")
    assert "OverSubscribe=EXCLUSIVE" in slurm.log()
    assert not (lab.network.directory / "second-ran").exists()
    assert pods(lab) == {f"slurm-test-{first}": ["gpu1"]}


def test_the_health_check_resumes_only_what_it_drained(slurm, lab):
    slurm.run("scontrol", "update", "NodeName=n3", "State=DRAIN", "Reason=new fan")
    lab.fault("l1", "cut")
    lab.kill("gpu2")
    lab.fault("l3", "cut")
    until(lambda: [slurm.node_state(node)[0] for node in slurm.nodes] == ["drained"] * 3 + ["idle"],
          "the drains")
    assert slurm.node_state("n1")[1].startswith("ttp-fabric: usable ports: 0 of the 1 needed; p0")
    assert slurm.node_state("n2")[1].startswith("ttp-fabric: ttpd is not running")
    lab.fault("l3", "clear")
    lab.fault("l1", "clear")
    lab.revive("gpu2")
    until(lambda: [slurm.node_state(node)[0] for node in ("n1", "n2")] == ["idle"] * 2, "resuming")
    assert slurm.node_state("n3") == ("drained", "new fan")
    slurm.run("scontrol", "update", "NodeName=n3", "State=RESUME")


def test_no_job_runs_without_a_manager(slurm, lab):
    slurm.set_patience(1)
    # The job must have its node first, or the health check may drain them all before it does.
    with slurm.prologs_held():
        job = slurm.submit("touch ran", "-o", "/dev/null")
        until(lambda: slurm.job_state(job) == "CONFIGURING", "the job to get a node")
        lab.kill("manager")
    until(lambda: f"prolog of job {job}: ttpcli: fabricmgr is not running" in slurm.log() and
          slurm.job_state(job) == "PENDING", "the job to be requeued")
    until(lambda: {slurm.node_state(node) for node in slurm.nodes} ==
          {("drained", "ttp-fabric: ttpd has no connection to a manager")}, "all nodes to drain")
    assert not (lab.network.directory / "ran").exists()
    slurm.set_patience()
    lab.revive("manager")
    slurm.run("scontrol", "update", f"JobId={job}", "StartTime=now")
    until(lambda: slurm.job_state(job) == "COMPLETED", "the job to run after all")
    assert (lab.network.directory / "ran").exists()
