"""libttp, called from the test's own process. Results are as in C: a count or a negative errno."""

import concurrent.futures
import ctypes
import functools
import os
import signal
import threading
from pathlib import Path
from unittest import mock

from .util import BUILD

FOREVER = -1


class Address(ctypes.Structure):
    _fields_ = [("node", ctypes.c_uint32), ("service", ctypes.c_uint16),
                ("channel", ctypes.c_uint8), ("reserved", ctypes.c_uint8)]


class Completion(ctypes.Structure):
    _fields_ = [("cookie", ctypes.c_size_t), ("error", ctypes.c_int)]


def library_path():
    prefix = os.environ.get("TTP_PREFIX")
    return (Path(prefix) / "lib" if prefix else BUILD / ".libs") / "libttp.so"


@functools.cache
def _library():
    library = ctypes.CDLL(library_path())
    library.ttp_recv.restype = ctypes.c_ssize_t
    library.ttp_local_address.restype = Address
    return library


def try_open(host, service=0, raw=False):
    """What ttp_open() or ttp_open_raw() gives. The endpoint is closed again."""
    handle = ctypes.c_void_p()
    with mock.patch.dict(os.environ, TTP_RUNDIR=str(host.rundir)):
        result = (_library().ttp_open_raw(ctypes.byref(handle), service) if raw else
                  _library().ttp_open(ctypes.byref(handle), service, 0))
    _library().ttp_close(handle)
    return result


class Call(concurrent.futures.Future):
    """A function on a thread of its own, so that one that hangs fails only its test."""

    def __init__(self, function):
        super().__init__()
        self.thread = threading.Thread(target=self._run, args=[function], daemon=True)
        self.thread.start()

    def _run(self, function):
        try:
            self.set_result(function())
        except BaseException as error:
            self.set_exception(error)

    def send_signal(self, number):
        if not self.done():
            signal.pthread_kill(self.thread.ident, number)


class Endpoint:
    """An open endpoint on a host, which is closed at the end of the test."""

    def __init__(self, host, service=0, capacity=1 << 16):
        self._handle = ctypes.c_void_p()
        self._buffer = ctypes.create_string_buffer(capacity)
        self._posted = []
        self._calls = []
        with mock.patch.dict(os.environ, TTP_RUNDIR=str(host.rundir)):
            assert _library().ttp_open(ctypes.byref(self._handle), service, 0) == 0
        host.network.on_close(self.close)

    def _call(self, name, *arguments):
        return getattr(_library(), f"ttp_{name}")(self._handle, *arguments)

    @property
    def address(self):
        return self._call("local_address")

    def start(self, function):
        """Runs a function that uses this endpoint in the background."""
        self._calls.append(Call(function))
        return self._calls[-1]

    def close(self):
        if all(call.done() for call in self._calls):
            self._call("close")
            self._handle = ctypes.c_void_p()

    def send(self, to, data, timeout=10_000):
        return self._call("send", to, data, ctypes.c_size_t(len(data)), timeout)

    def post(self, to, data):
        self._posted.append(data)
        return self._call("post", to, data, ctypes.c_size_t(len(data)), None)

    def reap(self, timeout=10_000):
        """The error of the call, or else that of one post."""
        done = Completion()
        return min(self._call("reap", ctypes.byref(done), 1, timeout), 0) or done.error

    def connect(self, to, timeout=10_000):
        return self._call("connect", to, timeout)

    def flush(self, to, timeout=10_000):
        return self._call("flush", to, timeout)

    def ping(self, node, timeout=10_000):
        rtt = ctypes.byref(ctypes.c_uint64())
        return self._call("ping", node, 0, ctypes.c_size_t(64), rtt, timeout)

    def recv(self, timeout=10_000):
        """The message, or an error."""
        size = self._call("recv", self._buffer, ctypes.c_size_t(len(self._buffer)), None, 0,
                          timeout)
        return ctypes.string_at(self._buffer, size) if size >= 0 else size

    def fileno(self):
        return self._call("fd")
