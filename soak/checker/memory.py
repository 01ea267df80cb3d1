"""Atomics take effect once and in order, and reads return what was written.

Each node and channel has a counter of its own in every region, to which it only adds 1. So each
add must find the number of those before it, give or take the ones whose fate is unknown.
"""

import collections
import dataclasses

from .journals import Application
from .pods import Judge, Pods
from .verdict import Verdict


@dataclasses.dataclass
class _Counter:
    least: int = 0
    most: int = 0


class Memory(Judge):
    def __init__(self, verdict: Verdict, pods: Pods) -> None:
        super().__init__(verdict, pods)
        # By region, client and channel.
        self._counters: dict[tuple[int, int, int], _Counter] = collections.defaultdict(_Counter)
        self._tickets: dict[int, set[int]] = collections.defaultdict(set)
        self._asked: dict[int, int] = {}

    def on_add(self, time: int, app: Application, peer: int, channel: int, region: int,
               count: int) -> None:
        self._counters[region, app.node, channel].most += count
        self._asked[app.node] = count

    def on_added(self, time: int, app: Application, peer: int, channel: int, began: int,
                 region: int, ticket: int, *found: int) -> None:
        counter = self._counters[region, app.node, channel]
        whose = f"node {app.node}'s adds at node {peer} on channel {channel}"
        first, count = min(found), self._asked.pop(app.node)
        expected = range(first, first + count)
        self.pods.admit("atomics", app.node, peer, began, time, count + 1)
        if first < counter.least or len(set(found)) < count:
            self.verdict.complain("lost", time, f"{whose} found {found}, after {counter.least} "
                                                "had been acknowledged")
        elif max(found) >= counter.most or max(found) >= expected.stop:
            self.verdict.complain("duplicated", time, f"{whose} found {found}, with at most "
                                                      f"{counter.most - count} before them")
        elif found != tuple(expected):
            self.verdict.complain("reordered", time, f"{whose} found {found}")
        counter.least = counter.most = max(found) + 1
        if ticket in self._tickets[region]:
            self.verdict.complain("lost", time, f"ticket {ticket} of node {peer} was drawn twice")
        self._tickets[region].add(ticket)

    def on_echoed(self, time: int, app: Application, peer: int, channel: int, began: int,
                  written: int, read: int) -> None:
        self.pods.admit("writes-and-reads", app.node, peer, began, time)
        if read != written:
            self.verdict.complain("altered", time, f"node {app.node} read other bytes than it had "
                                                   f"written at node {peer} on channel {channel}")

    def on_holds(self, time: int, app: Application, peer: int, channel: int, since: int,
                 region: int, value: int) -> None:
        """The owner has seen a counter change."""
        self.pods.admit("atomics", peer, app.node, since, time, 0)
        most = self._counters[region, peer, channel].most
        if value > most:
            self.verdict.complain("duplicated", time, f"node {app.node} holds {value} adds of node "
                                  f"{peer} on channel {channel}, of {most} sent")
