"""Two managers on three etcd members, and real nodes whose traffic is checked."""

import contextlib
import itertools
import json
import socket
import threading

import pytest

from harness import Fabric, wait_for
from harness.manager import StandIn
from harness.standby import (SharedManager, Site, cut_off, cut_off_from_etcd, freeze, frozen,
                             killed, wake)
from node_tools import Transfer, write_config
from test_trees import join, same_tree


class Cluster:
    """gpu1 and gpu2 have a direct cable, and a detour over sw1 that only a manager can order."""

    def __init__(self, network):
        self.site = Site(network)
        fabric = Fabric(health={"hello-ms": 1000}).endpoint("gpu1").endpoint("gpu2").switch("sw1")
        self.nodes = {name: self.site.host(name) for name in ("gpu1", "gpu2", "sw1")}
        for a, b in ("gpu1", "gpu2"), ("gpu1", "sw1"), ("gpu2", "sw1"):
            link = fabric.link(a, b, rate_mbps=40).tree["link"][-1]
            network.cable(self.nodes[a], link["a"]["port"], self.nodes[b], link["b"]["port"])
        self.managers = [SharedManager(self.site, "/f/", fabric).up() for _ in range(2)]
        for manager in self.managers:
            network.on_close(manager.down)
        for name, host in self.nodes.items():
            host.config = write_config(host, node=name, tls=str(self.site.issue("node", name)),
                                       manager=[manager.node_url for manager in self.managers])
            host.start_daemon("--config", host.config)
        self.serial = itertools.count()

    def settled(self):
        """Waits until all is well, and gives the leader and the standby."""
        def roles():
            views = [manager.managers() for manager in self.managers]
            return (sorted(view.get("role", "") for view in views) == ["leader", "standby"]
                    and all(len(view.get("manager", [])) == 2 for view in views) and views)

        views = wait_for(roles, "a leader and a standby", 30)
        self.leader, self.standby = self.managers[::1 if views[0]["role"] == "leader" else -1]
        wait_for(lambda: self.json("status")["healthy"], "a healthy fabric", 30)
        return self.leader, self.standby

    def remote(self):
        """The manager that will fail is the first in the list."""
        return ["--server", f"{self.leader.url},{self.standby.url}", "--tls", "tls-alice"]

    def cli(self, *words, **options):
        return self.site.client.cli(*words, *self.remote(), **options)

    def json(self, *words):
        return json.loads(self.cli("--json", *words).stdout)

    def edit(self, **options):
        name = f"p{next(self.serial)}"
        return name, self.cli("pod", "create", name, **options)

    def pods(self):
        return {pod["name"] for pod in self.json("pod", "list")}

    def epochs(self):
        return {json.loads((host.rundir / "state/slice.json").read_text())["epoch"]
                for host in self.nodes.values()}

    @contextlib.contextmanager
    def traffic(self):
        """No frame may be lost meanwhile: none is sent twice, and all bytes are right."""
        sender = self.nodes["gpu1"]
        transfer = Transfer(sender, self.nodes["gpu2"], "gpu2").advance(1 << 20)
        replayed = sender.counter("frames-replayed")
        yield
        transfer.advance(1 << 20).finish()
        assert sender.counter("frames-replayed") == replayed


class Edits(threading.Thread):
    """Makes pods with ttpcli, one after the other, and notes which were acknowledged."""

    def __init__(self, cluster):
        super().__init__(daemon=True)
        self.cluster, self.done, self.failures = cluster, [], []
        self.stopping = threading.Event()

    def run(self):
        while not self.stopping.wait(0.02):
            name, result = self.cluster.edit(status=None)
            if result.returncode:
                self.failures.append(result.stderr)
            else:
                self.done.append(name)

    def advance(self):
        goal = len(self.done) + 3
        wait_for(lambda: len(self.done) >= goal, "more edits", 30)

    def __enter__(self):
        self.start()
        self.advance()
        return self

    def __exit__(self, *failure):
        self.stopping.set()
        self.join()


@pytest.fixture(scope="module")
def shared(module_net):
    return Cluster(module_net)


@pytest.fixture
def cluster(shared):
    shared.settled()
    return shared


def test_a_standby_says_who_leads(cluster):
    leader, standby = cluster.leader, cluster.standby
    status = cluster.cli("status").stdout
    assert f"leader   {leader.name} at {leader.url}" in status
    assert f"standby  {standby.name} at {standby.url}" in status
    pointer = f"is a standby; the leader is {leader.name} at {leader.url}"
    assert pointer in standby.api.refusal("pod-create", 503, pod="x")
    assert pointer in standby.host.cli("pod", "list", status=1).stderr
    assert standby.api.request("GET", "streams/NETCONF/json")[0] == 503
    with contextlib.closing(StandIn(standby.dial(), "gpu9", {})) as old_node:
        assert pointer in old_node.dismissal()
    for manager, leads in (leader, 1), (standby, 0):
        assert f"\nttp_manager_leader {leads}\n" in manager.host.run(
            "curl", "-s", "--unix-socket", manager.api.path, "http://localhost/metrics").stdout


@pytest.mark.parametrize("fault", [killed, frozen, cut_off,
                                   pytest.param(cut_off_from_etcd, marks=pytest.mark.long)])
