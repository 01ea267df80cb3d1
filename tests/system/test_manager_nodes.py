"""What nodes report, what the manager makes of it, and who may connect."""

import socket
import ssl

import pytest
from harness import Fabric, star_fabric, wait_for
from harness.manager import Manager


def link_in(api, name, state):
    wait_for(lambda: api.state("link")[name]["state"] == state, f"{name} to be {state}")
    wait_for(lambda: not any(node.get("behind") for node in api.state("node").values()), "routes")
    return api.state("link")[name]


def trace(api, source, destination):
    output = api.call("trace", **{"from": source, "to": destination})
    paths = sorted([hop["link"] for hop in path["hop"]] for path in output.get("path", []))
    return paths if output["reachable"] else output["reason"]


def test_routes_avoid_a_dead_link_and_return_to_it(net):
    manager = Manager(net, star_fabric(planes=2)).up()
    api, nodes = manager.api, manager.nodes()
    assert trace(api, "gpu1", "gpu2") == [["l1", "l2"], ["l3", "l4"]]
    nodes["sw1"].report("p1", "down", reason="no carrier")
    assert link_in(api, "l2", "down")["reason"] == "sw1:p1: no carrier"
    assert nodes["gpu1"].hops(2) == ["p1"]
    assert trace(api, "gpu1", "gpu2") == [["l3", "l4"]]

    nodes["gpu1"].report("p1", "down")
    link_in(api, "l3", "down")
    assert trace(api, "gpu1", "gpu2") == \
        "every path is broken: link l3 is down; link l2 is down (sw1:p1: no carrier)"
    # With no path left the node tries them all, so that a repair needs no manager.
    assert nodes["gpu1"].hops(2) == ["p0", "p1"]

    nodes["sw1"].report("p1", "up")
    link_in(api, "l2", "up")
    assert nodes["gpu1"].hops(2) == ["p0"]
    assert api.events("link-state") == \
        ["link l2 is down: sw1:p1: no carrier", "link l3 is down", "link l2 is up"]


def test_a_restarted_manager_still_avoids_a_dead_link(net):
    manager = Manager(net, star_fabric(planes=2)).up()
    nodes = manager.nodes()
    nodes["gpu2"].report("p0", "down")
    link_in(manager.api, "l2", "down")
    manager.down()
    returned = manager.up().node("gpu1", ports={"p0": {"state": "up"}, "p1": {"state": "up"}})
    assert returned.served().tables == nodes["gpu1"].tables
    assert returned.messages[0]["store"] == nodes["gpu1"].messages[0]["store"]
    assert returned.messages[0]["epoch"] > nodes["gpu1"].messages[0]["epoch"]


def test_behind_unmanaged_switches_a_spare_is_addressed_only_in_place_of_a_link(net):
    fabric = Fabric().endpoint("gpu1").endpoint("gpu2").endpoint("dojo", managed=False)
    fabric.switch("sw1", managed=False).switch("sw2", managed=False)
    fabric.link("gpu1", "sw1").link("sw1", "sw2").link("gpu2", "sw2").link("gpu2", "sw2")
    manager = Manager(net, fabric.link("gpu2", "sw2", spare=True).link("dojo", "sw1")).up()
    api, nodes = manager.api, manager.nodes()
    assert nodes["gpu1"].tables["routes"]["2"] == \
        {"hops": [{"port": "p0", "via": [[2, 0], [2, 1]]}], "ways": 2}
    assert nodes["gpu1"].tables["peers"]["3"]["managed"] is False
    assert api.state("link")["l2"]["state"] == "unknown"
    nodes["gpu2"].report("p0", "down")
    link_in(api, "l3", "down")
    assert nodes["gpu1"].tables["routes"]["2"]["hops"][0]["via"] == [[2, 1], [2, 2]]
    assert trace(api, "gpu1", "gpu2") == [["l1", "l2", "l4"], ["l1", "l2", "l5"]]


