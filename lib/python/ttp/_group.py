"""Groups of processes, and their collectives."""

import ctypes
import enum
import errno
import sys
import weakref
from typing import Any, Callable

from ._errors import Error, failure
from ._handle import SLICE_MS, UNFINISHED, Deadline, Handle
from ._library import bounded, c_string, lib
from ._spans import Span, Type

SIZE_MAX = 4096


class Reduction(enum.IntEnum):
    SUM = 0
    PRODUCT = 1
    MIN = 2
    MAX = 3
    MAX_INDEX = 4
    """On records of 16 bytes: a value of the type `dtype`, and at offset 8 an int64."""


class Algorithm(enum.IntEnum):
    AUTO = 0
    DIRECT = 1
    DOUBLING = 2
    TREE = 3
    RING = 4
    NETWORK = 5
    """In the switches."""


def _pair(data: object, out: object) -> tuple[Span, Span]:
    source = Span(data, writing=out is None)
    return source, source if out is None else Span(out, writing=True)


def _need_size(name: str, span: Span, size: int) -> None:
    if span.size != size:
        raise ValueError(f"{name} must have {size} bytes, not {span.size}")


def _elements(source: Span, result: Span, op: Reduction, dtype: Type | None) -> tuple[int, ...]:
    """The count, type and reduction, as libttp takes them."""
    if dtype is None:
        if op == Reduction.MAX_INDEX:
            raise TypeError("MAX_INDEX needs dtype=, the type of the records' values")
        dtype = source.element_type()
        if result.element_type() != dtype:
            raise TypeError(f"the data is {dtype.name}, and out is {result.element_type().name}")
    element = lib.ttp_element_size(Type(dtype), Reduction(op))
    if result.size % element:
        raise ValueError(f"{result.size} bytes are no whole number of elements of {element}")
    return result.size // element, dtype, op