def test_a_standby_takes_over_and_neither_an_edit_nor_a_frame_is_lost(cluster, fault):
    old, new = cluster.leader, cluster.standby
    epoch = old.managers()["epoch"]
    follower = cluster.site.client.start("ttpcli", "events", "--follow", *cluster.remote())
    with cluster.traffic(), Edits(cluster) as edits:
        with fault(old):
            epoch_after = new.becomes("leader").managers()["epoch"]
            edits.advance()
            wait_for(lambda: cluster.epochs() == {epoch_after}, "the nodes to follow")
            wait_for(lambda: f"pod {edits.done[-1]}".encode() in follower.output, "the event", 20)
            if fault is cut_off_from_etcd:
                old.becomes("standby")  # only the nodes can have told it
        old.becomes("standby")
        edits.advance()
    follower.stop()
    assert epoch_after > epoch and cluster.settled() == (new, old)
    assert set(edits.done) <= cluster.pods()
    # Only the edit that was under way can fail, and its user is told that its fate is open.
    assert len(edits.failures) <= 1 and all(" may " in text for text in edits.failures)
    revisions = [entry["revision"] for entry in new.api.call("config-history", limit=1000)["entry"]]
    assert sorted(revisions) == list(range(1, len(revisions) + 1))


@pytest.mark.long
def test_a_standby_takes_a_tree_over(cluster):
    endpoints, claims = join([cluster.nodes["gpu1"], cluster.nodes["gpu2"]])
    generation = same_tree(claims)[3]
    with frozen(cluster.leader):
        api = cluster.standby.becomes("leader").api
        wait_for(lambda: [(entry["present"], entry.get("generation"), entry.get("apex"))
                          for entry in api.state().get("context", [])] == [(2, generation, "sw1")],
                 "the new leader to know the tree")
        assert all(claim.is_quiet() for claim in claims)
        for endpoint in endpoints:
            endpoint.close()
        wait_for(lambda: not cluster.nodes["sw1"].stats()["trees"], "the tree to go")
    cluster.leader.becomes("standby")


def test_a_restarted_node_refuses_a_deposed_leader(cluster):
    node, state = cluster.nodes["sw1"], cluster.nodes["sw1"].rundir / "state/slice.json"
    stored = json.loads(state.read_text())
    node.daemon.stop()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(node.rundir / "old.sock"))
        listener.listen()
        listener.settimeout(10)
        config = node.rundir / "deposed.json"
        config.write_text(json.dumps({"version": 1, "node": "sw1", "state-dir": "state",
                                      "manager": f"unix:{node.rundir}/old.sock"}))
        node.start_daemon("--config", config)
        with listener.accept()[0] as connection, connection.makefile() as lines:
            welcome = {"type": "welcome", "version": 1, "store": stored["store"],
                       "epoch": stored["epoch"] - 1}
            connection.sendall(json.dumps(welcome).encode() + b"\n")
            last = [json.loads(line) for line in lines][-1]
    node.daemon.stop()
    node.start_daemon("--config", node.config)
    assert f"already followed epoch {stored['epoch']}" in last["message"]


def test_without_a_quorum_edits_are_refused_and_all_else_goes_on(cluster):
    site, leader, gpu1 = cluster.site, cluster.leader, cluster.nodes["gpu1"]
    epoch, pods, survivor = leader.managers()["epoch"], cluster.pods(), site.etcd_leader()
    others = [i for i in range(3) if i != survivor]
    with cluster.traffic():
        for i in others:
            site.members[i].stop()
        # This one reaches the survivor's log, and may take effect in etcd when the others return.
        status, reply = leader.api.request("POST", "operations/ttp-fabric:pod-create",
                                           {"ttp-fabric:input": {"pod": "doubtful"}})
        assert status in (500, 503) and "quorum" in json.dumps(reply)
        leader.becomes("caretaker")
        refusal = cluster.edit(status=1)[1].stderr
        assert "nothing was changed" in refusal and "quorum" in refusal
        assert "takes no changes" in leader.api.refusal("pod-create", 503, pod="train",
                                                        node=["gpu1", "gpu2"])
        assert cluster.pods() == pods and leader.api.call("config-history")["entry"]
        assert f"{leader.name} takes no changes" in cluster.cli("status").stdout
    gpu1.run("ip", "link", "set", "p0", "down")
    wait_for(lambda: not gpu1.cli("ping", "gpu2", "--count", 1, status=None).returncode, "a detour")
    gpu1.run("ip", "link", "set", "p0", "up")
    site.start_etcd(*others)
    assert leader.becomes("leader").managers()["epoch"] == epoch
    revision = leader.api.state()["revision"]
    wait_for(lambda: site.keys("/f/data/configs/")[-1].endswith(f"/{revision:010}"),
             "the doubtful edit to be taken back")
    name, _ = cluster.edit()
    cluster.settled()
    leader.down()
    assert set(cluster.standby.becomes("leader").api.pods()) == pods | {name}
    leader.up()


@pytest.mark.parametrize("fault", ["killed", pytest.param("frozen", marks=pytest.mark.long)])
def test_losing_the_leader_of_etcd_deposes_nobody(cluster, fault):
    site, leader = cluster.site, cluster.leader
    epoch, victim = leader.managers()["epoch"], site.etcd_leader()
    with Edits(cluster) as edits:
        if fault == "killed":
            site.members[victim].stop()
            edits.advance()
            site.start_etcd(victim)
        else:
            freeze(site.members[victim])
            for _ in range(20):  # until every lease that it knows has run out
                edits.advance()
            wake(site.members[victim])
            site.await_etcd()
        edits.advance()
    assert cluster.settled()[0] is leader and leader.managers()["epoch"] == epoch
    assert set(edits.done) <= cluster.pods()


def test_a_leader_whose_lease_is_revoked_gets_another(cluster):
    leader, epoch = cluster.leader, cluster.leader.managers()["epoch"]
    with frozen(cluster.standby):
        held = json.loads(cluster.site.etcdctl("get", "/f/control/leader", "-w", "json").stdout)
        cluster.site.etcdctl("lease", "revoke", f"{held['kvs'][0]['lease']:x}")
        leader.api.call("pod-create", pod="again")
    assert cluster.settled()[0] is leader and leader.managers()["epoch"] == epoch
