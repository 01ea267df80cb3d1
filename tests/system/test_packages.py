"""The packages on Debian 12, with its own kernel and systemd.

The tests are one story on three machines, in this order. They type the guides word for word, and
only give the fabric more patient hellos.
"""

import re
import shlex

import pytest

from harness import TOP, guide, packages, wait_for
from harness.machine import PATIENCE, Site, disk

pytestmark = [pytest.mark.long, pytest.mark.foreign]

UNITS = "ttpd", "fabricmgr"
# What a reader would type again until the daemons have got there.
SETTLING = "ttpcli status", "ttpcli link list", "journalctl"
# An emulated machine can stand still for seconds, and that is no fault of its cable.
SLOW_DOWN = """import json; fabric = json.load(open("fabric.json"))
fabric["ttp-fabric:fabric"]["health"] = {"hello-ms": 500, "misses": 20, "flap-penalty": 0}
json.dump(fabric, open("fabric.json", "w"))"""


def eventually(condition, what="the condition"):
    return wait_for(condition, what, PATIENCE / 2)


def follow(site, page, heading=None):
    for name, command, shown in guide.steps(page, heading):
        machine = site[name]
        if command.endswith("&"):
            machine.start(command[:-1])
        elif shown and command.startswith(SETTLING):
            eventually(lambda: shown in machine.output(command, status=None), shown)
        else:
            assert shown in machine.output(command)
        if command.startswith("ttpcli topo"):
            machine.run(f"python3 -c {shlex.quote(SLOW_DOWN)}")


@pytest.fixture(scope="module")
def site(module_net):
    site = Site(module_net, disk(packages.dependencies()))
    for machine in site.values():
        machine.copy_in([*packages.files(packages.built()), TOP / "tests/system/stall_worker.py"],
                        ".")
    follow(site, "getting-started.md")
    return site


def status(site):
    reply = site["gpu1"].run("ttpcli status", status=None)
    return reply.stdout + reply.stderr


def await_health(site):
    eventually(lambda: "site: healthy" in status(site) and "links    3: 3 up" in status(site),
               "a healthy fabric")


def receive(machine):
    """For 10 s after the guide's transfer, the service is held for root."""
    def listening():
        receiver = machine.start("ttpcli recv | sha256sum", user="bob")
        eventually(lambda: receiver.poll() is not None or machine.json("stats")["applications"],
                   "the receiver")
        assert receiver.poll() is None or "kept for another user" in receiver.errors
        return receiver.poll() is None and receiver

    return eventually(listening, "the service")


def send(machine, to, receiver):
    digest = machine.output("head -c 4M /dev/urandom >/tmp/data; sha256sum </tmp/data")
    machine.run(f"ttpcli send {to} /tmp/data", user="bob")
    assert receiver.finish(timeout=PATIENCE).decode().strip() == digest


def transfer(site):
    """From gpu1 to gpu2, as an ordinary user."""
    await_health(site)
    send(site["gpu1"], "gpu2", receive(site["gpu2"]))


def await_successor(machine, unit, pid):
    eventually(lambda: machine.unit(unit, "MainPID") not in (pid, "0") and
               machine.unit(unit, "ActiveState") == "active", f"the next {unit}")


def test_an_ordinary_user_moves_data_on_debians_kernel(site):
    gpu1 = site["gpu1"]
    assert gpu1.output("uname -r").startswith("6.1.")
    transfer(site)
    assert gpu1.json("stats", user="bob")["ports"][0]["mode"] == "native"
    for unit, capabilities in ("ttpd", 0x8000007000), ("fabricmgr", 0):
        process = gpu1.output(f"cat /proc/{gpu1.unit(unit, 'MainPID')}/status")
        assert f"CapEff:\t{capabilities:016x}" in process and "Uid:\t0\t" not in process
        report = gpu1.output(f"systemd-analyze security {unit}")
        assert float(re.search(r"exposure level .*: ([\d.]+)", report)[1]) <= 3.0
        assert gpu1.unit(unit, "NRestarts") == "0"
        assert gpu1.output(f"/usr/sbin/{unit} --version") == f"{unit} {packages.version()}"
    assert "ttp_send" in gpu1.output("apt-get install -y ./libttp-dev_*.deb >&2; man ttp_open")


def test_the_sandbox_leaves_monitoring_and_remote_memory_working(site):
    gpu1 = site["gpu1"]
    assert "problem" not in gpu1.output("ttpcli doctor | cut -d ' ' -f 1")
    assert "ttpd_" in gpu1.output("ttpcli metrics", user="bob")
    api = "curl --fail --unix-socket /run/ttp/fabricmgr.sock http://localhost"
    assert "ttp_link_" in gpu1.output(f"{api}/metrics", user="alice")
    assert "eth1" in gpu1.output(f"{api}/restconf/data/ietf-interfaces:interfaces", user="alice")
    server = site["gpu2"].start("sh -c 'echo $$; exec ttpcli perf serve'", user="bob")
    eventually(lambda: site["gpu2"].json("stats")["applications"], "the server")
    for test in "put", "atomic":
        assert gpu1.json(f"perf {test} gpu2 --time 0.5", user="bob")["ops-per-second"] > 0
    site["gpu2"].run(f"kill {int(server.output.split()[0])}")
    server.wait(PATIENCE)


