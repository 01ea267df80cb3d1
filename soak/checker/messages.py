"""Messages arrive once, whole and in order, and all that were flushed have arrived.

A stream is what one sender sent to one address between two errors. Its end may be missing, unless
it was flushed, but nothing before a message that arrived.
"""

import collections
import dataclasses
import math
from typing import Any, NamedTuple

from .journals import Application
from .pods import Judge, Pods
from .verdict import Verdict


class _Message(NamedTuple):
    sent_at: int
    size: int
    digest: int


class _Death(NamedTuple):
    """A receiver may have taken one message in this time, and not lived to say so."""
    since: int
    until: float


@dataclasses.dataclass
class _Stream:
    sender: int
    receiver: int
    channel: int
    sent: int = 0
    # The messages before this one have provably arrived.
    owed: int = 0
    highest: int = -1
    waiting: dict[int, _Message] = dataclasses.field(default_factory=dict)
    # For those that are owed and still waiting: when that became known.
    proved_at: dict[int, int] = dataclasses.field(default_factory=dict)

    def owe(self, count: int, time: int) -> None:
        for number in range(self.owed, min(count, self.sent)):
            if number in self.waiting:
                self.proved_at[number] = time
        self.owed = max(self.owed, count)

    def name(self, number: int) -> str:
        return (f"message {number} from node {self.sender} to node {self.receiver} on channel "
                f"{self.channel}")


class Messages(Judge):
    def __init__(self, verdict: Verdict, pods: Pods) -> None:
        super().__init__(verdict, pods)
        self._streams: dict[int, _Stream] = {}
        # By sender, receiver and channel: the newest stream, and when it began.
        self._newest: dict[tuple[int, int, int], tuple[int, int]] = {}
        self._last_alive: dict[int, int] = {}
        self._deaths: dict[int, list[_Death]] = collections.defaultdict(list)

    def on_start(self, time: int, app: Application, *_: int) -> None:
        if app.role == "messages":
            if app.node in self._last_alive:
                self._deaths[app.node].append(_Death(self._last_alive[app.node], time))
            self._last_alive[app.node] = time

    def on_send(self, time: int, app: Application, peer: int, channel: int, name: int, number: int,
                size: int, digest: int) -> None:
        stream = self._streams.get(name)
        if not stream:
            stream = self._streams[name] = _Stream(app.node, peer, channel)
            self._newest[app.node, peer, channel] = name, time
        stream.waiting[number] = _Message(time, size, digest)
        stream.sent = number + 1
        self._last_alive[app.node] = time

    def on_refused(self, time: int, app: Application, name: int, number: int) -> None:
        stream = self._streams[name]
        stream.sent = number
        if not stream.waiting.pop(number, None):
            self.verdict.complain("altered", time, f"{stream.name(number)} arrived, and its "
                                                   "sender was told that it would not")
        if not number:
            del self._streams[name]

    def on_failed(self, time: int, app: Application, peer: int, channel: int, error: int) -> None:
        """Forgets a try at another pod, of which there are millions."""
        if app.role == "messages" and (app.node, peer, channel) in self._newest:
            name, began = self._newest.pop((app.node, peer, channel))
            if name in self._streams and not (self._streams[name].owed
                                              or self.pods.shared(app.node, peer, began)):
                del self._streams[name]

    def on_flushed(self, time: int, app: Application, peer: int, channel: int, began: int,
                   name: int, count: int) -> None:
        self._streams[name].owe(count, time)

    def on_took(self, time: int, app: Application, peer: int, channel: int, name: int, number: int,
                size: int, digest: int) -> None:
        self._last_alive[app.node] = time
        stream = self._streams.get(name)
        if not stream and not self.pods.shared(peer, app.node, time):
            self.pods.admit("messages", peer, app.node, time, time)
            return
        if not stream or number >= stream.sent:
            self.verdict.complain("altered", time, f"node {app.node} took a message from node "
                                                   f"{peer} that nobody had sent")
            return
        message = stream.waiting.pop(number, None)
        stream.proved_at.pop(number, None)
        if not message:
            self.verdict.complain("duplicated", time, f"{stream.name(number)} arrived again")
            return
        self.pods.admit("messages", stream.sender, app.node, message.sent_at, time)
        if (peer, app.node, channel) != (stream.sender, stream.receiver, stream.channel):
            self.verdict.complain("altered", time, f"{stream.name(number)} arrived at node "
                                  f"{app.node}, as from node {peer} on channel {channel}")
        if (size, digest) != (message.size, message.digest):
            self.verdict.complain("altered", time, f"{stream.name(number)} arrived with other "
                                                   f"bytes: {size} for {message.size}")
        if number < stream.highest:
            self.verdict.complain("reordered", time,
                                  f"{stream.name(number)} arrived after {stream.highest}")
        stream.highest = max(stream.highest, number)
        stream.owe(number, time)

    def conclude(self) -> dict[str, Any]:
        for node, time in self._last_alive.items():
            self._deaths[node].append(_Death(time, math.inf))
        missing = sorted((time, name, number) for name, stream in self._streams.items()
                         for number, time in stream.proved_at.items())
        for time, name, number in missing:
            stream = self._streams[name]
            deaths = self._deaths[stream.receiver]
            death = next((death for death in deaths if death.since <= time
                          and stream.waiting[number].sent_at <= death.until), None)
            if death:
                deaths.remove(death)
            else:
                self.verdict.complain("lost", time, f"{stream.name(number)} never arrived, though "
                                                    "it was flushed or a later one did")
        return {}
