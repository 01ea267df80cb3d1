"""Claims on contexts, from a program's socket through real daemons to the manager and back."""

import ctypes
import errno
import functools
import os
import select
import signal
import socket
import struct
import time
from unittest import mock

import pytest
from harness import Lab, star_fabric, wait_for
from harness.library import Address, Call, Endpoint, _library
from harness.manager import Api, dial
from test_local_users import ALICE, BOB, acting_as, usage
from test_ttpd_manager import SELF, TABLES, StandInManager

SWITCHES, NO_MANAGER, ENCRYPTED, REFUSED, BROKEN = 0, 3, 6, 8, 9
ALLREDUCE = 3
OFFER = struct.Struct("=IIHxxI")


class Claim:
    """What libttp does. `error` is the daemon's answer."""

    def __init__(self, host, service, rank=0, size=2, context=7, kind=ALLREDUCE):
        self.socket = dial(host.rundir / "ttpd.sock")
        host.network.on_close(self.socket.close)
        self.socket.settimeout(10)
        request = struct.pack("=I4xQIHHH", context, 2**63 + context, kind, rank, size, service)
        self.socket.sendall(struct.pack("=4sIIII68s", b"TTPL", 3, 17, 0, 0, request))
        self.error = -struct.unpack("=i12x", self.socket.recv(16))[0]

    def offer(self):
        """The next (route, first switch, service, generation); None once the claim has ended."""
        data = self.socket.recv(OFFER.size, socket.MSG_WAITALL)
        return OFFER.unpack(data) if data else None

    def tree(self):
        return next(offer for offer in iter(self.offer, None) if offer[0] == SWITCHES)

    def renew(self, tree):
        self.socket.sendall(struct.pack("=I", tree[3]))

    def is_quiet(self):
        return not select.select([self.socket], [], [], 0)[0]


def join(hosts):
    endpoints = [Endpoint(host) for host in hosts]
    claims = [Claim(host, endpoint.address.service, rank, len(hosts))
              for rank, (host, endpoint) in enumerate(zip(hosts, endpoints))]
    assert not any(claim.error for claim in claims)
    return endpoints, claims


def same_tree(claims):
    trees = {claim.tree() for claim in claims}
    assert len(trees) == 1
    return trees.pop()


def planted(lab):
    return [lab[name].stats()["trees"] for name in ("sw1", "sw2")]


@pytest.fixture(scope="module")
def shared_lab(module_net):
    return Lab(module_net, star_fabric(planes=2)).up()


@pytest.fixture
def lab(net, shared_lab):
    wait_for(lambda: set(shared_lab.link_states().values()) == {"up"} and
             all(node["connected"] for node in Api(shared_lab.rundir).state("node").values()) and
             planted(shared_lab) == [0, 0], "a whole fabric without trees")
    return shared_lab.lent_to(net)


def test_a_tree_moves_off_a_cut_link_and_a_dead_switch(lab):
    endpoints, claims = join([lab["gpu1"], lab["gpu2"], lab["gpu1"]])
    first = same_tree(claims)
    assert first[1] == 3 and planted(lab) == [1, 0]
    lab.fault("l2", "cut")
    second = same_tree(claims)
    assert second[1] == 4 and second[2:] != first[2:]
    lab.fault("l2", "clear")
    lab.kill("sw2")
    assert same_tree(claims)[1] == 3
    lab.revive("sw2")

    # A claim ends with its socket, or with its endpoint.
    claims[0].socket.close()
    endpoints[1].close()
    assert claims[1].offer() is None
    wait_for(lambda: lab.json("context", "list")[0]["present"] == 1, "two members to leave")
    assert planted(lab) == [1, 0]
    endpoints[2].close()
    wait_for(lambda: planted(lab) == [0, 0], "the tree to go")


def test_a_tree_that_its_members_give_up_is_replaced_ever_later(lab):
    _, claims = join([lab["gpu1"], lab["gpu2"]])
    trees = [same_tree(claims)]
    lab.kill("manager")
    lab.fault("l1", "cut")
    assert claims[0].offer()[0] == BROKEN and claims[1].is_quiet()
    lab.fault("l1", "clear")
    assert claims[0].offer() == trees[0]
    claims[0].renew(trees[0])
    lab.revive("manager")
    trees.append(same_tree(claims))
    claims[1].renew(trees[0])
    began = time.monotonic()
    for _ in range(2):
        claims[0].renew(trees[-1])
        trees.append(same_tree(claims))
    assert len(set(trees)) == 4 and time.monotonic() - began > 0.5
    assert lab.json("context", "list")[0]["generation"] == trees[-1][3]
    claims[0].socket.send(b"?")
    assert claims[0].offer() is None


