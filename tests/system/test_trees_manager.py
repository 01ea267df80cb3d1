"""The trees that the real manager builds for contexts, with stand-ins for the nodes."""

import itertools
import json
import random
import threading
import time

import pytest
from harness import Fabric, star_fabric, wait_for
from harness.manager import Manager, StandIn
from harness.metrics import scrape_manager


class Node(StandIn):
    """Holds claims or trees as ttpd does. With `former`, it is that node on a new connection."""

    numbers = itertools.count(1)

    def __init__(self, manager, name, ports, former=None):
        self.name, self.ports, self.failure = name, ports, None
        self.place = former.place if former else {"id": 0}
        self.claims = former.claims if former else {}
        self.offers = former.offers if former else {}
        self.trees = former.trees if former else {}
        self.sending = threading.RLock()
        super().__init__(manager.dial(), name, {"ports": ports, "contexts": self._report()})
        manager.network.on_close(self.close)

    def send(self, **message):
        with self.sending:
            super().send(**message)

    def tell(self, **members):
        self.send(type="contexts", **{**self.place, **members})

    @staticmethod
    def _summary(tree):
        return tree and {**tree, "branches": len(tree["branches"]),
                         "below": list({node for node, _ in tree["branches"]})}

    def _report(self):
        return {**self.place, "whole": True,
                "claims": {key: {**row, **self.offers.get(key, {})}
                           for key, row in self.claims.items()},
                "trees": {key: self._summary(tree) for key, tree in self.trees.items()}}

    def _hear(self, message):
        row = self.tables.get("node", {}).get("self", {"id": 0})
        place = {key: row[key] for key in ("id", "pod", "membership") if key in row}
        if message["type"] == "slice" and place != self.place:
            self.place, self.claims, self.offers, self.trees = place, {}, {}, {}
            self.tell(**self._report())
        if message["type"] != "contexts":
            return
        if message.get("report"):
            self.tell(**self._report())
        self.offers = {**self.offers, **message.get("offers", {})}
        trees = message.get("trees", {})
        if self.failure:
            self.tell(trees={key: row and {"error": self.failure} for key, row in trees.items()})
        elif trees:
            self.trees = {key: row for key, row in {**self.trees, **trees}.items() if row}
            self.tell(trees={key: self._summary(row) for key, row in trees.items()})

    def claim(self, service, rank, size, context=7, kind="all-reduce"):
        row = {"claim": next(self.numbers), "id": context, "fingerprint": 2**64 - 1 - context,
               "kind": kind, "rank": rank, "size": size}
        self.claims[str(service)] = row
        self.tell(claims={service: row})

    def leave(self, service):
        del self.claims[str(service)]
        self.tell(claims={service: None})

    def offer(self, service):
        offer = self.offers.get(str(service), {})
        return offer if offer.get("claim") == self.claims[str(service)]["claim"] else {}


