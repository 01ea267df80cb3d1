"""No application gets an error that no fault explains.

An error ends the promise for what was under way, so a fabric that reset every flow at each fault
would lose nothing acknowledged. Only a few faults may be felt, and only at the node that they hit.
"""

import dataclasses
import errno
import math
from typing import Any

from .journals import Application
from .pods import Judge, Pods
from .verdict import SECOND, Verdict

ROLES = {"messages", "memory", "allreduce"}
FELT_BY = {
    "kill-endpoint": ROLES, "pod-move": ROLES, "stale-move": ROLES, "isolation": ROLES,
    "blackout": ROLES, **{f"kill-{role}": {role} for role in ROLES},
}
# Peers give up after 8 s without proof of life, which may have been a second old at the start, and
# a link takes time to return. A busy machine can stretch a blackout that far.
HARMLESS_BLACKOUT_NS = 4 * SECOND


@dataclasses.dataclass
class _Blow:
    node: int
    since: int
    until: float = math.inf


class Errors(Judge):
    def __init__(self, verdict: Verdict, pods: Pods) -> None:
        super().__init__(verdict, pods)
        # Each lasts until the next storm, by when everything has been seen to work.
        self._blows: dict[str, _Blow] = {}
        self._storm_began: int | None = None
        self._group_nodes: set[int] = set()
        self._excused = 0

    def on_application(self, time: int, name: str, role: str, node: str) -> None:
        if role == "allreduce":
            self._group_nodes.add(int(node))

    def on_storm(self, time: int) -> None:
        self._blows, self._storm_began = {}, time

    def on_fault(self, time: int, kind: str, target: str, node: str) -> None:
        if kind in FELT_BY:
            self._blows[kind] = _Blow(int(node), time)

    def on_over(self, time: int, kind: str, target: str) -> None:
        if kind in self._blows:
            self._blows[kind].until = time

    def on_finish(self, time: int) -> None:
        self._storm_began = None

    def _explains(self, kind: str, app: Application, peer: int, time: int) -> bool:
        blow = self._blows[kind]
        if kind == "blackout" and min(time, blow.until) - blow.since < HARMLESS_BLACKOUT_NS:
            return False
        if app.role not in FELT_BY[kind]:
            return False
        if app.role == "allreduce":
            return (blow.node in self._group_nodes
                    and self.pods.current[blow.node] == self.pods.current[app.node])
        return blow.node in (app.node, peer)

    def on_failed(self, time: int, app: Application, peer: int, channel: int, error: int) -> None:
        # Before the first storm the workloads are starting, and at the end they are killed.
        if self._storm_began is None:
            return
        if peer and not self.pods.shared(app.node, peer, time):
            self.verdict.kept_out[app.role] += 1
        elif any(self._explains(kind, app, peer, time) for kind in self._blows):
            self._excused += 1
        else:
            self.verdict.complain(
                "disturbed", time, f"{app.name} got {errno.errorcode.get(error, error)}"
                + (f" from node {peer} on channel {channel}" if peer else "")
                + ", and no fault of this storm should be felt there")

    def conclude(self) -> dict[str, Any]:
        return {"excused-errors": self._excused}
