"""The packages for MPI, Python and Slurm, installed on a plain Debian 12 in a chroot."""

import shutil

import pytest

from harness import TOP, debian, packages

pytestmark = [pytest.mark.long, pytest.mark.foreign]

PEERS = "iproute2, libfabric-bin, nftables, openmpi-bin, python3-mpi4py"
SCRIPT = """
dpkg --install /debs/*.deb >/dev/null
fi_info -l | grep -x ttp:
ttpcli lab up /debs/pair.json
ttpcli lab exec gpu1 -- fi_info -p ttp | grep -m 1 'provider: ttp'
ttpcli lab mpirun train -- python3 -c '
from mpi4py import MPI
assert MPI.COMM_WORLD.allreduce(1) == 2'
ttpcli lab run train -- python3 -c '
import array, ttp
with ttp.Group.from_env(timeout=60) as group:
    group.allreduce(ones := array.array("i", [1]))
    assert ones[0] == 2'
ttpcli pod delete train
export SLURM_CLUSTER_NAME=c SLURM_JOB_ID=1 SLURM_JOB_NODELIST='gpu[1-2]' SLURMD_NODENAME=gpu1
/usr/libexec/ttp-slurm/prolog
/usr/libexec/ttp-slurm/epilog
ttpcli lab exec gpu1 -- /usr/libexec/ttp-slurm/health --dry-run
ttpcli lab down
dpkg --purge libfabric-ttp python3-ttp ttp-slurm >/dev/null
for path in /usr/lib/python3/dist-packages/ttp /usr/libexec/ttp-slurm /etc/ttp/slurm.ini; do
    test ! -e $path
done
"""


def test_they_work_with_no_variable_set_and_leave_nothing_behind():
    archive = debian.system("bookworm", "clients", f"{PEERS}, {packages.dependencies()}")
    with debian.unpacked(archive) as root:
        (root / "debs").mkdir()
        for path in *packages.files(packages.built()), TOP / "conf/examples/pair.json":
            shutil.copy(path, root / "debs")
        said = debian.chroot(root, SCRIPT)
    assert "the pod slurm-c-1 has gpu1, gpu2\ndeleted the pod slurm-c-1\n" in said
