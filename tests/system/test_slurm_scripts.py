"""The scripts for Slurm against a lab, with stand-ins for squeue and scontrol."""

import json
import re
import socket

import pytest

from harness import TOP, Lab, star_fabric
from harness.slurm import script, write_program


class Scripts:
    def __init__(self, lab, directory):
        self.lab, self.directory = lab, directory
        self.configure()
        self.answer("")
        for name in "squeue", "scontrol":
            write_program(directory / name, f"""cd {directory}
                if [ "$1" = update ]; then printf '%s\\n' "$@" >update; else cat answer; fi""")

    def configure(self, text="", patience=0):
        (self.directory / "slurm.ini").write_text(
            f"[settings]\npath = {self.directory}\ngrace-s = 0\npatience-s = {patience}\n{text}\n")

    def answer(self, text):
        (self.directory / "answer").write_text(text)

    def command(self, name, *words):
        return script(name), "--no-syslog", "--config", self.directory / "slurm.ini", *words

    @staticmethod
    def variables(job, nodes, **more):
        return {"SLURM_CLUSTER_NAME": "c", "SLURM_JOB_ID": str(job), "SLURM_JOB_NODELIST": nodes,
                "SLURM_JOB_PARTITION": "train",
                **{f"SLURM_JOB_{name.upper()}": value for name, value in more.items()}}

    def run(self, name, job, nodes="", *words, status=0, **more):
        return self.lab.run(*self.command(name, *words), status=status,
                            env=self.variables(job, nodes, **more)).stderr

    def health(self, node, state, reason="", status=0, on=None):
        """What it asks scontrol to change."""
        update = self.directory / "update"
        update.write_text("")
        self.answer(f"NodeName={node}\n   State={state} Weight=1\n" +
                    (f"   Reason={reason} [root@2026-01-01T00:00:00]\n" if reason else ""))
        (on or self.lab[node]).run(*self.command("health"), status=status,
                                   env={"SLURMD_NODENAME": node})
        return update.read_text().splitlines()[2:]

    def pods(self):
        return {pod["name"]: pod["member"] for pod in self.lab.json("pod", "list")}


@pytest.fixture(scope="module")
def shared_lab(module_net):
    return Lab(module_net, star_fabric([None] * 3, managed=False)).up(direct=True)


@pytest.fixture
def scripts(shared_lab, net):
    scripts = Scripts(shared_lab.lent_to(net), net.directory)
    yield scripts
    for name in scripts.pods():
        shared_lab.cli("pod", "delete", name)


def test_a_job_has_a_pod_from_its_prolog_to_its_epilog(scripts):
    scripts.configure("[nodes]\nrack[1-2]n[08] = gpu[1,3]\nlogin =")
    for _ in range(2):
        scripts.run("prolog", 7, "login,rack[1-2]n08", user="$(touch x)\n--encrypt")
    [pod] = scripts.lab.json("pod", "list")
    assert pod == {"name": "slurm-c-7", "owner": "slurm-c", "member": ["gpu1", "gpu3"]}
    assert "Slurm job of $(touch x) --encrypt" in scripts.lab.cli("config", "show").stdout
    scripts.run("prolog", 7, "gpu2")
    assert scripts.pods() == {"slurm-c-7": ["gpu2"]}
    for _ in range(2):
        scripts.run("epilog", 7)
    assert not scripts.pods()


def test_encryption_and_partitions_are_as_set(scripts):
    assert "encrypt = no" in scripts.run("prolog", 1, "gpu1", comment="ttp-encrypt", status=1)
    scripts.configure("encrypt = on-request\npartitions = debug, train")
    scripts.run("prolog", 1, "gpu1", comment="x,ttp-encrypt")
    scripts.run("prolog", 2, "gpu2", comment="no-ttp-encrypt")
    scripts.run("prolog", 3, "gpu3", partition="other")
    assert {pod["name"]: "encryption" in pod for pod in scripts.lab.json("pod", "list")} == \
        {"slurm-c-1": True, "slurm-c-2": False}


def test_of_jobs_that_start_at_once_only_one_gets_a_shared_node(scripts):
    scripts.configure(patience=20)
    scripts.answer("1|RUNNING|gpu[1-2]\n2|CONFIGURING|gpu2\n3|RUNNING|gpu3\n")
    jobs = [scripts.lab.start(*scripts.command("prolog"), env=scripts.variables(job, nodes))
            for job, nodes in [(1, "gpu[1-2]"), (2, "gpu2"), (3, "gpu3")]]
    [refused] = [job for job in jobs if job.wait(30)]
    assert "OverSubscribe=EXCLUSIVE" in refused.errors
    assert scripts.pods() in ({"slurm-c-1": ["gpu1", "gpu2"], "slurm-c-3": ["gpu3"]},
                              {"slurm-c-2": ["gpu2"], "slurm-c-3": ["gpu3"]})


