"""Contexts, and their STAR messages."""

import ctypes
import enum
import errno
import struct
import weakref
from typing import Callable, NamedTuple, Sequence

from ._addresses import NODE_MAX, Address, resolve
from ._endpoint import SERVICE_MAX
from ._errors import check, failure
from ._group import Reduction
from ._handle import Deadline, Handle
from ._library import CAddress, CContextDefinition, CStar, bounded, lib

MEMBERS_MAX = 4096
BATCH_MAX = 256
TYPE_MAX = 23
PAYLOAD_BYTES = 16
ON_HOSTS = 1
ROUTE_SWITCHES = 0


class ContextKind(enum.IntEnum):
    """The root is the first member."""

    DELIVER = 0
    """What any other member sends goes to the root."""
    COPY = 1
    """What the root sends goes to every other member."""
    REDUCE = 2
    """Every member sends, and the root gets the reduction."""
    ALLREDUCE = 3
    """The same, and every member gets it."""


class StarType(enum.IntEnum):
    BYTES = 0
    TWO_DOUBLES = 1
    DOUBLE_AND_INDEX = 2
    TWO_INTEGERS = 3
    FOUR_FLOATS = 4


_LAYOUTS: dict[int, str] = {StarType.TWO_DOUBLES: "=2d", StarType.DOUBLE_AND_INDEX: "=dq",
                            StarType.TWO_INTEGERS: "=2q", StarType.FOUR_FLOATS: "=4f"}


def _layout(star_type: int) -> str:
    if star_type not in _LAYOUTS:
        raise TypeError(f"a STAR message of type {int(star_type)} holds bytes, not numbers")
    return _LAYOUTS[star_type]


class Star(NamedTuple):
    """A STAR message: 16 bytes, and a type up to 23 that says what they are."""

    payload: bytes
    type: int = StarType.BYTES
    member: int = 0
    """On receipt: the sender's place among the members; 0 for a reduction."""

    @staticmethod
    def of(star_type: StarType, *values: float) -> "Star":
        """Such as Star.of(StarType.DOUBLE_AND_INDEX, 2.5, 17)."""
        try:
            return Star(struct.pack(_layout(star_type), *values), star_type)
        except (struct.error, OverflowError) as error:
            raise ValueError(f"{values} is no {StarType(star_type).name}: {error}") from None

    @property
    def values(self) -> tuple[float, ...]:
        return struct.unpack(_layout(self.type), self.payload)


def _to_c(star: Star) -> CStar:
    if len(star.payload) != PAYLOAD_BYTES:
        raise ValueError(f"a STAR message has {PAYLOAD_BYTES} bytes, not {len(star.payload)}")
    message = CStar(type=bounded("a STAR message's type", star.type, 0, TYPE_MAX))
    ctypes.memmove(message.payload, bytes(star.payload), PAYLOAD_BYTES)
    return message


def _member(node: int | str, service: int, *_channel: int) -> CAddress:
    return CAddress(bounded("a node's id", resolve(node) if isinstance(node, str) else node, 1,
                            NODE_MAX), bounded("a service", service, 1, SERVICE_MAX))


class Context:
    """One member of a context. An Error's `rank` is the place of the member that it is about."""

    address: Address

    def __init__(self, service: int = 0) -> None:
        """Takes the service; with 0, any free one. join() comes next."""
        handle = self._handle = Handle("context", lib.ttp_context_close)
        weakref.finalize(self, handle.close)
        check(lib.ttp_context_open(ctypes.byref(handle.pointer),
                                   bounded("a service", service, 0, SERVICE_MAX)))
        address = lib.ttp_context_address(handle.pointer)
        self.address = Address(address.node, address.service)

    def _call(self, attempt: Callable[[int], int], timeout: float | None) -> int:
        handle = self._handle
        result = handle.wait(attempt, Deadline(timeout))
        if result < 0:
            error = failure(result)
            culprit = handle.turn(lambda: int(lib.ttp_context_state(handle.pointer).culprit))
            error.rank = culprit if culprit >= 0 else None
            raise error
        return result

    def join(self, context_id: int, kind: ContextKind,
             members: Sequence[Address | tuple[int | str, int]], *, op: Reduction = Reduction.SUM,
             on_hosts: bool = False, timeout: float | None = None) -> None:
        """Waits until all members have joined, with the same arguments.

        After Timeout the join is still under way, and wait() goes on with it.
        """
        handle, count = self._handle, bounded("the number of members", len(members), 2, MEMBERS_MAX)
        definition = CContextDefinition(
            bounded("a context's id", context_id, 0, 2**32 - 1), ContextKind(kind), Reduction(op),
            ON_HOSTS if on_hosts else 0,
            (CAddress * count)(*(_member(*member) for member in members)), count)
        Deadline(timeout)  # A wrong one must start nothing.
        result = handle.turn(
            lambda: int(lib.ttp_context_join(handle.pointer, ctypes.byref(definition), 0)))
        if result == -errno.EAGAIN:
            self.wait(timeout=timeout)
        else:
            self._call(lambda _: result, 0)

    def wait(self, *, timeout: float | None = None) -> None:
        """Finishes a join that is under way."""
        self._call(lambda ms: int(lib.ttp_context_wait(self._handle.pointer, ms)), timeout)

    def send(self, stars: Sequence[Star], *, timeout: float | None = None) -> None:
        """Sends a batch of 1 to 256 messages, all or none."""
        count = bounded("the length of a batch", len(stars), 1, BATCH_MAX)
        batch = (CStar * count)(*map(_to_c, stars))
        self._call(lambda ms: int(lib.ttp_star_send(self._handle.pointer, batch, count, ms)),
                   timeout)

    def recv(self, *, timeout: float | None = None) -> list[Star]:
        """The next messages, up to 256. It waits only for the first."""
        batch = (CStar * BATCH_MAX)()
        count = self._call(
            lambda ms: int(lib.ttp_star_recv(self._handle.pointer, batch, BATCH_MAX, ms)), timeout)
        return [Star(bytes(star.payload), star.type, star.member) for star in batch[:count]]

    def flush(self, *, timeout: float | None = None) -> None:
        """Waits until nothing that was sent could need sending again. Call it before closing."""
        self._call(lambda ms: int(lib.ttp_context_flush(self._handle.pointer, ms)), timeout)

    @property
    def fallback(self) -> str | None:
        """Why no switch copies or reduces for this context, or None if they do."""
        handle = self._handle
        route = handle.turn(lambda: int(lib.ttp_context_state(handle.pointer).route))
        return None if route == ROUTE_SWITCHES else str(lib.ttp_route_text(route).decode())

    @property
    def closed(self) -> bool:
        return self._handle.closed

    def close(self) -> None:
        """Leaves. The others still get all that this member has received or flushed."""
        self._handle.close()

    def __enter__(self) -> "Context":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
