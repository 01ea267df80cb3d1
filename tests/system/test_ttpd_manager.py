"""A node and its manager: slices, the stored one, live changes, TLS, LLDP and miswiring."""

import json
import signal
import socket
import time

import pytest

from base_peer import cabled_hosts
from harness import Fabric, pair_fabric, star_fabric, wait_for
from node_tools import (TTP, Transfer, base_frame, ip, ping, port_of, sent_by_port, transfer,
                        wait_count, wait_state, write_config)

SELF = {"fabric": "f", "name": "gpu1", "id": 1, "role": "endpoint", "pod": "train"}
PORT = {"index": 0, "link": "l1", "bundle": 2,
        "neighbour": {"name": "dev", "id": 2, "port": "p0", "role": "endpoint", "managed": False}}
TABLES = {"node": {"self": SELF}, "ports": {"p0": PORT},
          "routes": {"2": {"hops": [{"port": "p0"}]}},
          "peers": {"2": {"name": "dev", "managed": False}}}


class StandInManager:
    """Speaks the manager's side by hand, to one node."""

    def __init__(self, net, **config):
        self.node, self.far = cabled_hosts(net)
        self.listener = socket.socket(socket.AF_UNIX)
        net.on_close(self.listener.close)
        self.listener.bind(str(net.directory / "m.sock"))
        self.listener.listen()
        self.listener.settimeout(10)
        self.config = write_config(self.node, node="gpu1", manager=f"unix:{net.directory}/m.sock",
                                   **config)
        self.stored = self.node.rundir / "state" / "slice.json"
        self.node.start_daemon("--config", self.config)

    def accept(self, epoch=5, version=1):
        self.socket, _ = self.listener.accept()
        self.node.network.on_close(self.socket.close)
        self.socket.settimeout(10)
        self.lines = self.socket.makefile()
        hello = self.expect("hello")
        self.send(type="welcome", version=version, store="s", epoch=epoch)
        return hello

    def send(self, **message):
        self.socket.sendall(json.dumps(message).encode() + b"\n")

    def expect(self, kind):
        return next(m for m in map(json.loads, self.lines) if m["type"] == kind)

    def slice(self, tables, generation=1, base=0):
        self.send(type="slice", version=1, store="s", epoch=5, generation=generation, base=base,
                  tables=tables)
        ack = self.expect("ack")
        assert ack["generation"] == generation
        return ack.get("error")

    def restart_node(self):
        self.node.daemon.stop()
        return self.node.start_daemon("--config", self.config)


def test_a_node_without_a_slice_passes_nothing_but_reports_what_it_sees(net):
    manager = StandInManager(net, ports=["p0", "p7"], id=1, role="endpoint")
    hello = manager.accept()
    assert (hello["name"], hello["id"]) == ("gpu1", 1)
    assert hello["ports"]["p7"] == {"state": "down", "mode": "closed",
                                    "reason": "no such interface"}
    manager.far.raw("p0", TTP).send(base_frame(2, 1))
    wait_count(manager.node, "dropped-no-slice", 1)
    assert "no configuration" in manager.node.cli("recv", status=1).stderr
    manager.far.start_daemon("--id", 9, "--port", "p0")
    wait_for(lambda: manager.expect("state")["ports"]["p0"].get("neighbour", {}).get("id") == 9)


def test_a_bad_slice_is_refused_whole_and_unknown_things_are_ignored(net):
    manager = StandInManager(net)
    manager.accept()
    assert manager.slice({**TABLES, "future": {"x": {}}}) is None
    moved = {"node": {"self": {**SELF, "pod": "other"}}}
    assert "p9" in manager.slice({**moved, "routes": {"2": {"hops": [{"port": "p9"}]}}}, 2, 1)
    assert "generation 7" in manager.slice(moved, 8, 7)
    assert "64 ports" in manager.slice({"ports": {f"e{n}": PORT for n in range(64)}}, 9, 1)
    assert (manager.node.stats()["pod"], manager.node.stats()["generation"]) == ("train", 1)
    assert json.loads(manager.stored.read_text())["generation"] == 1
    manager.send(type="future")
    manager.send(type="request", id=4, method="ping", params={})
    assert manager.expect("reply")["id"] == 4


def test_a_deposed_manager_and_another_version_are_refused(net):
    manager = StandInManager(net)
    manager.accept()
    manager.slice(TABLES)
    manager.restart_node()
    manager.accept(epoch=4)
    assert "epoch 5" in manager.expect("error")["message"]
    manager.accept(version=2)
    assert "version 2, and this ttpd version 1" in manager.expect("error")["message"]
    manager.accept(epoch=6)
    wait_for(lambda: manager.node.stats()["manager"] == "connected")


def test_a_dismissed_node_pauses_before_it_dials_again(net):
    manager = StandInManager(net)
    manager.accept()
    manager.slice(TABLES)
    dismissed = time.monotonic()
    manager.send(type="error", message="another host has connected as gpu1")
    manager.accept()
    assert time.monotonic() - dismissed > 0.4