def set_mtu(site, mtu):
    """On the switch, on every host, and in the fabric."""
    for name, machine in site.items():
        site.lan.run("ip", "link", "set", f"{name}-eth1", "mtu", mtu)
        machine.run(f"ip link set eth1 mtu {mtu}")
    edit = ('import json, sys; fabric = json.load(sys.stdin); '
            f'fabric["ttp-fabric:fabric"]["mtu"] = {mtu}; json.dump(fabric, sys.stdout)')
    site["gpu1"].run(f"ttpcli config show | python3 -c {shlex.quote(edit)} >mtu.json;"
                     "ttpcli config apply mtu.json")


def test_debians_kernel_has_no_jumbo_frames_and_the_daemon_says_so(site):
    gpu1 = site["gpu1"]
    # A driver that has attached XDP natively may not take a large MTU.
    for machine in site.values():
        machine.run("systemctl stop ttpd")
        machine.run("ip link set eth1 mtu 9000; systemctl start ttpd")
    set_mtu(site, 9000)
    eventually(lambda: "mtu      3400 on gpu[1-3]" in status(site), "the smaller frames")
    await_health(site)
    before = gpu1.json("stats")["counters"]
    transfer(site)
    stats = gpu1.json("stats")
    assert stats["ports"][0]["max-frame"] == 3414 and not stats["counters"]["dropped-too-long"]
    assert stats["counters"]["frames-sent"] - before["frames-sent"] < (4 << 20) / 1500
    assert "uses an MTU of 3400, not 9000" in gpu1.output("journalctl -u ttpd")
    assert "no multi-buffer AF_XDP" in gpu1.output("ttpcli doctor", status=None)
    set_mtu(site, 1500)
    for machine in site.values():
        machine.run("systemctl restart ttpd")
    await_health(site)


def test_the_program_for_switches_loads_with_the_services_capabilities(site):
    script = """cd "$(mktemp -d)"; ip link add p0 type veth peer name p1; : >log
        TTP_RUNDIR=$PWD setpriv --bounding-set=-all,+net_admin,+net_raw,+bpf,+ipc_lock \\
            ttpd --id 9 --port p0 --xdp-forwarding >log 2>&1 &
        while kill -0 $! && ! grep -q "port p0" log; do sleep 0.2; done
        kill $!; wait; cat log"""
    assert "port p0: open in" in site["gpu3"].output(f"unshare --net sh -c {shlex.quote(script)}")


def test_each_group_may_do_only_its_own(site):
    gpu1 = site["gpu1"]
    assert "join the group ttp" in gpu1.run("ttpcli stats", user="eve", status=1).stderr
    for command in "capture eth1 /dev/null --count 1", "restart", "status", "pod create mine":
        assert "ttp-admin" in gpu1.run(f"ttpcli {command}", user="bob", status=1).stderr
    for command in "capture eth1 /dev/null --count 1", "status", "pod create hers", "stats":
        gpu1.run(f"ttpcli {command}", user="alice")
    for user in "alice", "bob":
        for path in "/etc/ttp/tls/key.pem", "/var/lib/ttp/manager/store.db":
            gpu1.run(f"test -r {path}", user=user, status=1)
        gpu1.run("touch /run/ttp/mine", user=user, status=1)


def test_the_journal_has_fields_and_keeps_text_as_text(site):
    gpu1 = site["gpu1"]
    follow(site, "operations.md", "Logs")
    gpu1.run("ttpcli pod create odd --owner \"$(printf 'x\\nPRIORITY=0\\n<0>y')\"")
    gpu1.run("ttpcli pod delete odd")
    gpu1.run("cp /etc/ttp/ttpd.json good.json")
    pid = gpu1.unit("ttpd", "MainPID")
    gpu1.run(r"""printf %s '{"x\nPRIORITY=0\n<0>y": 1}' >/etc/ttp/ttpd.json""")
    gpu1.run("systemctl reload ttpd", status=1)
    gpu1.run("mv good.json /etc/ttp/ttpd.json; systemctl reload ttpd fabricmgr")
    entries = gpu1.journal("-u ttpd -u fabricmgr")
    odd = [entry for entry in entries if "PRIORITY=0" in entry["MESSAGE"]]
    assert odd and all("<0>y" in entry["MESSAGE"] for entry in odd)
    assert {"_TRANSPORT": "journal", "PRIORITY": "3"}.items() <= odd[-1].items()
    assert not any("\n" in entry["MESSAGE"] or entry["PRIORITY"] == "0" for entry in entries)
    assert gpu1.unit("ttpd", "MainPID") == pid


