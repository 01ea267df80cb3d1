"""Guards a pointer of libttp against threads, signal handlers, fork() and use after closing."""

import ctypes
import errno
import math
import os
import threading
import time
from typing import Any, Callable, TypeVar

from ._mappings import Mappings

T = TypeVar("T")

# A wait is cut into slices. Between them signal handlers run, and other threads get their turn.
SLICE_MS = 50
GIVE_WAY_S = 0.001
UNFINISHED = frozenset([-errno.EAGAIN, -errno.ETIMEDOUT, -errno.EINTR])


class Deadline:
    def __init__(self, timeout: float | None) -> None:
        if timeout is not None and not timeout >= 0:
            raise ValueError(f"a timeout must be None or a number of seconds from 0, not {timeout}")
        self.is_finite = timeout is not None and timeout != math.inf
        self._at = math.inf if timeout is None else time.monotonic() + timeout

    def milliseconds(self, most: int) -> int:
        return math.ceil(max(min((self._at - time.monotonic()) * 1000, most), 0))

    def has_passed(self) -> bool:
        return time.monotonic() >= self._at


class Handle:
    def __init__(self, kind: str, free: Callable[[ctypes.c_void_p], object]) -> None:
        self.pointer = ctypes.c_void_p()
        self.closed = False
        self.mappings = Mappings()
        # What the library may still use after a call has returned.
        self.lent: dict[int, Any] = {}
        self._kind = kind
        self._free = free
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._callers: set[int] = set()

    @property
    def inherited(self) -> bool:
        return os.getpid() != self._process

    def turn(self, action: Callable[[], T]) -> T:
        """Runs an action that uses the pointer, while nothing else does."""
        caller = threading.get_ident()
        if self.inherited:
            raise RuntimeError(f"the {self._kind} belongs to the parent process; open another")
        if caller in self._callers:
            raise RuntimeError(f"this thread is in a call on the {self._kind} already, so a "
                               "signal handler can only close it")
        try:
            self._callers.add(caller)
            with self._lock:
                if self.closed:
                    raise ValueError(f"the {self._kind} is closed")
                return action()
        finally:
            self._callers.discard(caller)
            if self.closed:
                self.close()

    def wait(self, attempt: Callable[[int], int], deadline: Deadline, most: int = SLICE_MS) -> int:
        """Repeats attempt(timeout_ms), a turn each time, until it finishes or time is up."""
        while True:
            result = self.turn(lambda: attempt(deadline.milliseconds(most)))
            if result not in UNFINISHED:
                return result
            if deadline.has_passed():
                return -errno.ETIMEDOUT
            # Python's locks are not fair.
            if self._callers:
                time.sleep(GIVE_WAY_S)

    def close(self) -> None:
        self.closed = True
        caller = threading.get_ident()
        # A child must not speak for its parent. A call that we have interrupted ends here too.
        if self.inherited or caller in self._callers:
            return
        try:
            self._callers.add(caller)
            with self._lock:
                pointer, self.pointer = self.pointer, ctypes.c_void_p()
                self._free(pointer)
                self.lent.clear()
                self.mappings.clear()
        finally:
            self._callers.discard(caller)