@pytest.mark.parametrize("damage, cause", [
    (lambda text: text[:50], "line 1"),
    (lambda text: text.replace('"version":1', '"version":2'), "version 2"),
    (lambda text: text.replace("gpu1", "gpu9"), "for node gpu9"),
], ids=["cut", "newer", "another node's"])
def test_an_unusable_stored_slice_is_reported_and_kept(net, damage, cause):
    manager = StandInManager(net)
    manager.accept()
    manager.slice(TABLES)
    damaged = damage(manager.stored.read_text())
    manager.stored.write_text(damaged)
    assert cause in manager.restart_node().errors
    assert manager.node.stats()["id"] == 0
    manager.accept()
    manager.slice(TABLES)
    assert manager.stored.with_suffix(".json.refused").read_text() == damaged


def test_a_full_disk_leaves_no_outdated_slice_behind(net):
    manager = StandInManager(net)
    state = manager.stored.parent
    net.local.run("mount", "-t", "tmpfs", "-o", "size=4k", "tmpfs", state)
    net.on_close(net.local.run, "umount", "--lazy", state)
    manager.restart_node()
    manager.listener.accept()[0].close()
    manager.accept()
    manager.slice(TABLES)
    assert manager.stored.exists()
    assert manager.slice({"node": {"self": {**SELF, "pod": "other"}}}, 2, 1) is None
    assert manager.node.stats()["pod"] == "other"
    assert not manager.stored.exists() and "No space" in manager.node.daemon.errors


def test_a_node_that_leaves_the_fabric_lets_go_of_ports_and_applications(net):
    manager = StandInManager(net)
    manager.accept()
    manager.slice(TABLES)
    receiver = manager.node.start("ttpcli", "recv")
    wait_for(lambda: manager.node.stats()["applications"])
    manager.slice({}, 2)
    receiver.finish(1)
    assert "pod" in receiver.errors
    assert "xdp" not in manager.node.run("ip", "link", "show", "p0").stdout
    manager.slice(TABLES, 3)
    wait_state(manager.node, "up")


def counters(lab, nodes, name):
    return [lab[node].counter(name) for node in nodes]


def test_nodes_restart_without_the_manager_and_nothing_flaps_when_it_returns(make_lab):
    fabric, nodes = star_fabric(rate_mbps=200), ("gpu1", "gpu2", "sw1")
    fabric.tree["health"] = {"hello-ms": 1000}
    lab = make_lab(fabric)
    lab.kill("manager")
    for node in "sw1", "gpu2":
        lab.kill(node)
        lab.revive(node)
    stream = Transfer(lab["gpu1"], lab["gpu2"], "gpu2").advance()
    failures = counters(lab, nodes, "link-failures")
    replayed = lab["gpu1"].counter("frames-replayed")
    lab.revive("manager")
    wait_for(lambda: set(lab.link_states().values()) == {"up"})
    stream.advance().finish()
    assert counters(lab, nodes, "link-failures") == failures
    assert lab["gpu1"].counter("frames-replayed") == replayed


def test_ports_and_pods_change_beside_a_transfer_that_loses_no_frame(net, make_lab):
    lab = make_lab(star_fabric(("train", "train", "other"), rate_mbps=200))
    stream = Transfer(lab["gpu1"], lab["gpu2"], "gpu2").advance()
    net.cable(lab["gpu3"], "extra", lab["sw1"], "extra")
    lab.cli("link", "add", "new", "gpu3:extra", "sw1:extra")
    lab.cli("link", "remove", "l3")
    assert list(sent_by_port(lab["sw1"])) == ["p0", "p1", "extra"]
    receiver = lab["gpu3"].start("ttpcli", "recv")
    wait_for(lambda: lab["gpu3"].stats()["applications"])
    lab.cli("pod", "move", "train", "gpu3")
    receiver.finish(1)
    ping(lab["gpu3"], "gpu2")
    lab.cli("pod", "remove", "train", "gpu3")
    lab["gpu2"].cli("ping", 3, status=1)
    stream.advance().finish()
    assert lab["gpu1"].counter("frames-replayed") == 0


def start_manager(net, host, fabric, *options):
    (net.directory / "fabric.json").write_text(json.dumps(fabric.document()))
    host.start("fabricmgr", "--state", "store", "--fabric", "fabric.json", *options)
    wait_for((host.rundir / "fabricmgr.sock").exists)


def start_node(net, host, name):
    host.start_daemon("--config", write_config(
        host, node=name, manager=f"unix:{net.local.rundir}/fabricmgr-nodes.sock"))


