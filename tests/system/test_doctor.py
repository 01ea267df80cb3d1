"""`ttpcli doctor`, and pause frames."""

import json
import shutil

from harness import Fabric, pair_fabric, wait_for
from harness.manager import Manager
from harness.metrics import free_port

# veth has no pause frames. This stands in for a driver that has: it keeps the setting in a file,
# to which each change adds a record.
PAUSE_DRIVER = r"""
#include <fcntl.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int ioctl(int fd, unsigned long request, struct ifreq *argument)
{
    struct ethtool_pauseparam *pause = request == SIOCETHTOOL ? (void *)argument->ifr_data : NULL;

    if (!pause || (pause->cmd != ETHTOOL_GPAUSEPARAM && pause->cmd != ETHTOOL_SPAUSEPARAM))
        return syscall(SYS_ioctl, fd, request, argument);
    int file = open(getenv("PAUSE_FILE"), O_RDWR | O_APPEND);

    lseek(file, -12, SEEK_END);
    if (pause->cmd == ETHTOOL_GPAUSEPARAM)
        read(file, &pause->autoneg, 12);
    else
        write(file, &pause->autoneg, 12);
    return close(file);
}
"""


class Findings:
    def __init__(self, host, *words, prefix=(), **options):
        result = host.run(*prefix, "ttpcli", "doctor", "--json", *words, status=None, **options)
        report = json.loads(result.stdout)
        self.all = report["findings"]
        assert result.returncode == bool(report["problems"]) and not result.stderr
        assert all(("remedy" in entry) == (entry["level"] != "ok") for entry in self.all)

    def at(self, level):
        """{check: all its words} of those at one level."""
        return {entry["check"]: " ".join(entry.values()) for entry in self.all
                if entry["level"] == level}


def write_config(net, **keys):
    (net.directory / "ttpd.json").write_text(
        json.dumps({"version": 1, "node": "gpu1", "state-dir": "state", **keys}))
    return "--config", "ttpd.json"


def test_a_sound_node_has_no_findings_and_is_not_disturbed(make_lab):
    lab = make_lab(pair_fabric(), direct=True)
    events = lab.json("events")
    findings = Findings(lab["gpu1"])
    assert findings.at("ok").keys() == {"ttpd", "settings", "kernel", "privileges", "memlock",
                                        "port", "driver", "xdp", "queues", "mtu", "pause",
                                        "workers", "manager", "fabricmgr"}
    assert {entry["level"] for entry in findings.all} == {"ok"}
    assert "native" in findings.at("ok")["driver"]

    # As if no daemon ran: its program is then a stranger's, and the manager is asked directly.
    findings = Findings(lab["gpu1"], "--config", lab["gpu1"].rundir / "ttpd.json",
                        env={"TTP_RUNDIR": "/nonexistent"})
    assert "another XDP program" in findings.at("problem")["xdp"]
    assert "would let gpu1 in" in findings.at("ok")["manager"]
    assert lab.json("events") == events and lab["gpu1"].counter("link-failures") == 0

    lab.kill("manager")
    wait_for(lambda: "not connected" in Findings(lab["gpu1"]).at("problem").get("manager", ""))


def test_it_finds_what_is_wrong_with_interfaces(net):
    a, b = net.host("a"), net.host("b")
    net.cable(a, "many", b, "p0", queues=8)
    net.cable(a, "unplugged", b, "p1")
    b.run("ip", "link", "set", "p1", "down")
    a.run("ip", "link", "add", "br0", "mtu", 9000, "type", "bridge")
    before = a.run("ip", "-d", "link", "show", "br0").stdout

    assert "ethtool -L many" in Findings(a, "many").at("warning")["queues"]
    assert "no carrier" in Findings(a, "unplugged").at("problem")["port"]
    assert "no such interface" in Findings(a, "absent").at("problem")["port"]
    warnings = Findings(a, "br0").at("warning")
    assert "generic" in warnings["driver"] and "mtu" not in warnings
    assert a.run("ip", "-d", "link", "show", "br0").stdout == before
    assert "-> ip link" in a.cli("doctor", "absent", status=1).stdout


def test_it_compares_a_running_node_with_its_fabric(net):
    a = net.host("a")
    net.cable(a, "p0", net.host("b"), "p0")
    fabric = Fabric(mtu=3000).endpoint("gpu1").switch("sw1", managed=False).link("gpu1", "sw1")
    fabric.tree["link"][0]["a"]["pause"] = True
    manager = Manager(net, fabric).up()
    a.start_daemon(*write_config(net, io="generic",
                                 manager=f"unix:{manager.rundir}/fabricmgr-nodes.sock"))
    wait_for(lambda: "cannot switch pause frames on" in a.daemon.errors)
    warnings = Findings(a).at("warning")
    assert "ip link set p0 mtu 3000" in warnings["mtu"] and "generic" in warnings["driver"]
    assert "has no pause frames" in warnings["pause"]
    assert "nsenter" in Findings(net.local, env={"TTP_RUNDIR": str(a.rundir)}).at("note")["port"]


