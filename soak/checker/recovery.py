"""Once the faults of a storm are over, every link and every lane of every workload works again."""

import statistics
from typing import Any

from .journals import Application
from .pods import Judge, Pods
from .verdict import SECOND, Verdict

# A peer may be waited for 8 s, and a group that then fails to form for 10 s more.
LIMIT_NS = 30 * SECOND
CHANNELS = 3
# The first fields of each are the peer, the channel, and when the operation began.
SUCCESSES = ("flushed", "echoed", "reduced")


def lanes(role: str, node: int, pods: dict[int, str]) -> set[tuple[int, int]]:
    """The peers and channels with which an application must succeed."""
    if role == "allreduce":
        return {(0, 0)}
    return {(peer, channel) for peer, pod in pods.items() if pod == pods[node] and peer != node
            for channel in range(CHANNELS)}


class Recovery(Judge):
    def __init__(self, verdict: Verdict, pods: Pods) -> None:
        super().__init__(verdict, pods)
        self._applications: list[Application] = []
        self._links: list[str] = []
        self._calm_since: int | None = None
        self._awaited: set[tuple[Any, ...]] = set()
        self._seconds: list[float] = []

    def on_application(self, time: int, name: str, role: str, node: str) -> None:
        self._applications.append(Application(name, role, int(node)))

    def on_link(self, time: int, name: str) -> None:
        self._links.append(name)

    def on_calm(self, time: int) -> None:
        self._calm_since = time
        self._awaited = {(link,) for link in self._links} | {
            (app.name, *lane) for app in self._applications
            for lane in lanes(app.role, app.node, self.pods.current)}

    def _works(self, time: int, began: int, what: tuple[Any, ...]) -> None:
        since = self._calm_since
        if what in self._awaited and since is not None and since <= began <= time <= (
                since + LIMIT_NS):
            self._awaited.remove(what)
            if not self._awaited:
                self._seconds.append((time - since) / SECOND)

    def on_up(self, time: int, link: str) -> None:
        self._works(time, time, (link,))

    def on_flushed(self, time: int, app: Application, peer: int, channel: int, began: int,
                   *_: int) -> None:
        self._works(time, began, (app.name, peer, channel))

    on_echoed = on_reduced = on_flushed

    def on_storm(self, time: int) -> None:
        if self._calm_since is None:
            self.verdict.complain("unrecovered", time, "the faults were never all over")
        for name, *lane in sorted(self._awaited):
            what = ("did not work with node {} on channel {}".format(*lane) if any(lane) else
                    "did not work")
            self.verdict.complain("unrecovered", time, f"{name} {what} within "
                                  f"{LIMIT_NS // SECOND} s of the last fault's end")
        self._calm_since, self._awaited = None, set()

    on_finish = on_storm

    def on_stuck(self, time: int, *words: str) -> None:
        self.verdict.complain("unfinished", time, " ".join(words))

    def conclude(self) -> dict[str, Any]:
        seconds = self._seconds or [0]
        return {"recovery-seconds": {"median": statistics.median(seconds),
                                     "longest": max(seconds)}}
