"""TTP in UDP, along the kernel's routes."""

import json
import socket
from pathlib import Path

import pytest

from base_peer import Frame, Op, cabled_hosts
from harness import Fabric, wait_for
from node_tools import Transfer, base_frame, ip, ping, transfer, udp_frame, wait_count

FAMILIES = {
    4: {"node": "10.42.0.{}", "length": 16, "link": "10.1.{}.{}", "link-length": 24},
    6: {"node": "fd42::{}", "length": 64, "link": "fd01:{}::{}", "link-length": 64},
}


def sysctl(host, settings):
    with host.entered():
        for name, value in settings.items():
            Path("/proc/sys/net", name).write_text(str(value))


def make_host(net, name):
    host = net.host(name)
    sysctl(host, {"ipv6/conf/default/disable_ipv6": 0, "ipv6/conf/default/accept_dad": 0,
                  "ipv6/conf/all/accept_dad": 0})
    return host


def make_router(net, name):
    router = make_host(net, name)
    sysctl(router, {"ipv4/ip_forward": 1, "ipv6/conf/all/forwarding": 1,
                    "ipv4/conf/all/rp_filter": 0, "ipv4/conf/default/rp_filter": 0,
                    "ipv4/fib_multipath_hash_policy": 1, "ipv6/fib_multipath_hash_policy": 1})
    return router


class Routed:
    """Hosts a and b with the ids 1 and 2, and numbered links."""

    def __init__(self, net, family):
        self.net, self.family, self.links = net, FAMILIES[family], 0
        self.a, self.b = make_host(net, "a"), make_host(net, "b")
        for node_id, host in enumerate((self.a, self.b), 1):
            ip(host, f"address add {self.node(node_id)} dev lo")

    def node(self, node_id):
        return self.family["node"].format(node_id)

    def join(self, near, near_port, far, far_port):
        """Returns the next hop for each end."""
        self.links += 1
        self.net.cable(near, near_port, far, far_port)
        addresses = [self.family["link"].format(self.links, end) for end in (1, 2)]
        ip(near, f"address add {addresses[0]}/{self.family['link-length']} dev {near_port}")
        ip(far, f"address add {addresses[1]}/{self.family['link-length']} dev {far_port}")
        return addresses[::-1]

    def route(self, host, node_id, *hops):
        ip(host, f"route replace {self.node(node_id)} " +
           " ".join(f"nexthop via {hop}" for hop in hops))

    def start(self, *ports):
        for node_id, host in enumerate((self.a, self.b), 1):
            host.start_daemon("--id", node_id, "--rate-mbps", 400, *(f"--port={p}" for p in ports),
                              "--address", f"{self.node(node_id)}/{self.family['length']}")


def received(host, port):
    link, = json.loads(host.run("ip", "-json", "-s", "link", "show", "dev", port).stdout)
    return link["stats64"]["rx"]["bytes"]


@pytest.mark.parametrize("family", FAMILIES)
def test_routers_spread_one_connection_over_two_equal_routes(net, family):
    routed = Routed(net, family)
    left, right = make_router(net, "left"), make_router(net, "right")
    hops = [routed.join(left, port, right, port) for port in ("p1", "p2")]
    for host, router, own, side in (routed.a, left, 1, 0), (routed.b, right, 2, 1):
        gateway, back = routed.join(host, "p0", router, "host")
        routed.route(host, 3 - own, gateway)
        routed.route(router, own, back)
        routed.route(router, 3 - own, *(hop[side] for hop in hops))
    routed.start("p0")
    transfer(routed.a, routed.b, 2, 16 << 20)
    assert min(received(right, "p1"), received(right, "p2")) > 1 << 19


@pytest.mark.parametrize("family", FAMILIES)
def test_a_hosts_own_equal_routes_are_used_and_followed(net, family):
    routed = Routed(net, family)
    routers, gateways = [make_router(net, name) for name in ("r0", "r1")], {1: [], 2: []}
    for number, router in enumerate(routers):
        for own, host in (1, routed.a), (2, routed.b):
            gateway, back = routed.join(host, f"p{number}", router, f"h{own}")
            routed.route(router, own, back)
            gateways[own].append(gateway)
    routed.route(routed.a, 2, *gateways[1])
    routed.route(routed.b, 1, *gateways[2])
    routed.start("p0", "p1")
    stream = Transfer(routed.a, routed.b, 2).advance()
    wait_for(lambda: min(received(router, "h1") for router in routers) > 1 << 20)

    def avoids_the_first_router():
        before = received(routers[0], "h1")
        stream.advance()
        return received(routers[0], "h1") - before < 10000

    routed.route(routed.a, 2, gateways[1][1])
    wait_for(avoids_the_first_router)
    stream.finish()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_plain_udp_socket_is_a_base_peer(net, family):
    near, far = make_host(net, "near"), make_host(net, "far")
    net.cable(near, "p0", far, "p0")
    addresses = [FAMILIES[family]["node"].format(node_id) for node_id in (1, 2)]
    for host, address in zip((near, far), addresses):
        ip(host, f"address add {address}/{FAMILIES[family]['length']} dev p0")
    near.start_daemon("--id", 1, "--port", "p0", "--address",
                      f"{addresses[0]}/{FAMILIES[family]['length']}")
    # The kernel checks our IP header, and over IPv6 the UDP checksum.
    with far.entered(), socket.socket(socket.AF_INET if family == 4 else socket.AF_INET6,
                                      socket.SOCK_DGRAM) as peer:
        peer.bind((addresses[1], 420))
        peer.settimeout(10)
        peer.sendto(Frame(Op.OPEN, 5).packet(), (addresses[0], 420))
        answer, origin = peer.recvfrom(2000)
    assert origin[:2] == (addresses[0], 420)
    assert answer[0] == Op.OPEN_ACK and int.from_bytes(answer[14:18]) == 5


def test_a_missing_route_is_named(net):
    near, _ = cabled_hosts(net)
    daemon = near.start_daemon("--id", 1, "--port", "p0", "--address", "10.42.0.0/16")
    near.start("ttpcli", "ping", 2)
    wait_for(lambda: "no route to 10.42.0.2" in daemon.errors)


def test_pods_hold_over_udp(make_lab):
    fabric = Fabric().endpoint("gpu1", address="10.7.0.50").endpoint("gpu2", address="10.7.0.60")
    fabric.endpoint("blue", "other", address="10.7.0.70", managed=False)
    fabric.switch("sw1", managed=False)
    lab = make_lab(fabric.link("gpu1", "sw1").link("gpu2", "sw1").link("blue", "sw1"))
    blue = lab["blue"].raw("p0")
    blue.send(udp_frame("10.7.0.70", "10.7.0.50", Frame(Op.OPEN).packet()))
    wait_count(lab["gpu1"], "dropped-other-pod", 1)
    blue.send(base_frame(2, 1))
    wait_count(lab["gpu1"], "dropped-wrong-envelope", 1)
    assert lab["gpu1"].counter("frames-received") == 0
    ping(lab["gpu1"], "gpu2")
    transfer(lab["gpu2"], lab["gpu1"], "gpu1")
