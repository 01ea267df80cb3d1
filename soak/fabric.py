"""The soak's fabric: three pods of two endpoints, and one endpoint that roams between them.

Plane a is one switch. Plane b is a switch with an unmanaged one behind it.
"""

from typing import Any, NamedTuple

PODS = ["red", "green", "blue"]
ENCRYPTED_POD = "red"
# Its encryption goes on and off. The third pod stays plain.
CHANGING_POD = "blue"
ROAMER = "roamer"
FIRST_PODS = {**{f"{pod}{number}": pod for pod in PODS for number in (1, 2)}, ROAMER: PODS[0]}
ENDPOINTS = list(FIRST_PODS)
SWITCHES = {"a": "switch-a", "b": "switch-b"}
BRIDGE = "bridge-b"
MANAGER = "manager"
IDS = {name: number for number, name in enumerate([*ENDPOINTS, *SWITCHES.values(), BRIDGE], 1)}

# The other daemons, and this node's applications, are never killed, so that leaks can add up.
MORTAL_ENDPOINTS = [*(f"{pod}2" for pod in PODS), ROAMER]
MORTAL_PLANE = "b"
NODE_OF_LASTING_APPLICATIONS = f"{ENCRYPTED_POD}1"


class Link(NamedTuple):
    name: str
    plane: str
    near: str
    far: str


class Application(NamedTuple):
    role: str
    node: str
    rank: int = 0

    @property
    def name(self) -> str:
        return f"{self.role}-{self.node}" + (f"-{self.rank}" if self.role == "allreduce" else "")


LINKS = [
    *(Link(f"{node}-a", "a", node, SWITCHES["a"]) for node in ENDPOINTS),
    *(Link(f"{node}-b", "b", node, BRIDGE if node in ("red1", "green2") else SWITCHES["b"])
      for node in ENDPOINTS),
    Link("trunk-b", "b", SWITCHES["b"], BRIDGE),
]

# One in each plane, so that endpoints still feel the loss on their other link.
PROTECTED_LINKS = ["green1-a", "red2-b"]
# Both links of these are protected for a while, and lose frames meanwhile.
PROTECTABLE_ENDPOINTS = ["blue1", "blue2", ROAMER]

RANKS = 3
APPLICATIONS = [
    *(Application(role, node) for role in ("messages", "memory") for node in ENDPOINTS),
    *(Application("allreduce", f"{pod}{2 if rank else 1}", rank)
      for pod in PODS for rank in range(RANKS)),
]


def links_of(node: str) -> list[str]:
    return [link.name for link in LINKS if link.near == node]


def document(name: str) -> dict[str, Any]:
    ports = dict.fromkeys(IDS, 0)

    def end(node: str) -> dict[str, str]:
        ports[node] += 1
        return {"node": node, "port": f"p{ports[node] - 1}"}

    return {"ttp-fabric:fabric": {
        "name": name,
        # Links that were left for their faults come back within seconds, by themselves.
        "health": {"clean-s": 2, "half-life-s": 1},
        "pod": [{"name": pod, "encrypt": pod == ENCRYPTED_POD} for pod in PODS],
        "node": [{"name": node, "id": number, "pod": FIRST_PODS[node]} if node in FIRST_PODS else
                 {"name": node, "id": number, "role": "switch", "managed": node != BRIDGE}
                 for node, number in IDS.items()],
        "link": [{"name": link.name, "a": end(link.near), "b": end(link.far),
                  "protect": link.name in PROTECTED_LINKS} for link in LINKS],
    }}
