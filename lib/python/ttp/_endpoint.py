"""Endpoints, and their messages."""

import ctypes
import dataclasses
import errno
import weakref

from ._addresses import NODE_MAX, Address, Channel, resolve
from ._errors import TooLong, check, failure
from ._handle import SLICE_MS, Deadline, Handle
from ._library import CAddress, CCompletion, CMessage, bounded, lib
from ._memory import MemoryCalls
from ._spans import Span

Target = Address | tuple[int | str, int] | tuple[int | str, int, Channel]

REPORT_SENDERS = 1
TRUNCATE = 1
SERVICE_MAX = 2**16 - 1
SEND_NOWAIT_MAX = 2**20
TIMEOUT_MS_MAX = 2**31 - 1
FIRST_CAPACITY = 2048
# A message that outlasts a slice costs libttp a copy, so a large buffer gets a longer one.
RECEIVED_BYTES_PER_MS = 2**18
RECEIVE_SLICE_MS_MAX = 1000


@dataclasses.dataclass
class _Post:
    span: Span
    result: int = -errno.EAGAIN


def _from_c(address: CAddress) -> Address:
    return Address(address.node, address.service, Channel(address.channel))


class Endpoint(MemoryCalls):
    """An application's place on its node, for messages and remote memory.

    A target is an Address, or a tuple of a node's name or id, a service and perhaps a channel.
    Threads may share an endpoint, but take turns; one each is faster.
    """

    address: Address

    def __init__(self, service: int = 0, *, report_senders: bool = False) -> None:
        """Attaches to the ttpd in $TTP_RUNDIR, and takes the service; with 0, any free one.

        With `report_senders`, receiving raises Disconnected for each sender that has gone.
        """
        handle = self._handle = Handle("endpoint", lib.ttp_close)
        self._nodes: dict[str, int] = {}
        self._reaped = CCompletion()
        # At exit the kernel does the same, and does not disturb a thread that is receiving.
        weakref.finalize(self, handle.close).atexit = False
        check(lib.ttp_open(ctypes.byref(handle.pointer),
                           bounded("a service", service, 0, SERVICE_MAX),
                           REPORT_SENDERS if report_senders else 0))
        self.address = _from_c(lib.ttp_local_address(handle.pointer))

    def _locate(self, to: Target) -> CAddress:
        if not isinstance(to, tuple) or len(to) not in (2, 3):
            raise TypeError(f"a target is (node, service) or (node, service, channel), not {to!r}")
        node, service, *channel = to
        if isinstance(node, str):
            node = self._nodes[node] = self._nodes.get(node) or resolve(node)
        return CAddress(bounded("a node's id", node, 1, NODE_MAX),
                        bounded("a service", service, 1, SERVICE_MAX),
                        *(Channel(value) for value in channel))

    @staticmethod
    def _check(result: int, peer: CAddress) -> None:
        if result < 0:
            raise failure(result, peer=_from_c(peer))

    def send(self, to: Target, data: object, *, timeout: float | None = None) -> None:
        """Returns once the message is accepted, and its buffer is free. See also flush().

        After an Error the message will not arrive. After KeyboardInterrupt it may.
        """
        handle, peer, span, deadline = self._handle, self._locate(to), Span(data), Deadline(timeout)

        def attempt(timeout_ms: int) -> int:
            return int(lib.ttp_send(handle.pointer, peer, span.address, span.size, timeout_ms))

        # Only ttp_send() can give a message up, but each slice would begin it anew.
        if deadline.is_finite:
            result = handle.wait(lambda ms: attempt(max(ms, timeout != 0)), deadline,
                                 TIMEOUT_MS_MAX)
        else:
            result = -errno.EAGAIN
            if span.size <= SEND_NOWAIT_MAX:
                result = handle.turn(lambda: attempt(0))
            if result == -errno.EAGAIN:
                result = self._post(peer, _Post(span))
        if result == -errno.EMSGSIZE:
            error = TooLong(errno.EMSGSIZE, "a message above 1 MiB needs a timeout above 0")
            error.size = span.size
            raise error
        self._check(result, peer)

    def _note_reaped(self) -> None:
        """The post may be another thread's, so Ctrl-C at any point here must not lose it."""
        cookie = self._reaped.cookie
        if cookie:
            self._handle.lent[cookie].result = self._reaped.error
            self._reaped.cookie = None
            del self._handle.lent[cookie]

    def _post(self, peer: CAddress, post: _Post) -> int:
        handle = self._handle

        def start() -> int:
            handle.lent[id(post)] = post
            result = lib.ttp_post(handle.pointer, peer, post.span.address, post.span.size, id(post))
            if result:
                del handle.lent[id(post)]
            return int(result)

        def reap(timeout_ms: int) -> int:
            self._note_reaped()
            if post.result == -errno.EAGAIN:
                count = lib.ttp_reap(handle.pointer, ctypes.byref(self._reaped), 1, timeout_ms)
                if count < 0:
                    return int(count)
                self._note_reaped()
            return post.result

        return handle.turn(start) or handle.wait(reap, Deadline(None))

    def connect(self, to: Target, *, timeout: float | None = None) -> None:
        """Waits until the receiver is ready, and ties the address to it. Sending needs neither."""
        handle, peer = self._handle, self._locate(to)
        self._check(handle.wait(lambda ms: int(lib.ttp_connect(handle.pointer, peer, ms)),
                                Deadline(timeout)), peer)

    def flush(self, to: Target, *, timeout: float | None = None) -> None:
        """Waits until the receiving application has taken all that was sent to it."""
        handle, peer = self._handle, self._locate(to)
        self._check(handle.wait(lambda ms: int(lib.ttp_flush(handle.pointer, peer, ms)),
                                Deadline(timeout)), peer)

    def _receive(self, buffer: object, flags: int, deadline: Deadline) -> tuple[int, CMessage]:
        handle, span, message = self._handle, Span(buffer, writing=True), CMessage()
        result = handle.wait(
            lambda ms: int(lib.ttp_recv(handle.pointer, span.address, span.size,
                                        ctypes.byref(message), flags, ms)),
            deadline, min(SLICE_MS + span.size // RECEIVED_BYTES_PER_MS, RECEIVE_SLICE_MS_MAX))
        if result < 0 and result != -errno.EMSGSIZE:
            raise failure(result, peer=_from_c(message.source) if message.source.node else None)
        return result, message

    def recv(self, *, timeout: float | None = None) -> tuple[bytearray, Address]:
        """The next message, of any size, and its source."""
        deadline, capacity = Deadline(timeout), FIRST_CAPACITY
        while True:
            data = bytearray(capacity)
            stored, message = self._receive(data, 0, deadline)
            if stored >= 0:
                del data[stored:]
                return data, _from_c(message.source)
            capacity = message.size

    def recv_into(self, buffer: object, *, truncate: bool = False,
                  timeout: float | None = None) -> tuple[int, Address]:
        """Stores the next message, and returns the number of bytes and its source.

        One that does not fit raises TooLong and stays, or with `truncate` loses its end.
        """
        stored, message = self._receive(buffer, TRUNCATE if truncate else 0, Deadline(timeout))
        if stored < 0:
            error = TooLong(errno.EMSGSIZE, f"the message needs a buffer of {message.size} bytes")
            error.size, error.peer = message.size, _from_c(message.source)
            raise error
        return stored, _from_c(message.source)

    def fileno(self) -> int:
        """For select and asyncio. When it is readable, receive with timeout=0 until Timeout."""
        return check(self._handle.turn(lambda: int(lib.ttp_fd(self._handle.pointer))))

    @property
    def closed(self) -> bool:
        return self._handle.closed

    def close(self) -> None:
        """Accepted messages are still delivered. A call in another thread raises ValueError."""
        self._handle.close()

    def __enter__(self) -> "Endpoint":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