def test_a_restarted_manager_keeps_one_tree_and_clears_the_one_that_ended_meanwhile(lab):
    hosts = [lab["gpu1"], lab["gpu2"]]
    _, running = join(hosts)
    tree = same_tree(running)
    ended = [Claim(host, Endpoint(host).address.service, rank, context=8)
             for rank, host in enumerate(hosts)]
    same_tree(ended)
    lab.kill("manager")
    for claim in ended:
        claim.socket.close()
    wait_for(lambda: hosts[0].stats()["manager"] != "connected", "the node to notice")
    early = Claim(hosts[0], Endpoint(hosts[0]).address.service, context=9)
    assert early.offer()[0] == NO_MANAGER and sum(planted(lab)) == 2
    lab.revive("manager")
    wait_for(lambda: sum(planted(lab)) == 1, "the ended context's tree to go")
    wait_for(lambda: [(entry["id"], entry["present"], entry.get("generation"))
                      for entry in lab.json("context", "list")] == [(7, 2, tree[3]), (9, 1, None)],
             "the manager to know both contexts")
    assert all(claim.is_quiet() for claim in running)
    same_tree([early, Claim(hosts[1], Endpoint(hosts[1]).address.service, 1, context=9)])


@pytest.mark.long
def test_encryption_and_a_change_of_pod_take_a_tree_away(lab):
    _, claims = join([lab["gpu1"], lab["gpu2"]])
    same_tree(claims)
    lab.cli("pod", "encrypt", "train", "on")
    assert [claim.offer()[0] for claim in claims] == [ENCRYPTED] * 2 and planted(lab) == [0, 0]
    lab.cli("pod", "encrypt", "train", "off")
    same_tree(claims)
    lab.cli("pod", "remove", "train", "gpu2")
    assert claims[1].offer() is None and claims[0].offer()[0] == BROKEN
    wait_for(lambda: planted(lab) == [0, 0], "the tree to go")
    lab.cli("pod", "add", "train", "gpu2")


class Definition(ctypes.Structure):
    _fields_ = [("id", ctypes.c_uint32), ("kind", ctypes.c_int), ("reduction", ctypes.c_int),
                ("flags", ctypes.c_uint), ("members", ctypes.POINTER(Address)),
                ("count", ctypes.c_size_t)]


class State(ctypes.Structure):
    _fields_ = [("route", ctypes.c_int), ("first_route", ctypes.c_int),
                ("reroutes", ctypes.c_uint32), ("planes", ctypes.c_uint32),
                ("culprit", ctypes.c_int), ("corrected", ctypes.c_uint64)]


@pytest.mark.long
def test_a_program_returns_to_the_switches_after_a_fault_that_no_manager_saw(lab):
    ttp, contexts = _library(), [ctypes.c_void_p(), ctypes.c_void_p()]
    ttp.ttp_context_address.restype, ttp.ttp_context_state.restype = Address, State
    addresses = (Address * 2)()

    def on_all(call):
        calls = [Call(functools.partial(call, context)) for context in contexts]
        assert [call.result(30) for call in calls] == [0, 0]

    def routes_after_a_barrier():
        on_all(lambda context: ttp.ttp_context_reduce(context, None, None, ctypes.c_size_t(0), 0, 0,
                                                      ctypes.c_uint64(0), 20_000))
        return {ttp.ttp_context_state(context).route for context in contexts}

    for rank, context in enumerate(contexts):
        with mock.patch.dict(os.environ, TTP_RUNDIR=str(lab[f"gpu{rank + 1}"].rundir)):
            assert ttp.ttp_context_open(ctypes.byref(context), 0) == 0
            lab.network.on_close(ttp.ttp_context_close, context)
            addresses[rank] = ttp.ttp_context_address(context)
    definition = Definition(7, ALLREDUCE, 0, 0, addresses, 2)
    for rank, context in enumerate(contexts):
        with mock.patch.dict(os.environ, TTP_RUNDIR=str(lab[f"gpu{rank + 1}"].rundir)):
            assert ttp.ttp_context_join(context, ctypes.byref(definition), 0) == -errno.EAGAIN
    on_all(lambda context: ttp.ttp_context_wait(context, 20_000))
    wait_for(lambda: routes_after_a_barrier() == {SWITCHES}, "the first tree")
    assert ttp.ttp_context_state(contexts[0]).planes == 2
    link = "l2" if planted(lab) == [1, 0] else "l4"

    lab.kill("manager")
    lab.fault(link, "cut")
    wait_for(lambda: routes_after_a_barrier() == {BROKEN}, "the hosts to take over")
    lab.fault(link, "clear")
    wait_for(lambda: all(port["state"] == "up" for name in ("gpu2", "sw1", "sw2")
                         for port in lab[name].stats()["ports"]), "the link to return")
    lab.revive("manager")
    wait_for(lambda: routes_after_a_barrier() == {SWITCHES}, "a new tree")


