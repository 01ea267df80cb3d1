"""An all-reduce gives the sum of what all its ranks offered, by linear fingerprints."""

import collections
import dataclasses
from typing import NamedTuple

from .journals import Application
from .pods import Judge, Pods
from .verdict import Verdict


class _Offer(NamedTuple):
    node: int
    fingerprint: int


@dataclasses.dataclass
class _Call:
    ranks: int = 0
    results: int = 0
    offers: list[_Offer] = dataclasses.field(default_factory=list)


class Allreduce(Judge):
    def __init__(self, verdict: Verdict, pods: Pods) -> None:
        super().__init__(verdict, pods)
        self._calls: dict[tuple[int, int], _Call] = collections.defaultdict(_Call)

    def on_offer(self, time: int, app: Application, group: int, number: int, ranks: int,
                 fingerprint: int) -> None:
        call = self._calls[group, number]
        call.ranks = ranks
        call.offers.append(_Offer(app.node, fingerprint))

    def on_reduced(self, time: int, app: Application, _peer: int, _channel: int, began: int,
                   group: int, number: int, fingerprint: int) -> None:
        call = self._calls[group, number]
        which = f"all-reduce {number} of {app.name}"
        if len(call.offers) != call.ranks:
            self.verdict.complain("altered", time, f"{which} ended when {len(call.offers)} of "
                                                   f"{call.ranks} ranks had begun it")
        elif sum(offer.fingerprint for offer in call.offers) % 2**64 != fingerprint:
            self.verdict.complain("altered", time, f"{which} did not give the sum")
        call.results += 1
        for offer in call.offers:
            self.pods.admit("all-reduces", offer.node, app.node, began, time, 0)
        if call.results == call.ranks:
            self.pods.admit("all-reduces", app.node, app.node, began, time)
            del self._calls[group, number]
