"""What the system tests share. conftest.py hands out its objects as fixtures."""

from .fabric import Fabric, pair_fabric, star_fabric
from .lab import Lab
from .network import Host, Network, RawPort
from .process import Process
from .util import BUILD, SHARED, TOP, unique_name, wait_for

__all__ = [
    "BUILD", "SHARED", "TOP", "Fabric", "Host", "Lab", "Network", "Process", "RawPort",
    "pair_fabric", "star_fabric", "unique_name", "wait_for",
]
