"""Addresses of applications and of memory."""

import ctypes
import dataclasses
import enum
from typing import NamedTuple

from ._errors import check
from ._library import CFabricAddress, bounded, c_string, lib

NODE_MAX = 2**24 - 1
POD_NODES_MAX = 4096


class Channel(enum.IntEnum):
    """Channels do not wait for each other. Urgent overtakes normal, and normal overtakes bulk."""

    NORMAL = 0
    URGENT = 1
    BULK = 2


class Address(NamedTuple):
    """An application: a node's id, and a service that picks one there, as a UDP port does."""

    node: int
    service: int
    channel: Channel = Channel.NORMAL


@dataclasses.dataclass(frozen=True)
class FabricAddress:
    """One byte of the pod's memory, with the key to it. Add to it as to a pointer.

    bytes(address) is C's struct ttp_fabric_address, ready to be sent.
    """

    node: int
    space: int
    offset: int
    key: int = dataclasses.field(repr=False)

    def __post_init__(self) -> None:
        for name, bits in ("node", 32), ("space", 32), ("offset", 64), ("key", 64):
            bounded(f"the {name}", getattr(self, name), 0, 2**bits - 1)

    def __add__(self, offset: int) -> "FabricAddress":
        return FabricAddress(self.node, self.space, self.offset + offset, self.key)

    def __bytes__(self) -> bytes:
        return bytes(to_c(self))

    @staticmethod
    def from_bytes(data: bytes | bytearray | memoryview) -> "FabricAddress":
        size = ctypes.sizeof(CFabricAddress)
        if len(data) != size:
            raise ValueError(f"a fabric address has {size} bytes, not {len(data)}")
        return from_c(CFabricAddress.from_buffer_copy(data))


def to_c(address: FabricAddress) -> CFabricAddress:
    if not isinstance(address, FabricAddress):
        raise TypeError(f"remote memory needs a FabricAddress, not {type(address).__name__}")
    return CFabricAddress(address.node, address.space, address.offset, address.key)


def from_c(address: CFabricAddress) -> FabricAddress:
    return FabricAddress(address.node, address.space, address.offset, address.key)


def resolve(name: str) -> int:
    """The id of a node of this pod, from its name or from an id as text."""
    node = ctypes.c_uint32()
    check(lib.ttp_resolve(c_string("a node's name", name), ctypes.byref(node)))
    return node.value


def pod_nodes() -> list[int]:
    """The ids of the nodes in this node's pod, itself included, in rising order."""
    nodes = (ctypes.c_uint32 * POD_NODES_MAX)()
    count = check(lib.ttp_pod_nodes(nodes, POD_NODES_MAX))
    return list(nodes[:count])