class Scene:
    def __init__(self, net, fabric):
        self.manager = Manager(net, fabric).up()
        self.api, self.nodes = self.manager.api, {}
        tree = self.api.config()["ttp-fabric:fabric"]
        self.ids = {node["name"]: node["id"] for node in tree["node"]}
        self.names = {node_id: name for name, node_id in self.ids.items()}
        ends = [link[side] for link in tree["link"] for side in "ab"]
        for name in (node["name"] for node in tree["node"] if node.get("managed", True)):
            ports = {end["port"]: {"state": "up"} for end in ends if end["node"] == name}
            self.nodes[name] = Node(self.manager, name, ports)
        self.settle()

    def __getitem__(self, name):
        return self.nodes[name]

    def settle(self):
        assert self.api.call("wait").keys() == {"revision"}

    def reconnect(self, name, restarted=False):
        former = self[name]
        former.close()
        if restarted:
            former.claims, former.trees = {}, {}
        self.nodes[name] = Node(self.manager, name, former.ports, former).served()

    def join(self, names, context=7, **options):
        """Returns the members. Each has the service 100 * context + rank."""
        members = [(name, 100 * context + rank) for rank, name in enumerate(names)]
        for rank, (name, service) in enumerate(members):
            self[name].claim(service, rank, len(names), context, **options)
        return members

    def leave(self, members):
        for name, service in members:
            self[name].leave(service)

    def offers(self, members, route="switches", after=None):
        """Waits until all have that route, in another generation than the offers `after`."""
        def agreed():
            offers = [self[name].offer(service) for name, service in members]
            seen = {(offer.get("route"), offer.get("generation")) for offer in offers}
            return (len(seen) == 1 and offers[0].get("route") == route and
                    (not after or after[0]["generation"] != offers[0]["generation"]) and offers)
        return wait_for(agreed, f"the route {route}")

    def first_switches(self, offers):
        return [self.names[offer["switch"]] for offer in offers]

    def holders(self):
        return {name: len(node.trees) for name, node in self.nodes.items() if node.trees}

    def contexts(self):
        return self.api.state().get("context", [])

    def configure(self, **leaves):
        document = self.api.config()
        document["ttp-fabric:fabric"].update(leaves)
        self.api.apply(document)

    def quiesce(self):
        """A context that needs no tree is answered behind all that is due."""
        name = next(name for name, node in self.nodes.items()
                    if node.place.get("pod") and node.thread.is_alive())
        for _ in range(2):
            # Trees are checked up to 20 ms after a node has come or gone.
            time.sleep(0.03)
            self[name].claim(9, 0, 2, 9999, "deliver")
            self.offers([(name, 9)], "direct")
            self[name].leave(9)


PAIR = ["gpu1", "gpu2"]


def leaf_spine():
    fabric = Fabric()
    for number in range(1, 5):
        fabric.endpoint(f"gpu{number}").link(f"gpu{number}", f"leaf{(number + 1) // 2}")
    for name in "leaf1", "leaf2", "spine1", "spine2":
        fabric.switch(name)
    for leaf, spine in itertools.product("12", "12"):
        fabric.link(f"leaf{leaf}", f"spine{spine}")
    return fabric


def test_services_do_not_count_evenly_so_a_gap_shows_no_other_pod(net):
    scene = Scene(net, leaf_spine())
    services = [scene.offers(scene.join(["gpu1", "gpu3"], context))[0]["service"]
                for context in range(1, 11)]
    assert len({(new - old) % 65536 for old, new in zip(services, services[1:])}) > 2


def test_a_tree_is_offered_once_it_stands_and_goes_with_the_last_member(net):
    scene = Scene(net, leaf_spine())
    slices = {name: len(node.slices()) for name, node in scene.nodes.items()}
    scene["spine1"].running.clear()
    members = scene.join(["gpu3", "gpu1", "gpu3", "gpu2", "gpu4"])
    wait_for(lambda: scene.holders() == {"leaf1": 1, "leaf2": 1}, "the leaves' rows")
    assert not any(scene[name].offer(service) for name, service in members)
    scene["spine1"].running.set()
    offers = scene.offers(members)
    assert scene.first_switches(offers) == ["leaf2", "leaf1", "leaf2", "leaf1", "leaf2"]

    service, ids = offers[0]["service"], scene.ids
    spine, = (name for name in scene.holders() if "spine" in name)
    common = {"generation": offers[0]["generation"], "context": 7, "root": 3}
    assert {name: scene[name].trees[str(service)] for name in scene.holders()} == {
        "leaf1": {**common, "parent": ids[spine], "branches": [[1, 701], [2, 703]]},
        "leaf2": {**common, "parent": ids[spine], "branches": [[3, 700], [3, 702], [4, 704]]},
        spine: {**common, "parent": 0,
                "branches": [[ids["leaf2"], service], [ids["leaf1"], service]]}}

    cli = scene.manager
    listed, = cli.json("context", "list")
    assert {"pod": "train", "name": "7-fffffffffffffff8", "kind": "all-reduce", "size": 5,
            "present": 5, "route": "switches", "apex": spine}.items() <= listed.items()
    assert cli.json("context", "show", "train", listed["name"])["member"][1] == \
        {"rank": 1, "node": "gpu1", "service": 701, "switch": "leaf1"}
    assert cli.cli("context", "show", "train", 7).stdout.splitlines()[3:] == \
        [f"  {spine}", "    leaf2: gpu[3-4]", "    leaf1: gpu[1-2]"]
    assert "5/5" in cli.cli("context", "list", "train").stdout
    assert ["train", "leaf2", "1", "64", "4", "1024"] in \
        [line.split() for line in cli.cli("context", "quotas").stdout.splitlines()]
    metrics = scrape_manager(cli)
    assert metrics.value("ttp_pod_contexts", pod="train", route="switches") == 1
    assert metrics.value("ttp_switch_tree_buffer_bytes", node="leaf2") == 4 << 20

    scene.leave(members[1:])
    scene.quiesce()
    assert len(scene.holders()) == 3 and scene.offers(members[:1]) == offers[:1]
    scene.leave(members[:1])
    wait_for(lambda: not scene.holders() and not scene.contexts(), "all to be given back")
    assert "context-use" not in scene.api.state()
    assert slices == {name: len(node.slices()) for name, node in scene.nodes.items()}


