"""A run proves something only if every fault was made, was felt, and met enough work."""

import collections
from typing import Any

from .journals import Application
from .pods import Judge, Pods
from .verdict import SECOND, Verdict

FAULTS = [
    "cut", "silence", "loss", "corruption", "protection", "blackout", "isolation",
    "link-drain", "switch-drain",
    "pod-move", "stale-move", "pod-reset", "rekey", "link-rekey", "encryption-on", "encryption-off",
    "kill-endpoint", "kill-switch", "kill-bridge", "kill-manager",
    "kill-messages", "kill-memory", "kill-allreduce",
]
FRAMES = ("replayed", "damaged", "encrypted", "link-replayed")
PODS = 3
# For each second of the run: about a tenth of what an idle machine does.
WORK_IN_A_POD = {"messages": 20, "atomics": 20, "writes-and-reads": 4, "all-reduces": 1,
                 "star-messages": 2}
# In all pods together, since an encrypted one has none.
SUMS_IN_SWITCHES = 1
KEPT_OUT = {"messages": 20, "memory": 20}


class Effort(Judge):
    def __init__(self, verdict: Verdict, pods: Pods) -> None:
        super().__init__(verdict, pods)
        self._seed = self._planned = self._storms = 0
        self._switched = 0
        self._finished_at: int | None = None
        self._faults: collections.Counter[str] = collections.Counter()
        self._frames = dict.fromkeys(FRAMES, 0)
        self._counters: dict[tuple[str, str], int] = {}

    def on_plan(self, time: int, _format: str, seed: str, seconds: str) -> None:
        self.verdict.began, self._seed, self._planned = time, int(seed), int(seconds)

    def on_storm(self, time: int) -> None:
        self._storms += 1

    def on_over(self, time: int, kind: str, target: str) -> None:
        self._faults[kind] += 1

    def on_killing(self, time: int, name: str) -> None:
        for counter in FRAMES:
            self._counters.pop((name, counter), None)

    def on_frames(self, time: int, node: str, *values: str) -> None:
        for counter, value in zip(FRAMES, map(int, values), strict=True):
            self._frames[counter] += value - self._counters.get((node, counter), 0)
            self._counters[node, counter] = value

    def on_switched(self, time: int, app: Application, group: int, number: int) -> None:
        self._switched += 1

    def on_finish(self, time: int) -> None:
        self._finished_at = time

    def _demand(self, what: str, count: int, least: int) -> None:
        if count < least:
            self.verdict.complain("idle", self._finished_at or self.verdict.began,
                                  f"{what}: {count}, and it takes {least} to prove anything")

    def conclude(self) -> dict[str, Any]:
        began = self.verdict.began
        if self._finished_at is None:
            self.verdict.complain("unfinished", began, "the conductor's journal has no end")
        seconds = ((self._finished_at or began) - began) // SECOND
        pods = {pod: {what: self.verdict.work[pod][what] for what in WORK_IN_A_POD}
                for pod in self.pods.current.values()}
        self._demand("seconds", seconds, max(self._planned, 1))
        self._demand("pods", len(pods), PODS)
        for kind in FAULTS:
            self._demand(f"faults of the kind {kind}", self._faults[kind], 1)
        for counter, count in self._frames.items():
            self._demand(f"{counter} frames", count, 1)
        for pod, work in pods.items():
            for what, rate in WORK_IN_A_POD.items():
                self._demand(f"{what} in the pod {pod}", work[what], rate * seconds)
        self._demand("sums in the switches", self._switched, max(SUMS_IN_SWITCHES * seconds, 1))
        for role, rate in KEPT_OUT.items():
            self._demand(f"tries of {role} at other pods", self.verdict.kept_out[role],
                         rate * seconds)
        return {"seed": self._seed, "seconds": seconds, "storms": self._storms,
                "faults": dict(sorted(self._faults.items())), "pods": pods,
                "sums-in-switches": self._switched,
                "kept-out": dict(self.verdict.kept_out), "frames": self._frames}
