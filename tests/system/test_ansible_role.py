"""The role ttp_fabric, as the package ships it, over SSH to fresh Debian machines."""

import json
import re

import pytest

from harness import packages, wait_for
from harness.debian import slow
from harness.machine import PATIENCE, Site, disk

pytestmark = [pytest.mark.long, pytest.mark.foreign]


def play(site, *arguments, **variables):
    """Returns how many tasks changed something on each host."""
    home, shipped = site.directory / "ansible", site.directory / "usr/share/ttp-fabric/ansible"
    variables |= {"ttp_packages": str(packages.built()),
                  "ansible_python_interpreter": "/usr/bin/python3"}
    result = site.lan.run(
        "ansible-playbook", "-i", shipped / "inventory.yml", shipped / "install.yml",
        "-e", json.dumps(variables), *arguments, status=None, timeout=6 * PATIENCE,
        env={"HOME": str(home), "ANSIBLE_HOME": str(home), "LC_ALL": "C.UTF-8",
             "ANSIBLE_SSH_ARGS": f"-F {site.ssh_config}", "ANSIBLE_PIPELINING": "1",
             "ANSIBLE_TIMEOUT": str(PATIENCE)})
    assert result.returncode == 0, result.stdout + result.stderr
    return {host: int(count) for host, count in
            re.findall(r"^(\w+) +: ok=\d+ +changed=(\d+)", result.stdout, re.M)}


def test_hosts_are_installed_enrolled_and_started_once(net):
    site = Site(net, disk(packages.dependencies()))
    gpu1, gpu2, gpu3 = site.values()
    slow("dpkg-deb", "--extract", *packages.built().glob("ttp-fabric-common_*.deb"), net.directory)

    assert all(play(site, "--limit", "gpu1,gpu2").values())
    changed = play(site)
    assert changed["gpu1"] == changed["gpu2"] == 0 and changed["gpu3"]
    gpu1.run("ttpcli topo planes --endpoints 3 --planes 1 --unmanaged --ports eth1 --pods 1 "
             "--output fabric.json", user="alice")
    gpu1.run("ttpcli config apply fabric.json --timeout 60", user="alice")
    wait_for(lambda: gpu1.json("status")["links"]["up"] == 3, "the links", PATIENCE)
    gpu2.run("ttpcli ping gpu3 --count 1", user="bob")

    # New settings and certificates, with one node in use.
    receiver = gpu2.start("ttpcli recv", user="bob")
    wait_for(lambda: gpu2.json("stats")["applications"], "the receiver", PATIENCE)
    certificate = gpu2.output("cat /etc/ttp/tls/cert.pem")
    play(site, ttp_node_settings={"connections": 64}, ttp_renew_days=1000)
    assert gpu2.output("cat /etc/ttp/tls/cert.pem") != certificate
    assert gpu1.json("status")["pending-restarts"] == {"its settings have changed": ["gpu2"]}
    gpu3.run("echo undisturbed | ttpcli send gpu2")
    assert receiver.finish(timeout=PATIENCE) == b"undisturbed\n"
