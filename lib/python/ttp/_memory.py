"""Remote memory: regions, and the operations of an endpoint on them."""

import ctypes
import enum
import sys
from typing import Any

from ._addresses import Channel, FabricAddress, from_c, to_c
from ._errors import check
from ._handle import Deadline, Handle
from ._library import bounded, lib
from ._spans import Span

WORD = 8


class Rights(enum.IntFlag):
    """What others may do. A region with none is a local buffer that needs no copy."""

    NONE = 0
    READ = 1
    WRITE = 2
    ATOMIC = 4
    ALL = 7


class Atomic(enum.IntEnum):
    ADD = 0
    AND = 1
    OR = 2
    XOR = 3
    MIN = 4
    MAX = 5
    MIN_UNSIGNED = 6
    MAX_UNSIGNED = 7
    SWAP = 8


class Condition(enum.IntEnum):
    EQUAL = 0
    NOT_EQUAL = 1
    AT_LEAST = 2


def _operand(value: int, size: int = WORD) -> int:
    if size not in (4, WORD):
        raise ValueError(f"a word has 4 or 8 bytes, not {size}")
    values = 1 << 8 * size
    return bounded(f"a value for {size} bytes", value, -values // 2, values - 1) % values


class Region:
    """Memory that the pod can reach, until it or its endpoint is closed. See Endpoint.region()."""

    memory: memoryview
    """Its bytes. They and all arrays over them stay valid after closing, as private memory."""
    address: FabricAddress
    """Of its first byte. Whoever has this has the region's rights."""

    def __init__(self, owner: "MemoryCalls", size: int, rights: Rights) -> None:
        self._owner = owner
        self._handle = owner._handle
        self._pointer = ctypes.c_void_p()
        self._size = bounded("a region's size", size, 1, sys.maxsize)
        self._handle.turn(lambda: self._create(bounded("the rights", rights, 0, Rights.ALL)))

    def _create(self, rights: int) -> None:
        check(lib.ttp_region_create(self._handle.pointer, self._size, rights,
                                    ctypes.byref(self._pointer)))
        try:
            self.address = from_c(lib.ttp_region_address(self._pointer))
            self.memory = self._handle.mappings.add(lib.ttp_region_memory(self._pointer),
                                                    self._size)
        except BaseException:
            self._withdraw()
            raise

    def _withdraw(self) -> None:
        pointer, self._pointer = self._pointer, ctypes.c_void_p()
        if pointer:
            self._handle.mappings.remove(lib.ttp_region_memory(pointer))
            lib.ttp_region_withdraw(pointer)

    def wait(self, offset: int, value: int, condition: Condition = Condition.AT_LEAST, *,
             timeout: float | None = None) -> int:
        """Waits until the unsigned 8-byte word at `offset` meets the condition, and returns it.

        Signals and atomics wake it at once. It cannot know that a signaller has died.
        """
        offset = bounded("the word's offset", offset, 0, self._size - WORD)
        arguments = Condition(condition), _operand(value)
        seen = ctypes.c_uint64()

        def attempt(timeout_ms: int) -> int:
            if not self._pointer:
                raise ValueError("the region is closed")
            word = lib.ttp_region_memory(self._pointer) + offset
            return int(lib.ttp_wait_signal(self._handle.pointer, word, *arguments,
                                           ctypes.byref(seen), timeout_ms))

        check(self._handle.wait(attempt, Deadline(timeout)))
        return seen.value

    def close(self) -> None:
        """Withdraws it. From then on no peer touches the memory."""
        if not self._handle.closed and not self._handle.inherited:
            self._handle.turn(self._withdraw)

    def __enter__(self) -> "Region":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class MemoryCalls:
    """The part of Endpoint that is about remote memory.

    Each operation returns once it has taken effect. No application can hold one up and a dead node
    fails it after 8 s, so they have no timeout, and Ctrl-C takes effect when they end.
    """

    _handle: Handle

    def region(self, size: int, rights: Rights = Rights.ALL) -> Region:
        """Makes `size` bytes of zeroed memory, and exports them under a fresh random key."""
        return Region(self, size, rights)

    def _operate(self, function: Any, remote: FabricAddress, *arguments: object) -> None:
        handle = self._handle
        check(handle.turn(lambda: int(function(handle.pointer, to_c(remote), *arguments))))

    def _transfer(self, function: Any, remote: FabricAddress, span: Span, *more: object) -> None:
        handle = self._handle
        check(handle.turn(lambda: int(function(
            handle.pointer, to_c(remote), handle.mappings.address_of(span), span.size, *more))))

    def get(self, source: FabricAddress, buffer: object, *,
            channel: Channel = Channel.NORMAL) -> None:
        """Fills the buffer from remote memory."""
        self._transfer(lib.ttp_read, source, Span(buffer, writing=True), Channel(channel))

    def put(self, target: FabricAddress, data: object, *,
            channel: Channel = Channel.NORMAL) -> None:
        """Writes the data to remote memory."""
        self._transfer(lib.ttp_write, target, Span(data), Channel(channel))

    def put_signal(self, target: FabricAddress, data: object, signal: FabricAddress, value: int = 1,
                   op: Atomic = Atomic.ADD, *, channel: Channel = Channel.NORMAL) -> None:
        """Writes, and then changes the 8-byte word `signal` on that node by ADD or SWAP."""
        if op not in (Atomic.ADD, Atomic.SWAP):
            raise ValueError("a signal is given by Atomic.ADD or Atomic.SWAP")
        self._transfer(lib.ttp_write_signal, target, Span(data), to_c(signal), op, _operand(value),
                       Channel(channel))

    def copy(self, target: FabricAddress, source: FabricAddress, size: int, *,
             channel: Channel = Channel.NORMAL) -> None:
        """Copies between any two places in the pod, straight from the one node to the other."""
        self._operate(lib.ttp_copy, target, to_c(source), bounded("the size", size, 0, sys.maxsize),
                      Channel(channel))

    def _change(self, function: Any, word: FabricAddress, size: int, first: int, second: int,
                signed: bool, channel: Channel) -> int:
        former = ctypes.c_uint64()
        self._operate(function, word, size, first, second, ctypes.byref(former), Channel(channel))
        return int.from_bytes(former.value.to_bytes(size, "big"), "big", signed=signed)

    def atomic(self, word: FabricAddress, op: Atomic, value: int, *, size: int = WORD,
               signed: bool = False, channel: Channel = Channel.NORMAL) -> int:
        """Changes a word of 4 or 8 bytes. Returns what it held, as `signed` says."""
        return self._change(lib.ttp_atomic, word, size, Atomic(op), _operand(value, size), signed,
                            channel)

    def compare_swap(self, word: FabricAddress, expected: int, value: int, *, size: int = WORD,
                     signed: bool = False, channel: Channel = Channel.NORMAL) -> int:
        """Stores the value if the word is as expected. Returns what it held."""
        return self._change(lib.ttp_compare_swap, word, size, _operand(expected, size),
                            _operand(value, size), signed, channel)