def test_only_the_trees_on_a_lost_link_are_rebuilt(net):
    scene = Scene(net, star_fabric(planes=2))
    first = scene.join(PAIR, 1)
    before = scene.offers(first)
    second = scene.join(PAIR, 2)
    other = scene.offers(second)
    assert scene.first_switches(before + other) == ["sw1", "sw1", "sw2", "sw2"]

    scene["sw1"].report("p1", "down")
    moved = scene.offers(first, after=before)
    assert scene.first_switches(moved) == ["sw2", "sw2"] and scene.offers(second) == other
    wait_for(lambda: scene.holders() == {"sw2": 2}, "the old tree to go")
    assert "since no link is in use between gpu2 and sw1" in scene.api.events("context-rebuilt")[0]

    scene["sw2"].report("p0", "down")
    scene.offers(first + second, "no-switch")
    assert "is down, removed or drained" in scene.contexts()[0]["reason"]
    scene["sw1"].report("p1", "up")
    assert scene.first_switches(scene.offers(first) + scene.offers(second)) == ["sw1"] * 4


def test_a_drained_switch_gives_its_trees_up(net):
    scene = Scene(net, star_fabric(planes=2))
    members = scene.join(PAIR)
    before = scene.offers(members)
    scene.api.call("node-drain", node="sw1", timeout_ms=0)
    assert scene.first_switches(scene.offers(members, after=before)) == ["sw2", "sw2"]


def test_a_switch_keeps_its_tree_while_it_is_away_but_not_when_it_restarts(net):
    scene = Scene(net, star_fabric())
    members = scene.join(PAIR)
    before = scene.offers(members)
    scene["sw1"].close()
    wait_for(lambda: not scene.api.state("node")["sw1"]["connected"], "sw1 to be away")
    late = scene.join(PAIR, 8)
    scene.offers(late, "no-manager")
    scene.reconnect("sw1")
    scene.offers(late)
    assert scene.offers(members) == before
    scene.reconnect("sw1", restarted=True)
    scene.offers(members, after=before)
    assert "since sw1 has restarted" in scene.api.events("context-rebuilt")[0]


