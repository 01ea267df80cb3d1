"""Builds fabric files."""

import collections

from .util import unique_name


def _leaves(options):
    return {key.replace("_", "-"): value for key, value in options.items()}


def by_name(value):
    """The same with its lists of named entries in order: libyang 3 sorts them, and 2 does not."""
    if isinstance(value, dict):
        return {key: by_name(member) for key, member in value.items()}
    return sorted(value, key=lambda entry: entry["name"]) if isinstance(value, list) else value


class Fabric:
    """Keyword arguments become leaves, with a dash for each underscore."""

    def __init__(self, **leaves):
        self.tree = {"name": unique_name(), "pod": [], "node": [], "link": [], **_leaves(leaves)}
        self._ports = collections.Counter()

    def _node(self, name, leaves):
        self.tree["node"].append({"name": name, "id": len(self.tree["node"]) + 1, **leaves})
        return self

    def endpoint(self, name, pod="train", **leaves):
        """Ids count from 1, in the order that nodes are added. Pods are made as needed."""
        if pod and {"name": pod} not in self.tree["pod"]:
            self.tree["pod"].append({"name": pod})
        return self._node(name, {**({"pod": pod} if pod else {}), **_leaves(leaves)})

    def switch(self, name, **leaves):
        return self._node(name, {"role": "switch", **_leaves(leaves)})

    def _end(self, node):
        self._ports[node] += 1
        return {"node": node, "port": f"p{self._ports[node] - 1}"}

    def link(self, a, b, **leaves):
        """Links are l1, l2, ..., and each node's ports p0, p1, ..."""
        self.tree["link"].append({"name": f"l{len(self.tree['link']) + 1}",
                                  "a": self._end(a), "b": self._end(b), **_leaves(leaves)})
        return self

    def unprotected(self):
        """For tests of what endpoints do about loss, which the ladder would soon hide."""
        self.tree.setdefault("health", {})["auto-protect"] = False
        return self

    def document(self):
        return {"ttp-fabric:fabric": {key: value for key, value in self.tree.items() if value}}


def pair_fabric(**link_leaves):
    """gpu1 and gpu2 on the cable l1."""
    return Fabric().endpoint("gpu1").endpoint("gpu2").link("gpu1", "gpu2", **link_leaves)


def star_fabric(pods=("train", "train"), planes=1, managed=True, **link_leaves):
    """gpu1, gpu2, ... in those pods, each with a link to every one of sw1, sw2, ..."""
    fabric = Fabric()
    for number, pod in enumerate(pods, 1):
        fabric.endpoint(f"gpu{number}", pod)
    for plane in range(1, planes + 1):
        fabric.switch(f"sw{plane}", managed=managed)
        for number in range(1, len(pods) + 1):
            fabric.link(f"gpu{number}", f"sw{plane}", **link_leaves)
    return fabric