def test_a_slice_carries_the_settings(net):
    fabric = Fabric(mtu=3000, health={"hello-ms": 10})
    fabric.endpoint("gpu1", address="10.0.0.1", rate_mbps=500, connections=8, two_way=True)
    fabric.endpoint("gpu2", address="10.0.0.2").endpoint("gpu3", address="fd00::3")
    fabric.link("gpu1", "gpu3", rate_mbps=1000)
    for side in "ab":
        fabric.tree["link"][0][side]["vlan"] = 7
    for number in range(4, 300):
        fabric.endpoint(f"gpu{number}")
    manager = Manager(net, fabric).up()
    tables = manager.node("gpu1").served().tables
    assert tables["node"]["self"].items() >= {
        "mtu": 3000, "hello-ms": 10, "misses": 3, "address": "10.0.0.1", "rate-mbps": 500,
        "connections": 8, "two-way": True}.items()
    assert tables["ports"]["p0"].items() >= {"vlan": 7, "rate-mbps": 1000}.items()
    assert [tables["peers"][peer].get("address") for peer in "23"] == ["10.0.0.2", None]
    assert manager.node("gpu2").served().tables["node"]["self"]["connections"] >= 3 * 298
    assert "over UDP" in manager.api.call("trace", **{"from": "gpu1", "to": "gpu2"})["reason"]


def test_trace_says_why_there_is_no_path(net):
    fabric = star_fabric(("train", "infer", None, "train")).endpoint("bare").endpoint("behind")
    api = Manager(net, fabric.link("behind", "gpu4")).up().api
    assert trace(api, "gpu1", "gpu2") == "gpu1 is in pod train, but gpu2 is in pod infer"
    assert "gpu3 is in no pod" in trace(api, "gpu1", "3")
    assert "gpu1 is not connected" in api.call("trace", **{"from": "gpu1", "to": "gpu4"})["reason"]
    assert "sw1 is a switch" in trace(api, "gpu1", "sw1")
    assert trace(api, "gpu1", "bare") == "bare has no link"
    assert "gpu1 reaches only sw1, and endpoints do not forward" in trace(api, "gpu1", "behind")
    assert "did you mean 'bare'" in api.refusal("trace", 404, **{"from": "gpu1", "to": "baer"})


def test_trace_knows_the_hop_limit(net):
    fabric = Fabric().endpoint("gpu1").endpoint("near").endpoint("far")
    for number in range(1, 65):
        fabric.switch(f"sw{number}").link(f"sw{number - 1}" if number > 1 else "gpu1",
                                          f"sw{number}")
    api = Manager(net, fabric.link("sw63", "near").link("sw64", "far")).up().api
    assert [len(path) for path in trace(api, "gpu1", "near")] == [64]
    assert "more than 63 managed switches" in trace(api, "gpu1", "far")


def test_a_miswired_link_is_avoided_and_says_where_it_goes(net):
    manager = Manager(net, star_fabric(planes=2)).up()
    nodes = manager.nodes()
    nodes["gpu2"].report("p0", "miswired", neighbour={"id": 4, "port": "p7"})
    assert link_in(manager.api, "l2", "miswired")["reason"] == \
        "gpu2:p0 is cabled to sw2:p7, not to sw1:p1"
    assert nodes["gpu1"].hops(2) == ["p1"]


def test_lldp_from_an_unmanaged_switch_only_warns(net):
    manager = Manager(net, star_fabric(managed=False)).up()
    api, nodes = manager.api, manager.nodes()
    nodes["gpu1"].report("p0", "up", lldp={"system": "SW1.example.org", "port": "p0"})
    nodes["gpu2"].report("p0", "up", lldp={"system": "sw1", "port": "Eth1/9\n<b>"})
    wait_for(lambda: api.events("link-warning"))
    links = api.state("link")
    assert "warning" not in links["l1"] and links["l2"]["state"] == "up"
    assert "cabled to sw1:Eth1/9?<b>, not to sw1:p1" in links["l2"]["warning"]


def test_nodes_outside_the_fabric_report_what_they_see(net):
    manager = Manager(net, star_fabric()).up()
    seen = {"state": "up", "neighbour": {"name": "other", "port": "eth2"}}
    node = manager.node("new", id=7, role="switch", ports={"eth1": seen, "eth9": seen}).served()
    node.send(type="state", ports={"eth9": None})
    node.send(type="from-the-future")
    node.send(type="request", id=5, method="ping")
    wait_for(lambda: node.messages[-1] == {"type": "reply", "id": 5, "result": {}})
    assert manager.api.state("report") == {"new": {
        "name": "new", "in-fabric": False, "id": 7, "role": "switch",
        "port": [{"name": "eth1", "state": "up", "neighbour": {"node": "other", "port": "eth2"}}]}}
    node.close()
    wait_for(lambda: not manager.api.state("report"))


