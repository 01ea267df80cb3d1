"""Memory that libttp has mapped, in a form that Python code may keep for as long as it likes.

libttp unmaps a region when it is withdrawn, which would leave every array over it dangling. So
Python gets a second mapping of the same pages. libttp saves its copy only for addresses in its own
mapping, so those of buffers are translated back.
"""

import bisect
import ctypes
import mmap
import os
from ctypes import c_int, c_size_t, c_void_p
from typing import NamedTuple

from ._spans import Span

MREMAP_MAYMOVE = 1
MREMAP_FIXED = 2

_mremap = ctypes.CDLL(None, use_errno=True).mremap
_mremap.restype = c_void_p
_mremap.argtypes = c_void_p, c_size_t, c_size_t, c_int, c_void_p


class _Mapping(NamedTuple):
    ours: int
    size: int
    theirs: int
    # So that no other buffer can come to lie at this address while it is listed.
    keeper: Span


class Mappings:
    """Those of one endpoint or group, to be used only during its turn."""

    def __init__(self) -> None:
        self._sorted: list[_Mapping] = []

    def add(self, theirs: int, size: int) -> memoryview:
        memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
        span = Span(memory)
        # With an old size of 0 this maps the pages again, here in place of the anonymous ones.
        if _mremap(theirs, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, span.address) != span.address:
            raise OSError(ctypes.get_errno(), f"cannot map: {os.strerror(ctypes.get_errno())}")
        bisect.insort(self._sorted, _Mapping(span.address, size, theirs, span))
        return memoryview(memory)

    def remove(self, theirs: int) -> None:
        self._sorted = [mapping for mapping in self._sorted if mapping.theirs != theirs]

    def clear(self) -> None:
        self._sorted = []

    def address_of(self, span: Span) -> int:
        before = bisect.bisect_left(self._sorted, (span.address + 1,))
        if before:
            mapping = self._sorted[before - 1]
            if span.address + span.size <= mapping.ours + mapping.size:
                return mapping.theirs + span.address - mapping.ours
        return span.address