def test_it_judges_privileges_and_locked_memory(pair, local):
    powerless = "prlimit", "--memlock=65536", "setpriv", "--bounding-set=-all"
    problems = Findings(local, prefix=powerless).at("problem")
    assert "CAP_NET_ADMIN CAP_NET_RAW CAP_BPF" in problems["privileges"]
    assert "CAP_IPC_LOCK" in problems["memlock"]
    # What counts is the daemon's, if one runs.
    assert not Findings(pair[0], prefix=powerless).at("problem")

    user = "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"
    assert "privileges" in Findings(local, prefix=user).at("note")
    findings = Findings(pair[0], "p0", prefix=user)
    assert findings.at("problem").keys() == {"ttpd"} and "perhaps" in findings.at("note")["xdp"]


def test_it_checks_certificates_and_the_way_to_the_manager(net, local):
    home, port = net.directory, free_port()
    for ca in "ca", "other":
        local.cli("cert", "init", "--ca", ca)
    local.cli("cert", "issue", "manager", "localhost", "--ca", "ca")
    local.cli("cert", "issue", "node", "gpu1", "gpu2", "--ca", "ca", "--days", 10)

    def examine(**keys):
        keys = {"tls": "gpu1", "manager": f"tls://localhost:{port}", **keys}
        return Findings(local, *write_config(net, **keys))

    assert "refused" in examine().at("problem")["manager"]
    manager = Manager(net, pair_fabric(), "--tls", "localhost", "--node-listen",
                      f"127.0.0.1:{port}").up()
    findings = examine()
    assert "expires in 10 days" in findings.at("warning")["certificate"]
    assert "would let gpu1 in" in findings.at("ok")["manager"]
    assert len(manager.api.call("events")["event"]) == len(manager.api.events("manager-started")) \
        + len(manager.api.events("config-changed"))

    findings = examine(manager=["unix:/nonexistent/ttp", f"tls://localhost:{port}"])
    assert "No such file" in findings.at("warning")["manager"] and not findings.at("problem")
    assert "node gpu2" in examine(tls="gpu2").at("problem")["certificate"]
    assert "No such file" in examine(tls="absent").at("problem")["certificate"]
    assert "colour" in examine(colour="red").at("problem")["settings"]
    for file, source, fault in (("key.pem", "gpu2/key.pem", "not the unencrypted key"),
                                ("ca.pem", "other/ca.pem", "not issued by"),
                                ("cert.pem", "ttpd.json", "no certificate")):
        shutil.copytree(home / "gpu1", home / "broken", dirs_exist_ok=True)
        shutil.copy(home / source, home / "broken" / file)
        assert fault in examine(tls="broken").at("problem")["certificate"]
    local.cli("cert", "revoke", "gpu1", "--ca", "ca")
    assert "revoked" in examine().at("problem")["manager"]
    shutil.copy(home / "ca/crl.pem", home / "gpu1")
    assert "revoked" in examine().at("problem")["certificate"]


def test_pause_frames_follow_the_model_and_are_otherwise_left_alone(net):
    a = net.host("a")
    # The driver runs inside ttpd, which may write nowhere else.
    file = a.rundir / "pause"
    net.cable(a, "p0", net.host("b"), "p0")
    a.run("cc", "-w", "-shared", "-fPIC", "-xc", "-o", "driver.so", "-", input=PAUSE_DRIVER)
    env = {"LD_PRELOAD": str(net.directory / "driver.so"), "PAUSE_FILE": str(file),
           "ASAN_OPTIONS": "verify_asan_link_order=0"}
    file.write_bytes(b"\1\0\0\0" * 3)
    fabric = Fabric().endpoint("gpu1").switch("sw1", managed=False).link("gpu1", "sw1")
    manager = Manager(net, fabric).up()
    a.start("ttpd", *write_config(net, manager=f"unix:{manager.rundir}/fabricmgr-nodes.sock"),
            env=env)
    wait_for(lambda: manager.api.state("link")["l1"]["state"] == "up")

    def changes_after(**leaves):
        """Negotiation, rx and tx of each change so far."""
        fabric.tree["link"][0]["a"] = {"node": "gpu1", "port": "p0", **leaves}
        assert "late" not in manager.api.apply(fabric)
        return list(file.read_bytes()[12::4])

    assert changes_after() == []
    assert "negotiated" in Findings(a, env=env).at("note")["pause"]
    assert changes_after(pause=False) == [0, 0, 0]
    assert changes_after() == changes_after(pause=False) == [0, 0, 0]
    assert changes_after(pause=True) == [0, 0, 0, 0, 1, 1]
    assert "rx on, tx on" in Findings(a, env=env).at("ok")["pause"]
    file.write_bytes(bytes(12))
    assert "configured on" in Findings(a, env=env).at("warning")["pause"]
