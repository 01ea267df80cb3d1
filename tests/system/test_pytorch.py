"""The Python package with Debian's PyTorch."""

import re
import sys

import pytest

from harness import TOP, Lab, star_fabric
from harness.python import ENVIRONMENT

pytestmark = pytest.mark.long

NODES = "gpu1", "gpu2", "gpu3"
STEPS = 30


@pytest.fixture(scope="module")
def shared_lab(module_net):
    return Lab(module_net, star_fabric(["train"] * len(NODES))).up()


@pytest.fixture
def lab(shared_lab, net):
    return shared_lab.lent_to(net)


def python(lab, *arguments, ranks=len(NODES)):
    return lab.cli("lab", "mpirun", "train", "--ranks", ranks, "--", sys.executable, *arguments,
                   env=ENVIRONMENT, timeout=300).stdout


def test_the_example_reaches_gloo_s_weights_with_its_gradients_on_the_fabric(lab, net):
    import torch

    def train(name, *options):
        before = [lab[node].counter("payload-bytes-sent") for node in NODES]
        said = python(lab, TOP / "examples/ddp.py", "--steps", STEPS, "--save", name, *options)
        losses = [float(loss) for loss in re.findall(r"loss (\S+)", said)]
        assert losses[-1] < losses[0] / 4
        weights = [torch.nn.utils.parameters_to_vector(
            torch.load(net.directory / f"{name}.{rank}").values()) for rank in range(len(NODES))]
        assert all(torch.equal(weights[0], others) for others in weights)
        return weights[0], [lab[node].counter("payload-bytes-sent") - then
                            for node, then in zip(NODES, before)]

    ours, sent = train("fabric")
    theirs, sent_with_gloo = train("gloo", "--gloo")
    # The switch does the sums, so each rank sends its gradients once.
    least = STEPS * 4 * len(ours)
    print(f"largest difference {(ours - theirs).abs().max():.2g}; sent {sent} of at least {least}")
    assert (ours - theirs).abs().max() < 1e-6
    assert min(sent) >= least and max(sent_with_gloo) < least / 1000
    assert lab["sw1"].counter("context-bytes-received") >= len(NODES) * least


def test_tensors_are_used_in_place_or_refused(lab):
    python(lab, "-c", """if True:
        import os, pytest, torch, ttp
        with ttp.Group("tensors", int(os.environ["OMPI_COMM_WORLD_RANK"]), 2) as group:
            for dtype in (torch.int32, torch.int64, torch.float16, torch.bfloat16, torch.float32,
                          torch.float64):
                rows = torch.full((3, 2), group.rank + 1, dtype=dtype)
                for part in rows[1], rows[2, 1], rows[:0]:
                    group.allreduce(part)
                own = group.rank + 1
                assert rows.tolist() == [[own, own], [3, 3], [own, 3]], dtype
            weights = torch.nn.Parameter(torch.full((4,), float(group.rank)))
            group.broadcast(weights, 1)
            assert weights.tolist() == [1] * 4
            with pytest.raises(RuntimeError, match="not resizable"):
                rows.resize_(1 << 20)
            for refused, words in [(torch.ones(2, 2).t(), "contiguous"),
                                   (torch.ones(2, device="meta"), "device meta"),
                                   (torch.ones(2).to_sparse(), "sparse")]:
                with pytest.raises(BufferError, match=words):
                    group.allreduce(refused)
            with pytest.raises(TypeError, match="torch.uint8"):
                group.allreduce(torch.ones(4, dtype=torch.uint8))""", ranks=2)


def test_a_rank_that_dies_makes_backward_raise_on_the_other(lab):
    said = python(lab, "-c", """if True:
        import os, torch, ttp.torch
        rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        torch.distributed.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank,
                                             world_size=2)
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
        with ttp.torch.HookState() as state:
            model.register_comm_hook(state, ttp.torch.allreduce_hook)
            loss = model(torch.ones(4)).sum()
            state.group.barrier()
            if rank:
                os._exit(0)
            try:
                loss.backward()
            except RuntimeError as error:
                print(error)""", ranks=2)
    assert "rank 1 on node 2 has died" in said
