"""The Python package under test, in this process and in others."""

import ctypes
import importlib
import os
import sys
from unittest import mock

from .library import library_path
from .util import TOP

_prefix = os.environ.get("TTP_PREFIX")
DIRECTORY = f"{_prefix}/lib/python3/dist-packages" if _prefix else str(TOP / "lib/python")
# An installed package finds its library by itself.
ENVIRONMENT = {"PYTHONPATH": DIRECTORY,
               **({} if _prefix else {"LD_LIBRARY_PATH": str(library_path().parent)})}


def import_package():
    ctypes.CDLL(library_path())
    with mock.patch.object(sys, "path", [DIRECTORY, *sys.path]):
        return importlib.import_module("ttp")


def on(host):
    """While it lasts, the package attaches to that host's daemon."""
    return mock.patch.dict(os.environ, TTP_RUNDIR=str(host.rundir))