@pytest.mark.parametrize("order", [1, -1], ids=["endpoints first", "switches first"])
def test_a_new_manager_adopts_what_is_in_use_and_clears_the_rest(net, order):
    scene = Scene(net, leaf_spine())
    running, ended = scene.join(["gpu1", "gpu4"], 1), scene.join(["gpu2", "gpu3"], 2)
    before = scene.offers(running)
    scene.offers(ended)
    shown = scene.manager.json("context", "show", "train", 1)
    scene.manager.down()
    for name, _ in ended:
        scene[name].claims = {}
    scene.manager.up()
    for name in list(scene.nodes)[::order]:
        scene.reconnect(name)
        time.sleep(0.03)
    wait_for(lambda: sum(scene.holders().values()) == 3, "the ended context's tree to go")
    scene.quiesce()
    assert scene.offers(running) == before and not scene.api.events("context-rebuilt")
    adopted = scene.manager.json("context", "show", "train", 1)
    assert all(sorted(map(str, adopted[key])) == sorted(map(str, shown[key]))
               for key in ("member", "switch"))

    scene[shown["apex"]].report("p0", "down")
    scene.offers(running, after=before)


def test_a_tree_outlasts_members_that_are_away_until_they_are_known_to_be_gone(net):
    scene = Scene(net, star_fabric(("train", "train", "other")))
    for ending in "restart", "death":
        members = scene.join(PAIR)
        scene.offers(members)
        scene.leave(members[:1])
        scene["gpu2"].close()
        wait_for(lambda: not scene.contexts(), "the claims to go")
        scene.quiesce()
        assert scene.holders() == {"sw1": 1}
        if ending == "restart":
            scene.reconnect("gpu2", restarted=True)
        else:
            scene["sw1"].report("p1", "down")
        wait_for(lambda: not scene.holders(), "the tree to go")


def test_the_next_run_of_a_job_waits_for_the_last_and_gets_its_own_tree(net):
    scene = Scene(net, star_fabric())
    members = scene.join(PAIR)
    before = scene.offers(members)
    scene["gpu1"].claim(700, 0, 2)
    scene.quiesce()
    assert not scene["gpu1"].offer(700) and scene.offers(members[1:]) == before[1:]
    scene["gpu2"].claim(701, 1, 2)
    scene.offers(members, after=before)
    wait_for(lambda: scene.holders() == {"sw1": 1}, "the old tree to go")


@pytest.mark.parametrize("fault", ["failure", pytest.param("silence", marks=pytest.mark.long)])
def test_a_switch_that_does_not_take_a_tree_is_passed_over(net, fault):
    scene = Scene(net, star_fabric(planes=2))
    if fault == "failure":
        scene["sw1"].failure = "Cannot allocate memory"
    else:
        scene["sw1"].running.clear()
    assert scene.first_switches(scene.offers(scene.join(PAIR))) == ["sw2", "sw2"]
    scene["sw1"].running.set()
    scene.quiesce()
    wait_for(lambda: scene.holders() == {"sw2": 1}, "sw1 to hold nothing")


def test_it_says_why_there_is_no_tree(net):
    fabric = star_fabric().switch("plain", managed=False).link("sw1", "plain").switch("apart")
    fabric.endpoint("behind").link("behind", "plain").endpoint("alone").link("alone", "apart")
    for number in 1, 2:
        fabric.endpoint(f"far{number}", address=f"10.0.0.{number}").link(f"far{number}", "sw1")
    scene = Scene(net, fabric)
    for context, (names, kind, route, reason) in enumerate([
        (["gpu1", "behind"], "copy", "unmanaged", "an unmanaged switch is in the way"),
        (["far1", "gpu1", "far2"], "reduce", "unmanaged", "over UDP"),
        (["gpu1", "alone"], "reduce", "no-switch", "no plane"),
        (PAIR, "deliver", "direct", "needs none"),
    ], 1):
        scene.offers(scene.join(names, context, kind=kind), route)
        assert reason in scene.manager.json("context", "show", "train", context)["reason"]
    assert not scene.holders()
    scene.offers(scene.join(["far1", "far1", "gpu1"], 8))


def test_encryption_takes_the_tree_away(net):
    scene = Scene(net, star_fabric())
    members = scene.join(PAIR)
    scene.offers(members)
    scene.api.call("pod-encrypt", pod="train", encrypt=True, timeout_ms=0)
    scene.offers(members, "encrypted")
    wait_for(lambda: not scene.holders(), "the tree to go")
    scene["gpu1"].claim(5, 0, 2, context=5)
    scene.offers([("gpu1", 5)], "encrypted")


