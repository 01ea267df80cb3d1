"""Draws the faults from a seed.

A round has every kind of fault, spread over a few storms. The faults of a storm overlap, and the
next storm waits until everything works again.
"""

import dataclasses
import itertools
import random
from collections.abc import Iterator

from . import fabric

STORMS_IN_A_ROUND = 4
LATEST_START_S = 1.5
# Longer than the 8 s after which peers give each other up.
ISOLATION_S = 9.5
# Encryption is in it twice, so that it goes both on and off.
ROUND = [
    "cut", "silence", "loss", "corruption", "protection", "blackout", "isolation",
    "link-drain", "switch-drain",
    "pod-move", "stale-move", "pod-reset", "rekey", "link-rekey", "encryption", "encryption",
    "kill-endpoint", "kill-switch", "kill-bridge", "kill-manager",
    "kill-messages", "kill-memory", "kill-allreduce",
]
KILLS_THE_MANAGER = {"kill-manager", "stale-move"}


@dataclasses.dataclass
class Fault:
    kind: str
    target: str
    # No other fault of the storm may use these, or the end of one would undo the other.
    uses: set[str]
    node: str = "-"  # the endpoint that it hits
    pod: str = "-"  # where a move leads
    start_s: float = 0
    hold_s: float = 0
    percents: tuple[float, ...] = ()
    one_way: bool = False


@dataclasses.dataclass
class Storm:
    # The plane that may lose paths. With the other one left, such faults excuse no error.
    plane: str
    faults: list[Fault] = dataclasses.field(default_factory=list)


def _aim(kind: str, plane: str, dice: random.Random) -> Fault | None:
    if kind in ("cut", "silence", "link-drain"):
        link = dice.choice([link.name for link in fabric.LINKS if link.plane == plane])
        return Fault(kind, link, {link})
    if kind in ("loss", "corruption", "protection", "blackout", "isolation"):
        node = dice.choice(fabric.PROTECTABLE_ENDPOINTS if kind == "protection" else
                           fabric.ENDPOINTS)
        return Fault(kind, node, set(fabric.links_of(node)), node)
    if kind in ("switch-drain", "kill-switch", "kill-bridge"):
        switch = fabric.BRIDGE if kind == "kill-bridge" else fabric.SWITCHES[plane]
        allowed = kind == "switch-drain" or plane == fabric.MORTAL_PLANE
        return Fault(kind, switch, {switch}) if allowed else None
    if kind in ("pod-move", "stale-move"):
        uses = {fabric.ROAMER, *([fabric.MANAGER] if kind in KILLS_THE_MANAGER else [])}
        return Fault(kind, fabric.ROAMER, uses, fabric.ROAMER)
    if kind == "kill-endpoint":
        node = dice.choice(fabric.MORTAL_ENDPOINTS)
        return Fault(kind, node, {node}, node)
    if kind in ("kill-messages", "kill-memory", "kill-allreduce"):
        victim = dice.choice([app for app in fabric.APPLICATIONS if kind == f"kill-{app.role}"
                              and app.node != fabric.NODE_OF_LASTING_APPLICATIONS])
        return Fault(kind, victim.name, {victim.name}, victim.node)
    target = {"kill-manager": fabric.MANAGER, "pod-reset": dice.choice(fabric.PODS),
              "rekey": fabric.ENCRYPTED_POD, "link-rekey": "links",
              "encryption": fabric.CHANGING_POD}[kind]
    return Fault(kind, target, {target})


def _place(kind: str, storms: list[Storm], dice: random.Random) -> bool:
    """Adds a fault to the emptiest storm that can take it."""
    for storm in sorted(storms, key=lambda storm: len(storm.faults)):
        fault = _aim(kind, storm.plane, dice)
        if fault and not any(fault.uses & other.uses for other in storm.faults):
            fault.start_s = round(dice.uniform(0, LATEST_START_S), 2)
            fault.hold_s = ISOLATION_S if kind == "isolation" else round(dice.uniform(1, 2.5), 2)
            # A process that returns at once finds its peers with all their state.
            if kind.startswith("kill-") and dice.random() < 0.3:
                fault.hold_s = 0
            fault.percents = tuple(dice.choice([2, 5, 10, 20]) for _ in fabric.SWITCHES)
            fault.one_way = dice.random() < 0.3
            storm.faults.append(fault)
            return True
    return False


def _draw_round(kinds: list[str], dice: random.Random) -> list[Storm]:
    while True:
        storms = [Storm(dice.choice(list(fabric.SWITCHES))) for _ in range(STORMS_IN_A_ROUND)]
        if all(_place(kind, storms, dice) for kind in dice.sample(kinds, len(kinds))):
            return storms


def draw(seed: int, minutes: float) -> Iterator[Storm]:
    """Storms without end. After the first rounds the manager is spared, so that it can grow old."""
    dice = random.Random(seed)
    pod, encrypted = fabric.FIRST_PODS[fabric.ROAMER], False
    for number in itertools.count():
        spared = KILLS_THE_MANAGER if number >= max(2, minutes / 3) else set()
        for storm in _draw_round([kind for kind in ROUND if kind not in spared], dice):
            for fault in storm.faults:
                if fault.kind.endswith("-move"):
                    pod = fault.pod = dice.choice([other for other in fabric.PODS if other != pod])
                elif fault.kind == "encryption":
                    encrypted = not encrypted
                    fault.kind = "encryption-on" if encrypted else "encryption-off"
            yield storm