class Group:
    """One rank of a group in a pod. Every rank makes the same calls in the same order.

    After Timeout or KeyboardInterrupt a collective is still under way, and keeps its buffers:
    wait() finishes it, and close() gives it up. Most other Errors end the group on every rank.
    """

    rank: int
    size: int
    nodes: list[int]
    """The id of each rank's node."""

    def __init__(self, name: str, rank: int, size: int, *, timeout: float | None = None) -> None:
        """Waits until all ranks have joined. They find each other by the name, in any order."""
        size = bounded("a group's size", size, 1, SIZE_MAX)
        self._join(lib.ttp_group_join, timeout, c_string("a group's name", name),
                   bounded("the rank", rank, 0, size - 1), size)

    @staticmethod
    def from_env(*, timeout: float | None = None) -> "Group":
        """Joins as $TTP_GROUP, $TTP_RANK and $TTP_SIZE say, which `ttpcli lab run` sets."""
        group = Group.__new__(Group)
        group._join(lib.ttp_group_join_env, timeout)
        return group

    def _join(self, function: Any, timeout: float | None, *arguments: object) -> None:
        handle = self._handle = Handle("group", lib.ttp_group_leave)
        # Also at exit, or the other ranks would take that for a death.
        weakref.finalize(self, handle.close)
        try:
            self._drive(lambda ms: int(function(ctypes.byref(handle.pointer), *arguments, ms)),
                        timeout)
        except BaseException:
            handle.close()
            raise
        self.rank = lib.ttp_group_rank(handle.pointer)
        self.size = lib.ttp_group_size(handle.pointer)
        self.nodes = [lib.ttp_group_node(handle.pointer, rank) for rank in range(self.size)]

    def _failure(self, result: int) -> Error:
        pointer = self._handle.pointer
        if result == -errno.EBUSY:
            return failure(result, "another collective is under way; finish it with wait()")
        error = failure(result, lib.ttp_group_error(pointer).decode(errors="replace"))
        culprit = lib.ttp_group_culprit(pointer)
        error.rank = culprit if culprit >= 0 else None
        return error

    def _go_on(self, timeout_ms: int) -> int:
        return int(lib.ttp_group_wait(self._handle.pointer, timeout_ms))

    def _drive(self, start: Callable[[int], int], timeout: float | None) -> None:
        handle, deadline = self._handle, Deadline(timeout)

        # The error's text is read in the same turn, before another call can replace it.
        def finishes(step: Callable[[int], int]) -> bool:
            result = step(deadline.milliseconds(SLICE_MS))
            if not result:
                handle.lent.clear()
            elif result not in UNFINISHED:
                raise self._failure(result)
            elif deadline.has_passed():
                raise self._failure(-errno.ETIMEDOUT)
            return not result

        finished = handle.turn(lambda: finishes(start))
        while not finished:
            finished = handle.turn(lambda: finishes(self._go_on))

    def _run(self, function: Any, spans: tuple[Span, ...], *arguments: int,
             timeout: float | None) -> None:
        handle = self._handle

        def start(timeout_ms: int) -> int:
            handle.lent[id(spans)] = spans
            result = function(handle.pointer, *map(handle.mappings.address_of, spans), *arguments,
                              timeout_ms)
            if result not in UNFINISHED:
                del handle.lent[id(spans)]
            return int(result)

        self._drive(start, timeout)

    def _root(self, root: int) -> int:
        return bounded("the root", root, 0, self.size - 1)

    def wait(self, *, timeout: float | None = None) -> None:
        """Finishes the collective that is under way, if any."""
        self._drive(self._go_on, timeout)

    def barrier(self, *, timeout: float | None = None) -> None:
        """Returns once every rank has called it."""
        self._run(lib.ttp_barrier, (), timeout=timeout)

    def broadcast(self, buffer: object, root: int = 0, *, timeout: float | None = None) -> None:
        """Copies the root's buffer, which may be read-only, to every other rank's."""
        span = Span(buffer, writing=self._root(root) != self.rank)
        self._run(lib.ttp_broadcast, (span,), span.size, self._root(root), timeout=timeout)

    def allreduce(self, data: object, out: object = None, *, op: Reduction = Reduction.SUM,
                  dtype: Type | None = None, timeout: float | None = None) -> None:
        """Reduces all ranks' data to every rank's `out`; without one, in place.

        `dtype` overrides the buffers' own type, as for raw bytes or for bfloat16 in NumPy.
        """
        source, result = _pair(data, out)
        _need_size("out", result, source.size)
        self._run(lib.ttp_allreduce, (source, result), *_elements(source, result, op, dtype),
                  timeout=timeout)

    def reduce(self, data: object, out: object = None, *, root: int = 0,
               op: Reduction = Reduction.SUM, dtype: Type | None = None,
               timeout: float | None = None) -> None:
        """As allreduce(), but only the root gets the result. The others' `out` is not used."""
        source, result = _pair(data, out) if self._root(root) == self.rank else (Span(data),) * 2
        _need_size("out", result, source.size)
        self._run(lib.ttp_reduce, (source, result), *_elements(source, result, op, dtype),
                  self._root(root), timeout=timeout)

    def reduce_scatter(self, data: object, out: object, *, op: Reduction = Reduction.SUM,
                       dtype: Type | None = None, timeout: float | None = None) -> None:
        """The data has a block for each rank. Rank R's `out` gets the reduction of all blocks R."""
        source, result = Span(data), Span(out, writing=True)
        _need_size("the data", source, result.size * self.size)
        self._run(lib.ttp_reduce_scatter, (source, result), *_elements(source, result, op, dtype),
                  timeout=timeout)

    def allgather(self, data: object, out: object, *, timeout: float | None = None) -> None:
        """`out` has a block for each rank, and block R gets rank R's data."""
        source, result = Span(data), Span(out, writing=True)
        _need_size("out", result, source.size * self.size)
        self._run(lib.ttp_allgather, (source, result), source.size, timeout=timeout)

    def alltoall(self, data: object, out: object = None, *, timeout: float | None = None) -> None:
        """Block R of rank S's data goes to block S of rank R's `out`; without one, in place."""
        source, result = _pair(data, out)
        _need_size("out", result, source.size)
        if source.size % self.size:
            raise ValueError(f"{source.size} bytes do not make {self.size} equal blocks")
        self._run(lib.ttp_alltoall, (source, result), source.size // self.size, timeout=timeout)

    def alloc(self, size: int) -> memoryview:
        """Zeroed memory that ttpd sends from without a copy, until the group is closed."""
        handle, memory = self._handle, ctypes.c_void_p()
        size = bounded("the size", size, 1, sys.maxsize)

        def allocate() -> memoryview:
            result = lib.ttp_group_alloc(handle.pointer, size, ctypes.byref(memory))
            if result:
                raise self._failure(result)
            return handle.mappings.add(memory.value or 0, size)

        return handle.turn(allocate)

    def prefer(self, algorithm: Algorithm) -> None:
        """Has later collectives use it where they can. Every rank must ask for the same."""
        handle = self._handle
        handle.turn(lambda: int(lib.ttp_group_prefer(handle.pointer, Algorithm(algorithm))))

    @property
    def algorithm(self) -> Algorithm:
        """What the last collective ran."""
        handle = self._handle
        return Algorithm(handle.turn(lambda: int(lib.ttp_group_algorithm(handle.pointer))))

    @property
    def fallback(self) -> str | None:
        """Why it did not run in the switches, or None if it did."""
        handle = self._handle
        text = handle.turn(lambda: bytes(lib.ttp_group_fallback(handle.pointer) or b""))
        return text.decode() or None

    @property
    def closed(self) -> bool:
        return self._handle.closed

    def close(self) -> None:
        """Leaves the group. The other ranks still finish every call that this one has finished."""
        self._handle.close()

    def __enter__(self) -> "Group":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
