"""No process ends unless it is killed, and none grows once it is warm."""

import dataclasses
import statistics
from typing import Any, NamedTuple

from .pods import Judge, Pods
from .verdict import SECOND, Verdict

KINDS = ("endpoint", "switch", "manager", "application")
SHORTEST_LIFE_NS = 300 * SECOND
# A run this long must have one such life of every kind.
LONG_RUN_NS = 600 * SECOND
# Pools are touched as they are first needed, so a rare backlog still adds pages. That goes most for
# the rings that applications share with their daemon, where the longest backlog stays resident.
SLACK = {"private-kib": 1024, "shared-kib": 4096, "descriptors": 0, "mappings": 4}


class _Sample(NamedTuple):
    time: int
    figures: dict[str, int]


@dataclasses.dataclass
class _Life:
    name: str
    kind: str
    pid: int
    samples: list[_Sample] = dataclasses.field(default_factory=list)

    @property
    def length(self) -> int:
        return self.samples[-1].time - self.samples[0].time

    def quarter(self, number: int, figure: str) -> list[int]:
        count = len(self.samples)
        return [sample.figures[figure] for sample in
                self.samples[count * number // 4:count * (number + 1) // 4]]


class Processes(Judge):
    def __init__(self, verdict: Verdict, pods: Pods) -> None:
        super().__init__(verdict, pods)
        self._living: dict[str, _Life] = {}
        self._lives: list[_Life] = []
        self._finished_at = 0

    def on_killing(self, time: int, name: str) -> None:
        self._living.pop(name, None)

    def on_process(self, time: int, name: str, kind: str, pid: str, *figures: str) -> None:
        life = self._living.get(name)
        if pid == "0" or (life and life.pid != int(pid)):
            self.verdict.complain("died", time, f"{name} has ended, and nobody killed it")
            self._living.pop(name, None)
            return
        if not life:
            life = self._living[name] = _Life(name, kind, int(pid))
            self._lives.append(life)
        life.samples.append(_Sample(time, dict(zip(SLACK, map(int, figures), strict=True))))

    def on_finish(self, time: int) -> None:
        self._finished_at = time

    def _judge(self, life: _Life) -> dict[str, Any]:
        """The first quarter is for warming up. The last one is held against the second."""
        row: dict[str, Any] = {"name": life.name, "seconds": life.length // SECOND}
        for figure, slack in SLACK.items():
            early, late = life.quarter(1, figure), life.quarter(3, figure)
            before, after = row[figure] = statistics.median_low(early), statistics.median_low(late)
            # Descriptors come and go with requests and pod members, but a leak never returns.
            if (after if figure.endswith("-kib") else min(late)) > before + slack:
                self.verdict.complain("grew", life.samples[-1].time,
                                      f"{life.name} went from {before} to {after} {figure}")
        return row

    def conclude(self) -> dict[str, Any]:
        length = self._finished_at - self.verdict.began
        # Shorter lives are spent warming up.
        old = [life for life in self._lives
               if life.length >= max(SHORTEST_LIFE_NS, length // 2) and len(life.samples) >= 8]
        if length >= LONG_RUN_NS:
            for kind in KINDS:
                if not any(life.kind == kind for life in old):
                    self.verdict.complain("idle", self._finished_at,
                                          f"no {kind} lived long enough to show a leak")
        return {"processes": [self._judge(life) for life in old]}