def test_quotas_bound_each_pod_and_each_switch(net):
    scene = Scene(net, star_fabric(("train", "train", "other", "other")))
    scene.configure(contexts={"pod-trees": 2, "switch-trees": 3})
    ours = [scene.join(PAIR, context) for context in (1, 2)]
    oldest = min(ours, key=lambda members: scene.offers(members)[0]["generation"])
    third = scene.join(PAIR, 3)
    scene.offers(third, "no-quota")
    assert "used up its quota of trees" in scene.api.events("context-on-hosts")[0]
    scene.offers(scene.join(["gpu3", "gpu4"], 1))
    theirs = scene.join(["gpu3", "gpu4"], 2)
    scene.offers(theirs, "no-quota")
    scene.leave(third)

    # Each tree counts 3 MiB. The pod's newest goes, and the room goes to the pod that waits.
    scene.configure(pod=[{"name": "train", "buffer-mib": 5}, {"name": "other"}])
    scene.offers(theirs)
    assert scene.offers(oldest)
    scene.offers(next(members for members in ours if members is not oldest), "no-quota")
    scene.configure(contexts={"switch-buffer-mib": 2})
    wait_for(lambda: not scene.holders(), "all trees to go")
    scene.offers(theirs, "no-quota")


def test_a_pod_that_asks_too_fast_waits_and_delays_no_other(net):
    scene = Scene(net, star_fabric(("train", "train", "other", "other")))
    scene.configure(contexts={"requests-per-s": 10})
    began = time.monotonic()
    asked = [scene.join(PAIR, context) for context in range(1, 17)]
    theirs = scene.offers(scene.join(["gpu3", "gpu4"]))
    assert len(scene["sw1"].trees) <= 11 + 10 * (time.monotonic() - began)
    assert all(scene.offers(members) != theirs for members in asked)
    assert time.monotonic() - began >= 0.6


def test_a_context_is_of_one_pod(net):
    scene = Scene(net, star_fabric(("train", "train", "other", "other")))
    members = scene.join(PAIR)
    before = scene.offers(members)

    # The same name in another pod is another context, also for a node that gives a false pod.
    scene["gpu3"].claim(1, 1, 2)
    scene["gpu4"].tell(**{**scene["gpu1"].place, "id": 4}, claims={1: scene["gpu2"].claims["701"]})
    scene.quiesce()
    assert not scene["gpu3"].offer(1) and not scene["gpu4"].offers
    assert sorted((entry["pod"], entry["present"]) for entry in scene.contexts()) == \
        [("other", 1), ("train", 2)]

    # Nor does it help to know the tree's numbers.
    scene["gpu3"].offers = {"1": {**before[0], "claim": scene["gpu3"].claims["1"]["claim"]}}
    scene.reconnect("gpu3")
    scene.offers([("gpu3", 1)], "broken")
    assert scene.offers(members) == before and scene.holders() == {"sw1": 1}

    scene.api.call("pod-move", pod="other", node=["gpu2"])
    scene.offers(members[:1], "broken")
    wait_for(lambda: not scene.holders(), "the tree to go")
    scene.api.call("pod-delete", pod="train")
    assert [entry["pod"] for entry in scene.contexts()] == ["other"]


def test_claims_that_clash_are_refused_and_faulty_ones_end_the_connection(net):
    scene = Scene(net, star_fabric())
    scene["gpu1"].claim(1, 0, 2)
    scene["gpu1"].claim(2, 0, 2)
    scene["gpu1"].claim(3, 1, 3)
    scene.offers([("gpu1", 2), ("gpu1", 3)], "refused")
    assert [event.split(": ")[1] for event in scene.api.events("context-refused")] == \
        ["another member has that place", "other members have given another kind or size"]
    scene["gpu2"].claim(1, 2, 2)
    assert '"rank"' in scene["gpu2"].dismissal()
    row = scene["gpu1"].claims["1"]
    scene["gpu1"].tell(claims={100 + n: {**row, "id": 100 + n} for n in range(512)})
    assert "a node may have 512" in scene["gpu1"].dismissal()
    assert not scene.contexts()


