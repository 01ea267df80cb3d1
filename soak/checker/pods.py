"""Who was in which pod when, and the base of all judges."""

import collections
import dataclasses
import math
from typing import Any

from .verdict import Verdict


@dataclasses.dataclass
class _Stay:
    pod: str
    since: int
    until: float = math.inf


class Pods:
    """From when a move is asked for until its command succeeds, a node is in both pods."""

    def __init__(self, verdict: Verdict) -> None:
        self._verdict = verdict
        self._stays: dict[int, list[_Stay]] = collections.defaultdict(list)
        self.current: dict[int, str] = {}

    def on_joining(self, time: int, node: str, pod: str) -> None:
        self._stays[int(node)].append(_Stay(pod, time))

    def on_member(self, time: int, node: str, pod: str) -> None:
        stays = self._stays[int(node)]
        if not stays:
            stays.append(_Stay(pod, time))
        for stay in stays[-2:-1]:
            stay.until = time
        self.current[int(node)] = pod

    def _stays_since(self, node: int, since: int) -> list[_Stay]:
        found = []
        for stay in reversed(self._stays[node]):
            if stay.until < since:
                break
            found.append(stay)
        return found

    def shared(self, one: int, other: int, since: int) -> str | None:
        """A pod that both have been in together, at some moment from then to now."""
        for ours in self._stays_since(one, since):
            for theirs in self._stays_since(other, since):
                if ours.pod == theirs.pod and (max(ours.since, theirs.since)
                                               <= min(ours.until, theirs.until)):
                    return ours.pod
        return None

    def admit(self, what: str, one: int, other: int, since: int, now: int, count: int = 1) -> None:
        """Counts work that passed between two nodes, or complains that it did."""
        if pod := self.shared(one, other, since):
            self._verdict.work[pod][what] += count
        else:
            self._verdict.complain("crossed", now, f"{what} passed from node {one} to node "
                                                   f"{other}, which were in different pods")


class Judge:
    def __init__(self, verdict: Verdict, pods: Pods) -> None:
        self.verdict, self.pods = verdict, pods

    def conclude(self) -> dict[str, Any]:
        """Makes the last complaints, and returns its part of the result."""
        return {}
