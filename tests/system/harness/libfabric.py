"""Finding the libfabric provider, and showing that data has crossed the fabric."""

import contextlib
import os
from pathlib import Path

from .util import BUILD


def provider_environment():
    prefix = os.environ.get("TTP_PREFIX")
    folder = Path(prefix) / "lib/libfabric" if prefix else BUILD / ".libs"
    assert (folder / "libttp-fi.so").exists()
    return {"FI_PROVIDER_PATH": str(folder)}


@contextlib.contextmanager
def carried(lab, least, nodes=("gpu1", "gpu2")):
    """Each node's daemon must send and receive that many bytes on its ports meanwhile."""
    def counts():
        return [lab[node].counter(name) for node in nodes for name in ("tx-bytes", "rx-bytes")]

    before = counts()
    yield
    assert min(now - then for now, then in zip(counts(), before)) >= least
