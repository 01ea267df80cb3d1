"""Messages, remote memory, collectives and contexts over a ttp-fabric, through libttp.

Data is any contiguous buffer in host memory: bytes, a bytearray, a NumPy array, a CPU tensor.
Timeouts are in seconds, and None waits without limit. ttp.torch has a hook for PyTorch's
DistributedDataParallel.
"""

from ._addresses import Address, Channel, FabricAddress, pod_nodes, resolve
from ._context import Context, ContextKind, Star, StarType
from ._endpoint import Endpoint
from ._errors import Disconnected, Error, Timeout, TooLong
from ._group import Algorithm, Group, Reduction
from ._library import version
from ._memory import Atomic, Condition, Region, Rights
from ._spans import Type

__all__ = [
    "Address", "Algorithm", "Atomic", "Channel", "Condition", "Context", "ContextKind",
    "Disconnected", "Endpoint", "Error", "FabricAddress", "Group", "Reduction", "Region", "Rights",
    "Star", "StarType", "Timeout", "TooLong", "Type", "pod_nodes", "resolve", "version",
]