@pytest.mark.long
@pytest.mark.parametrize("seed", range(4))
def test_after_any_storm_each_context_has_one_tree_and_nothing_leaks(net, seed):
    chance, scene, running = random.Random(seed), Scene(net, leaf_spine()), []
    names = list(scene.nodes)

    def restart_manager():
        scene.manager.process.kill()
        scene.manager.process.wait()
        scene.manager.up()
        for name in chance.sample(names, len(names)):
            scene.reconnect(name)

    def flap(node):
        port = chance.choice(list(node.ports))
        node.report(port, "down")
        time.sleep(chance.random() / 100)
        node.report(port, "up")

    for step in range(1, 300):
        name = chance.choice(names)
        chance.choices([
            lambda: running.append(scene.join(chance.choices(names[:4], k=chance.randint(2, 6)),
                                              step)),
            lambda: running and scene.leave(running.pop(chance.randrange(len(running)))),
            lambda: scene.reconnect(name, restarted="gpu" not in name and chance.random() < 0.5),
            lambda: flap(scene[name]),
            lambda: scene.configure(contexts={"pod-trees": chance.randrange(8)}),
            restart_manager,
        ], weights=[30, 24, 20, 10, 4, 1])[0]()
    scene.configure(contexts={})

    def stands_as_offered():
        offers = [[scene[name].offer(service) for name, service in members] for members in running]
        held = {(scene.ids[name], int(service), row["generation"]): row
                for name in names for service, row in scene[name].trees.items()}
        for members, offered in zip(running, offers):
            for (name, service), offer in zip(members, offered):
                row = held.get(tuple(map(offer.get, ("switch", "service", "generation"))), {})
                if [scene.ids[name], service] not in row.get("branches", []):
                    return False
        trees = {(offer["service"], offer["generation"]) for offer in itertools.chain(*offers)}
        return len(trees) == len(running) and trees == {key[1:] for key in held}

    wait_for(stands_as_offered, "one tree for each context, and no other")
    for members in running:
        scene.leave(members)
    wait_for(lambda: not scene.holders() and "context-use" not in scene.api.state(), "no trees")


@pytest.mark.long
def test_thousands_of_contexts_leave_a_dead_spine(net):
    fabric = json.loads(net.local.cli("topo", "leaf-spine", "--endpoints", 256, "--leaves", 16,
                                      "--spines", 4, "--planes", 1).stdout)
    fabric["ttp-fabric:fabric"]["contexts"] = {
        "pod-trees": 1024, "pod-buffer-mib": 16384, "switch-buffer-mib": 16384,
        "requests-per-s": 10000}
    scene = Scene(net, fabric)
    endpoints = [name for name in scene.nodes if name.startswith("gpu")]
    asked = []
    for context in range(2000):
        asked.append([(endpoints[(context + 64 * rank) % 256], 1 + context) for rank in range(4)])
        for rank, (name, service) in enumerate(asked[-1]):
            scene[name].claim(service, rank, 4, context)
    before = [scene.offers(members) for members in asked]
    assert [len(scene[f"spine{n}"].trees) for n in range(1, 5)] == [500] * 4
    doomed = set(scene["spine1"].trees)
    scene["spine1"].send(type="state", ports={port: {"state": "down"}
                                              for port in scene["spine1"].ports})
    for members, offers in zip(asked, before):
        if str(offers[0]["service"]) in doomed:
            scene.offers(members, after=offers)
        else:
            assert scene.offers(members) == offers
    wait_for(lambda: not scene["spine1"].trees, "the dead spine's rows to go")
