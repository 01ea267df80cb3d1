"""Each receiver of a context gets its root's STAR messages once, in order and with no gap."""

import collections
import dataclasses

from .journals import Application
from .pods import Judge, Pods
from .verdict import Verdict


@dataclasses.dataclass
class _Stream:
    root: int
    began: int
    offered: int = 0
    # By receiver.
    next_number: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)


class Stars(Judge):
    def __init__(self, verdict: Verdict, pods: Pods) -> None:
        super().__init__(verdict, pods)
        self._streams: dict[int, _Stream] = {}

    def on_stars(self, time: int, app: Application, name: int, offered: int) -> None:
        stream = self._streams.setdefault(name, _Stream(app.node, time))
        stream.offered = offered

    def on_star(self, time: int, app: Application, name: int, number: int) -> None:
        stream = self._streams.get(name)
        if not stream or number >= stream.offered:
            self.verdict.complain("altered", time,
                                  f"{app.name} took a STAR message that nobody had sent")
            return
        self.pods.admit("star-messages", stream.root, app.node, stream.began, time)
        due = stream.next_number[app.name]
        if number != due:
            self.verdict.complain("lost" if number > due else "duplicated", time,
                                  f"{app.name} took STAR message {number} when {due} was due")
        stream.next_number[app.name] = max(due, number + 1)
