"""Fails a daemon's allocations or writes, through tests/shims/faults.c, and looks for leaks."""

import contextlib
import ctypes
import errno
import itertools
import mmap
from typing import NamedTuple

from .util import BUILD, unique_name

NOTHING, MEMORY, FILES = range(3)
NEVER = 1 << 62


class Fault(NamedTuple):
    """One call fails, and so do later ones that ask for more bytes than `larger`."""
    kind: int
    error: int
    larger: int


ONE_ALLOCATION = Fault(MEMORY, errno.ENOMEM, NEVER)
SHORT_OF_MEMORY = Fault(MEMORY, errno.ENOMEM, 16 << 20)
NO_MEMORY = Fault(MEMORY, errno.ENOMEM, 0)
ONE_WRITE = Fault(FILES, errno.EIO, NEVER)
FULL_DISK = Fault(FILES, errno.ENOSPC, 0)
DEAD_DISK = Fault(FILES, errno.EIO, 0)


class Plan(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int64) for name in ("kind", "first", "larger", "error", "calls")]


class Faults:
    """Start the daemon after the words of `prefix`. A leak then makes its exit status 23."""

    def __init__(self, network, directory):
        path = network.directory / unique_name()
        path.write_bytes(bytes(Plan()))
        with path.open("r+b") as file:
            self._plan = Plan.from_buffer(mmap.mmap(file.fileno(), 0))
        self.prefix = ["env", f"FAULTS_PLAN={path}", f"FAULTS_DIRECTORY={directory}",
                       f"LD_PRELOAD={BUILD}/tests/shims/.libs/faults.so liblsan.so.0"]

    @contextlib.contextmanager
    def armed(self, fault, first):
        plan = self._plan
        plan.calls, plan.first, plan.larger, plan.error = 0, first, fault.larger, fault.error
        plan.kind = fault.kind
        try:
            yield
        finally:
            plan.kind = NOTHING

    def each(self, fault, step=1):
        """A context for each call that can fail, or every step-th, until two in a row met none."""
        missed = 0
        for first in itertools.count(1, step):
            yield self.armed(fault, first)
            missed = missed + 1 if self._plan.calls < first else 0
            if missed == 2:
                assert first > 1 + step, "the shim saw no such call"
                return