@pytest.fixture
def manager(net):
    manager = StandInManager(net, quotas={"contexts": 2})
    manager.accept()
    assert not manager.slice(TABLES)
    (manager.node.rundir / "ttpd.sock").chmod(0o666)
    return manager


def claim_row(manager, service):
    while str(service) not in (rows := manager.expect("contexts").get("claims", {})):
        pass
    return rows[str(service)]


def test_the_daemon_vouches_for_the_service_and_counts_each_user(manager):
    node = manager.node
    with acting_as(BOB):
        bobs = Endpoint(node).address.service
    with acting_as(ALICE):
        services = [Endpoint(node).address.service for _ in range(3)]
        for wrong in ({"service": bobs}, {"service": 9}, {"size": 1}, {"size": 4097}, {"rank": 2},
                      {"kind": 4}):
            assert Claim(node, **{"service": services[0], **wrong}).error == errno.EINVAL
        claims = [Claim(node, service) for service in services]
        assert [claim.error for claim in claims] == [0, 0, errno.EDQUOT]
        again = Claim(node, services[0])
    assert not again.error and claims[0].offer() is None and usage(node, ALICE)["contexts"] == 2
    with acting_as(BOB):
        assert not Claim(node, bobs).error
    again.socket.close()
    wait_for(lambda: usage(node, ALICE)["contexts"] == 1, "the claim to be given back")


def test_a_program_that_does_not_read_gets_the_newest_offer_and_no_stale_one(manager):
    service = Endpoint(manager.node).address.service
    claim = Claim(manager.node, service)
    number = claim_row(manager, service)["claim"]

    def offer(**members):
        manager.send(type="contexts", offers={service: {
            "claim": number, "route": "switches", "switch": 5, "service": 6, **members}})

    for generation in range(1, 2001):
        offer(generation=generation)
    offer(claim=number + 1, generation=9999)
    offer(generation="x")
    manager.send(type="contexts", report=True)
    assert claim_row(manager, service)["generation"] == 2000
    seen = list(iter(claim.offer, (SWITCHES, 5, 6, 2000)))
    assert len(seen) < 1999 and claim.is_quiet()

    offer(route="of the future")
    assert claim.offer()[0] == REFUSED
    offer(generation=1)
    assert claim.offer()[0] == SWITCHES
    secret = {"id": 1, "secret": "00" * 32}
    assert not manager.slice({"keys": {"pod": {"send": 0, "secrets": [secret]}}}, 2, 1)
    assert claim.offer()[0] == ENCRYPTED
    manager.node.daemon.send_signal(signal.SIGTERM)
    assert claim.offer() is None


def test_a_switch_says_which_trees_it_has_taken(net):
    manager = StandInManager(net)
    manager.accept()
    switch = {**SELF, "role": "switch", "pod": ""}
    assert not manager.slice({**TABLES, "node": {"self": switch}, "peers": {},
                              "members": {"2": {"pod": "train"}}})
    row = {"generation": 3, "context": 7, "root": 2, "branches": [[2, 10], [2, 11]]}
    manager.send(type="contexts", trees={1: row, 2: {**row, "branches": [[2, 10]] * 257},
                                         3: {**row, "branches": [2]}, 4: {**row, "generation": 0}})
    answer = manager.expect("contexts")["trees"]
    held = {"1": {"generation": 3, "root": 2, "parent": 0, "branches": 2, "below": [2]}}
    assert answer["1"] == held["1"] and all(answer[key]["error"] for key in "234")
    manager.socket.shutdown(socket.SHUT_RDWR)
    assert manager.accept()["contexts"]["trees"] == held
    manager.send(type="contexts", trees={1: None})
    assert manager.expect("contexts")["trees"] == {"1": None}
    assert manager.node.stats()["trees"] == 0


def test_a_standalone_node_says_at_once_that_it_has_no_manager(pair):
    claim = Claim(pair[0], Endpoint(pair[0]).address.service)
    assert not claim.error and claim.offer()[0] == NO_MANAGER