def test_a_manager_on_an_empty_store_leaves_running_nodes_their_slices(net):
    manager = Manager(net).up()
    running = manager.node("gpu1", id=1)
    wait_for(lambda: running.messages, "the welcome")
    assert manager.api.call("wait")["late"] == ["gpu1"] and not running.slices()
    manager.api.apply(star_fabric())
    assert running.tables["peers"].keys() == {"2"}


def test_a_node_that_breaks_the_protocol_is_told_why_and_harms_nobody(net):
    manager = Manager(net, star_fabric()).up()
    first = manager.node("gpu1", version=9, **{"min-version": 1}).served()
    assert first.messages[0]["version"] == 1
    assert "needs protocol version 2, and this fabricmgr speaks version 1" in \
        manager.node("gpu2", version=2).dismissal()
    assert "no node's name" in manager.node("a'b\"c").dismissal()
    assert "hello" in manager.node("gpu2", type="ack").dismissal()
    assert '"state" is missing' in manager.node("gpu2", ports={"p0": 5}).dismissal()
    liar = manager.node("gpu2").served()
    liar.send(type="ack", generation=1 << 40)
    assert "not in flight" in liar.dismissal()
    for junk in b"\xff\x00\n", b"[" * (1 << 20) + b"[":
        with manager.dial() as connection:
            connection.sendall(junk)
            assert connection.recv(1) == b""
    assert first.thread.is_alive()
    manager.node("gpu1").served()
    assert "same name" in first.dismissal()


def test_events_are_kept_and_read_in_pages(net):
    manager = Manager(net, star_fabric()).up()
    manager.api.call("pod-create", pod="job")
    manager.down()
    api = manager.up().api
    assert [(event["sequence"], event["kind"]) for event in api.call("events")["event"]] == list(
        enumerate(2 * ["config-changed", "manager-started"], 1))
    assert [event["sequence"] for event in api.call("events", limit=2)["event"]] == [3, 4]
    assert api.call("events", after=2, limit=1)["event"][0]["message"] == \
        "revision 2 by root (unix): pod-create: create pod job"


def test_over_tls_a_certificate_gets_only_its_own_slice_until_it_is_revoked(net):
    def cert(*words, ca="ca"):
        net.local.cli("cert", *words, "--ca", net.directory / ca)

    def dial(holder):
        context = ssl.create_default_context(cafile=net.directory / "manager/ca.pem")
        if holder:
            context.load_cert_chain(*(net.directory / holder / f for f in ("cert.pem", "key.pem")))
        return context.wrap_socket(socket.create_connection(("127.0.0.1", port)),
                                   server_hostname="127.0.0.1")

    cert("init")
    cert("issue", "manager", "manager", "--host", "127.0.0.1")
    cert("issue", "node", "gpu1")
    cert("issue", "admin", "gpu2")
    cert("init", ca="other")
    cert("issue", "node", "sw1", ca="other")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    manager = Manager(net, star_fabric(), "--tls", net.directory / "manager",
                      "--node-listen", f"127.0.0.1:{port}").up()

    node = manager.node("gpu1", dial("gpu1")).served()
    assert node.tables["node"]["self"]["name"] == "gpu1"
    for holder, cause in ("gpu1", "for node gpu1, not for node gpu2"), ("gpu2", "for admin gpu2"):
        impostor = manager.node("gpu2", dial(holder))
        assert cause in impostor.dismissal() and not impostor.slices()
    for holder in None, "sw1":
        with pytest.raises(OSError), dial(holder) as connection:
            connection.sendall(b'{"type": "hello", "version": 1, "name": "sw1"}\n')
            if not connection.recv(1):
                raise ConnectionResetError
    assert manager.api.state("report").keys() == {"gpu1"}
    cert("revoke", "gpu1")
    assert "revoked" in node.dismissal()