def test_slice_files_run_a_fabric_with_no_manager_and_are_read_again(net):
    start_manager(net, net.local, star_fabric())
    hosts = {name: net.host(name) for name in ("gpu1", "gpu2", "sw1")}
    net.cable(hosts["gpu1"], "p0", hosts["sw1"], "p0")
    net.cable(hosts["gpu2"], "p0", hosts["sw1"], "p1")
    for name, host in hosts.items():
        net.local.cli("config", "slice", name, "--output", host.rundir / "slice")
        host.start_daemon(*(("--slice", host.rundir / "slice") if name == "sw1" else
                            ("--config", write_config(host, slice="slice"))))
    transfer(hosts["gpu1"], hosts["gpu2"], "gpu2")

    switch = hosts["sw1"]
    (switch.rundir / "slice").write_text("{")
    switch.daemon.send_signal(signal.SIGHUP)
    wait_for(lambda: "the old slice stays" in switch.daemon.errors)
    ping(hosts["gpu1"], "gpu2")
    net.local.cli("pod", "remove", "train", "gpu2", status=None)
    net.local.cli("config", "slice", "sw1", "--output", switch.rundir / "slice")
    switch.daemon.send_signal(signal.SIGHUP)
    hosts["gpu1"].start("ttpcli", "ping", "gpu2", "--count", 100)
    wait_for(lambda: switch.counter("dropped-other-pod"))


def test_swapped_cables_are_miswired_carry_nothing_and_heal(net):
    start_manager(net, net.local, pair_fabric().link("gpu1", "gpu2"))
    a, b = net.host("a"), net.host("b")
    net.cable(a, "p0", b, "p1")
    net.cable(a, "p1", b, "p0")
    start_node(net, a, "gpu1")
    start_node(net, b, "gpu2")
    assert "goes to gpu2 port p1" in wait_state(a, "miswired")["problem"]
    wait_for(lambda: [link["state"] for link in net.local.json("link", "list")] == ["miswired"] * 2)
    a.raw("p0", TTP).send(base_frame(1, 2))
    wait_count(b, "dropped-port-not-in-service", 1)
    waiting = a.start("ttpcli", "ping", "gpu2", "--count", 1)
    wait_for(lambda: a.stats()["applications"])
    assert a.counter("frames-sent") == b.counter("frames-received") == 0
    ip(b, "link set p0 down", "link set p1 down", "link set p0 name swap", "link set p1 name p0",
       "link set swap name p1", "link set p0 up", "link set p1 up")
    waiting.finish()
    wait_state(a, "up", "p1")


def test_a_cable_that_ends_at_a_commodity_switch_instead_is_miswired(net):
    start_manager(net, net.local, pair_fabric())
    near, far = cabled_hosts(net)
    start_node(net, near, "gpu1")
    wait_state(near, "training")
    far.raw("p0").send(bytes.fromhex("0180c200000e 020000000009 88cc 0207 04 020000000009")
                       + b"\x04\x07\x05Eth1/7" + b"\x06\x02\x00\x78" + b"\x0a\x03tor"
                       + b"\x0e\x04\x00\x04\x00\x04" + bytes(20))
    assert "goes to tor port Eth1/7" in wait_state(near, "miswired")["problem"]
    wait_for(lambda: "tor:Eth1/7" in net.local.cli("link", "show", "l1").stdout)


def test_a_node_dials_over_mutual_tls_and_tries_each_manager(net):
    host = net.host("a")
    host.cli("cert", "init", "--ca", "ca")
    host.cli("cert", "issue", "manager", "m", "--host", "localhost", "--ca", "ca", "--out", "m")
    host.cli("cert", "issue", "node", "gpu1", "--ca", "ca", "--out", "gpu1")
    start_manager(net, host, Fabric().endpoint("gpu1"), "--tls", "m", "--node-listen", "127.0.0.1")
    managers = ["tls://127.0.0.1:1", "tls://127.0.0.1", "tls://localhost:7420"]
    daemon = host.start_daemon("--config", write_config(
        host, node="gpu1", manager=managers, tls=str(net.directory / "gpu1")))
    wait_for(lambda: host.stats()["id"] == 1)
    assert "connected to the manager at tls://localhost:7420" in daemon.errors
    assert "127.0.0.1:1: Connection refused" in daemon.errors
    assert "mismatch" in daemon.errors


def test_lldpd_sees_us_and_we_see_it(net):
    near, far = cabled_hosts(net)
    (net.directory / "lldpd.conf").write_text("configure system hostname tor-7\n"
                                              "configure lldp portidsubtype ifname\n")
    control = net.directory / "lldpd.sock"
    near.start_daemon("--config", write_config(near, node="gpu1", ports="p0"))
    far.start("lldpd", "-d", "-u", control, "-O", net.directory / "lldpd.conf",
              "-p", net.directory / "lldpd.pid")
    wait_for(lambda: port_of(near).get("lldp", {}).get("system") == "tor-7")
    assert port_of(near)["lldp"]["port"] == "p0"

    def neighbours():
        return far.run("lldpcli", "-u", control, "-f", "keyvalue", "show", "neighbors").stdout

    wait_for(lambda: "chassis.name=gpu1" in neighbours() and "port.ifname=p0" in neighbours())
    near.daemon.terminate()
    wait_for(lambda: "gpu1" not in neighbours())