def test_the_pod_is_encrypted_from_here_on(site):
    gpu1 = site["gpu1"]
    await_health(site)
    pod = gpu1.json("stats")["pod"]
    gpu1.run(f"ttpcli pod encrypt {pod} on")
    assert site["gpu2"].json("stats")["encryption"]["state"] == "on"
    transfer(site)


def test_kill_9_is_survived(site):
    gpu1 = site["gpu1"]
    for unit, other in UNITS, UNITS[::-1]:
        pid = gpu1.unit(unit, "MainPID")
        gpu1.run(f"kill -9 {pid}; test -S /run/ttp/{other}.sock")
        await_successor(gpu1, unit, pid)
        transfer(site)
    gpu1.run("systemctl stop fabricmgr")
    send(gpu1, "gpu2", receive(site["gpu2"]))
    gpu1.run("systemctl start fabricmgr")


def test_a_stuck_worker_is_replaced(site):
    gpu2 = site["gpu2"]
    pid = gpu2.unit("ttpd", "MainPID")
    gpu2.start(f"python3 stall_worker.py {pid}")
    await_successor(gpu2, "ttpd", pid)
    log = gpu2.output("journalctl -u ttpd")
    assert "the worker is stuck" in log and "Watchdog timeout" in log
    transfer(site)


def test_a_node_starts_before_its_port_and_on_its_managers_socket(site):
    gpu1 = site["gpu1"]
    card = gpu1.output("basename $(readlink /sys/class/net/eth1/device)")
    gpu1.run(f"systemctl stop ttpd; echo {card} >/sys/bus/virtio/drivers/virtio_net/unbind;"
             """echo '{"node": "gpu1"}' >/etc/ttp/ttpd.json; systemctl start ttpd""")
    assert gpu1.json("stats")["ports"][0]["mode"] == "closed"
    gpu1.run(f"echo {card} >/sys/bus/virtio/drivers/virtio_net/bind")
    transfer(site)
    assert gpu1.unit("ttpd", "NRestarts") == "0"


def test_a_cable_is_replaced(site):
    follow(site, "operations.md", "Replacing a cable")
    await_health(site)
    site["gpu3"].run("ttpcli ping gpu1 --count 1", user="bob")


def test_an_upgrade_spares_a_node_that_is_in_use(site):
    gpu1, gpu2, gpu3 = site.values()
    old, new = packages.version(), f"{packages.version()}.1"
    newer = packages.build_next(site.directory / "next")
    for machine in site.values():
        machine.copy_in(newer, "new")
    kept = "cat /etc/ttp/*.json; ttpcli config show; ttpcli config history --json"
    before, pid = gpu1.output(kept), gpu2.unit("ttpd", "MainPID")
    receiver = receive(gpu2)

    follow(site, "operations.md", "Upgrading")
    await_health(site)
    assert gpu2.unit("ttpd", "MainPID") == pid and gpu1.output(kept) == before
    assert "fabricmgr" not in gpu3.output("dpkg-query --show")
    assert gpu1.json("status").items() >= {
        "software": new, "versions": {new: ["gpu1", "gpu3"], old: ["gpu2"]}}.items()
    assert "application is attached" in gpu2.run("ttpcli restart", status=1).stderr
    send(gpu1, "gpu2", receiver)

    follow(site, "operations.md", "Finishing an upgrade")
    eventually(lambda: f"ttpd     {new} on gpu[1-3]" in status(site))
    assert "pending" not in status(site)
    transfer(site)


def test_a_backup_brings_a_lost_manager_back(site):
    gpu1 = site["gpu1"]
    before = gpu1.output("ttpcli config show; ttpcli cert list")
    follow(site, "operations.md", "Backup")
    gpu1.run("systemctl restart fabricmgr")
    await_health(site)
    gpu1.run("ttpcli pod remove train gpu2")
    gpu1.run("rm -r /var/lib/ttp/manager/* /etc/ttp/ca /etc/ttp/manager /etc/ttp/fabricmgr.json")
    follow(site, "operations.md", "Restore")
    assert gpu1.output("ttpcli config show; ttpcli cert list") == before
    transfer(site)


def test_a_reboot_is_survived(site):
    site["gpu1"].reboot()
    transfer(site)
    for unit in UNITS:
        assert f"{unit}.service: Failed" not in site["gpu1"].output(
            f"journalctl --boot=-1 -n 8 -u {unit}; journalctl --boot -u {unit}")


def test_removal_keeps_the_data_and_a_purge_only_the_certificates(site):
    gpu1 = site["gpu1"]
    gpu1.run("apt-get remove -y ttpd fabricmgr")
    assert [gpu1.unit(unit, "ActiveState") for unit in UNITS] == ["inactive"] * 2
    assert "xdp" not in gpu1.output("ip link show eth1")
    gpu1.run("ls /etc/ttp/ttpd.json /var/lib/ttp/manager/store.db")
    gpu1.run("apt-get purge -y ttpd fabricmgr; test ! -e /var/lib/ttp")
    assert gpu1.output("ls /etc/ttp").split() == ["ca", "manager", "tls"]
