"""libttp's functions and structures. Each call releases the GIL."""

import ctypes
import operator
from ctypes import c_char_p, c_int, c_size_t, c_ssize_t, c_uint, c_uint8, c_uint16, c_uint32
from ctypes import c_uint64, c_void_p
from pathlib import Path
from typing import Any

SONAME = "libttp.so.1"


class CAddress(ctypes.Structure):
    _fields_ = [("node", c_uint32), ("service", c_uint16), ("channel", c_uint8),
                ("reserved", c_uint8)]


class CMessage(ctypes.Structure):
    _fields_ = [("source", CAddress), ("size", c_uint64)]


class CCompletion(ctypes.Structure):
    _fields_ = [("cookie", c_void_p), ("error", c_int)]


class CFabricAddress(ctypes.Structure):
    _fields_ = [("node", c_uint32), ("space", c_uint32), ("offset", c_uint64), ("key", c_uint64)]


class CContextDefinition(ctypes.Structure):
    _fields_ = [("id", c_uint32), ("kind", c_int), ("reduction", c_int), ("flags", c_uint),
                ("members", ctypes.POINTER(CAddress)), ("member_count", c_size_t)]


class CContextState(ctypes.Structure):
    _fields_ = [("route", c_int), ("first_route", c_int), ("reroutes", c_uint32),
                ("planes", c_uint32), ("culprit", c_int), ("corrected", c_uint64)]


class CStar(ctypes.Structure):
    _fields_ = [("payload", c_uint64 * 2), ("context", c_uint32), ("member", c_uint16),
                ("type", c_uint8)]


_P = c_void_p
# The result, and then the arguments.
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "open": (c_int, _P, c_uint16, c_uint),
    "close": (None, _P),
    "local_address": (CAddress, _P),
    "resolve": (c_int, c_char_p, _P),
    "pod_nodes": (c_int, _P, c_size_t),
    "send": (c_int, _P, CAddress, _P, c_size_t, c_int),
    "post": (c_int, _P, CAddress, _P, c_size_t, _P),
    "reap": (c_int, _P, _P, c_int, c_int),
    "connect": (c_int, _P, CAddress, c_int),
    "flush": (c_int, _P, CAddress, c_int),
    "recv": (c_ssize_t, _P, _P, c_size_t, _P, c_uint, c_int),
    "fd": (c_int, _P),
    "strerror": (c_char_p, c_int),
    "version": (c_char_p,),

    "region_create": (c_int, _P, c_size_t, c_uint, _P),
    "region_memory": (_P, _P),
    "region_address": (CFabricAddress, _P),
    "region_withdraw": (None, _P),
    "read": (c_int, _P, CFabricAddress, _P, c_size_t, c_int),
    "write": (c_int, _P, CFabricAddress, _P, c_size_t, c_int),
    "write_signal": (c_int, _P, CFabricAddress, _P, c_size_t, CFabricAddress, c_int, c_uint64,
                     c_int),
    "copy": (c_int, _P, CFabricAddress, CFabricAddress, c_size_t, c_int),
    "atomic": (c_int, _P, CFabricAddress, c_size_t, c_int, c_uint64, _P, c_int),
    "compare_swap": (c_int, _P, CFabricAddress, c_size_t, c_uint64, c_uint64, _P, c_int),
    "wait_signal": (c_int, _P, _P, c_int, c_uint64, _P, c_int),

    "group_join": (c_int, _P, c_char_p, c_int, c_int, c_int),
    "group_join_env": (c_int, _P, c_int),
    "group_leave": (None, _P),
    "group_wait": (c_int, _P, c_int),
    "group_rank": (c_int, _P),
    "group_size": (c_int, _P),
    "group_node": (c_uint32, _P, c_int),
    "group_error": (c_char_p, _P),
    "group_culprit": (c_int, _P),
    "group_alloc": (c_int, _P, c_size_t, _P),
    "group_prefer": (c_int, _P, c_int),
    "group_algorithm": (c_int, _P),
    "group_fallback": (c_char_p, _P),
    "element_size": (c_size_t, c_int, c_int),
    "barrier": (c_int, _P, c_int),
    "broadcast": (c_int, _P, _P, c_size_t, c_int, c_int),
    "reduce": (c_int, _P, _P, _P, c_size_t, c_int, c_int, c_int, c_int),
    "allreduce": (c_int, _P, _P, _P, c_size_t, c_int, c_int, c_int),
    "reduce_scatter": (c_int, _P, _P, _P, c_size_t, c_int, c_int, c_int),
    "allgather": (c_int, _P, _P, _P, c_size_t, c_int),
    "alltoall": (c_int, _P, _P, _P, c_size_t, c_int),

    "context_open": (c_int, _P, c_uint16),
    "context_address": (CAddress, _P),
    "context_join": (c_int, _P, _P, c_int),
    "context_wait": (c_int, _P, c_int),
    "context_flush": (c_int, _P, c_int),
    "context_state": (CContextState, _P),
    "context_close": (None, _P),
    "route_text": (c_char_p, c_int),
    "star_send": (c_int, _P, _P, c_size_t, c_int),
    "star_recv": (c_int, _P, _P, c_size_t, c_int),
}


def _load() -> ctypes.CDLL:
    # `make install` puts us in PREFIX/lib/pythonX/Y-packages/ttp, wherever the loader looks.
    beside = [path / SONAME for path in Path(__file__).resolve().parents if path.name == "lib"][:1]
    try:
        library = ctypes.CDLL(str(beside[0]) if beside and beside[0].exists() else SONAME)
        for name, (result, *arguments) in _PROTOTYPES.items():
            function = getattr(library, f"ttp_{name}")
            function.restype, function.argtypes = result, arguments
    except (OSError, AttributeError) as error:
        raise ImportError(f"cannot use libttp: {error}; install the package libttp1, or put its "
                          "folder in LD_LIBRARY_PATH") from None
    return library


lib = _load()


def version() -> str:
    """The version of the libttp that is in use."""
    return str(lib.ttp_version().decode())


def bounded(what: str, value: int, least: int, most: int) -> int:
    """For every number that goes to C, since ctypes would cut it to size in silence."""
    value = operator.index(value)
    if not least <= value <= most:
        raise ValueError(f"{what} must be from {least} to {most}, not {value}")
    return value


def c_string(what: str, text: str) -> bytes:
    if "\0" in text:
        raise ValueError(f"{what} cannot hold a null character")
    return text.encode()