def test_nodes_are_taken_from_jobs_that_have_ended_or_shrunk_and_from_nobody_else(scripts):
    scripts.lab.cli("pod", "create", "slurm-c-1", "gpu[1-2]", "--owner", "slurm-c")
    scripts.lab.cli("pod", "create", "slurm-c-2", "gpu3")
    scripts.answer("1|RUNNING|gpu1\n")
    assert "not one of this cluster's" in scripts.run("prolog", 3, "gpu[2-3]", status=1)
    scripts.run("prolog", 3, "gpu2")
    scripts.run("epilog", 2)
    assert scripts.pods() == {"slurm-c-1": ["gpu1"], "slurm-c-2": ["gpu3"], "slurm-c-3": ["gpu2"]}
    scripts.answer("1|COMPLETING|gpu1\n4|RUNNING|gpu1\n")
    scripts.run("prolog", 4, "gpu1")
    assert "slurm-c-1" not in scripts.pods()
    scripts.run("epilog", "", "", "--stale")
    assert scripts.pods() == {"slurm-c-2": ["gpu3"], "slurm-c-4": ["gpu1"]}


def test_the_health_check_drains_with_a_reason_and_undoes_only_that(scripts, local):
    state, reason = scripts.health("gpu1", "IDLE+POWER_DOWN", on=local, status=1)
    assert state == "State=DRAIN" and reason.startswith("Reason=ttp-fabric: ttpd is not running")
    ours = reason.removeprefix("Reason=")
    assert scripts.health("gpu1", "IDLE+DRAIN", ours, on=local, status=1) == []
    assert scripts.health("gpu1", "IDLE+DRAIN", "new fan", on=local, status=1) == []
    assert scripts.health("gpu1", "IDLE+DRAIN", "new fan") == []
    assert scripts.health("gpu1", "IDLE+DRAIN", ours) == ["State=UNDRAIN"]
    assert "gpu2, not gpu1" in scripts.health("gpu1", "IDLE", on=scripts.lab["gpu2"], status=1)[1]
    scripts.configure("min-ports = 2")
    assert "1 of the 2 needed" in scripts.health("gpu1", "ALLOCATED", status=1)[1]


def test_bad_input_is_explained(scripts):
    for nodes, words in [("gpu9", "gpu9"), ("--json", "cannot be a node's name"), ("3", "an id"),
                         ("gpu[1-99999999]", "65536"), ("", "SLURM_JOB_NODELIST is not set")]:
        assert words in scripts.run("prolog", 1, nodes, status=1)
    for text, words in [("encrpyt = yes", "no setting 'encrpyt'"), ("min-ports = x", "number"),
                        ("[nodes]\nn[1-2] = gpu1", "2 names"), ('partitions = "a"', "quotes")]:
        scripts.configure(text)
        assert words in scripts.run("prolog", 1, "gpu1", status=1)
    assert not scripts.pods()


def test_every_setting_of_the_example_is_accepted_as_an_editor_may_save_it(scripts):
    text = re.sub(r"^#(?=\S)", "  ", (TOP / "slurm/slurm.ini").read_text(), flags=re.M)
    (scripts.directory / "slurm.ini").write_text(text, "utf-8-sig", newline="\r\n")
    scripts.run("prolog", 1, "gpu1", partition="other")


@pytest.mark.long
def test_a_job_does_not_start_before_its_nodes_have_the_pod(scripts):
    scripts.lab.kill("gpu2")
    assert "has not reached gpu2" in scripts.run("prolog", 1, "gpu[1-2]", status=1)
    assert "has not reached gpu2" in scripts.run("prolog", 1, "gpu[1-2]", status=1)
    scripts.configure(patience=30)
    prolog = scripts.lab.start(*scripts.command("prolog"), env=scripts.variables(1, "gpu[1-2]"))
    scripts.lab.revive("gpu2")
    prolog.finish()
    assert scripts.lab["gpu2"].stats()["pod"] == "slurm-c-1"


def test_a_certificate_for_pods_is_enough_and_a_restarting_manager_is_waited_for(scripts, net):
    lab, ca = scripts.lab, ["--ca", net.directory / "ca"]
    lab.cli("cert", "init", *ca)
    lab.cli("cert", "issue", "manager", "localhost", *ca)
    lab.cli("cert", "issue", "pods-only", "slurm", *ca)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = lab.rundir / "lab/manager/fabricmgr.json"
    settings.write_text(json.dumps({**json.loads(settings.read_text()),
                                    "listen": f"127.0.0.1:{port}",
                                    "tls": str(net.directory / "localhost")}))
    remote = f"server = https://localhost:{port}\ntls = {net.directory}/slurm\nencrypt = yes"
    lab.kill("manager")
    scripts.configure(remote)
    assert str(port) in scripts.run("prolog", 1, "gpu1", status=1)
    scripts.configure(remote, patience=30)
    prolog = lab.start(*scripts.command("prolog"), env=scripts.variables(1, "gpu1"))
    lab.revive("manager")
    prolog.finish()
    scripts.run("epilog", 1)
    assert not scripts.pods() and "slurm" in lab.cli("config", "history").stdout
