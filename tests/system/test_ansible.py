"""The playbooks that we ship, run by Debian's Ansible."""

import re

import pytest

from harness import TOP, star_fabric
from harness.api import FABRIC, STATE, ApiServer


def play(api, name, *arguments, status=0):
    """Returns how many tasks changed something, and the output."""
    home = api.directory / "ansible"
    output = api.host.run(
        "ansible-playbook", TOP / "conf/ansible" / name, *arguments,
        "-e", "ansible_python_interpreter=/usr/bin/python3", status=None, timeout=120,
        env={"HOME": str(home), "ANSIBLE_HOME": str(home), "ANSIBLE_REMOTE_TEMP": str(home),
             "LC_ALL": "C.UTF-8", "SSL_CERT_FILE": str(api.directory / "ca/ca.pem")})
    assert output.returncode == status, output.stdout + output.stderr
    return int(re.search(r"changed=(\d+)", output.stdout)[1]), output.stdout


def apply(api, fabric, *arguments, **options):
    return play(api, "fabric.yml", "-e", f"ttp_server={api.URL}",
                "-e", f"ttp_file={api.directory / api.write('wanted.json', fabric)}",
                "-e", f"ttp_tls={api.directory / 'admin'}", *arguments, **options)


def test_the_fabric_playbook_changes_once_and_spares_a_job(net):
    api, fabric = ApiServer(net, secure=True), star_fabric(pods=("train", "train", None))
    api.cert("issue", "admin", "admin")
    assert apply(api, fabric)[0] == 1
    assert api.curl("GET", FABRIC).json == fabric.document()
    api.curl.invoke("pod-create", pod="job", node=["gpu3"], owner="slurm")
    assert apply(api, fabric)[0] == 0
    assert api.curl.get(STATE + "/pod=job/member") == ["gpu3"]


@pytest.mark.long
def test_the_fabric_playbook_checks_and_fails_clearly(net):
    api = ApiServer(net, secure=True)
    api.cert("issue", "admin", "admin")
    assert apply(api, star_fabric(), "--check")[0] == 1
    assert "gpu9" in apply(api, star_fabric().link("gpu9", "sw1"), status=2)[1]
    assert api.curl.get(FABRIC) == {}


@pytest.mark.long
def test_the_pods_playbook_changes_once(net):
    api = ApiServer(net, star_fabric(pods=("other", None, None)), secure=True)
    api.with_password("pods-only", "alice", "a long password")
    arguments = ["pods.yml", "-i", "127.0.0.1,", "-u", "alice",
                 "-e", '{"ansible_password": "a long password",'
                       ' "ttp_pods": {"train": ["gpu2", "gpu3"], "spare": []}}']
    assert play(api, *arguments)[0] == 2
    assert {pod["name"]: pod.get("member") for pod in api.curl.get(STATE + "/pod")} == {
        "other": ["gpu1"], "train": ["gpu2", "gpu3"], "spare": None}
    api.curl.invoke("pod-create", pod="job", owner="slurm")
    api.curl.invoke("pod-move", pod="job", node=["gpu3"])
    assert play(api, *arguments)[0] == 0
