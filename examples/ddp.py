#!/usr/bin/python3
"""Trains a small network with DistributedDataParallel, its gradients all-reduced over the fabric.

Start it once for each rank, with torchrun, srun or mpirun. In a lab:

    ttpcli lab mpirun train -- python3 ddp.py

PyTorch still uses Gloo, over IP, to start up and to hand out the first weights. On real hosts, set
MASTER_ADDR to rank 0's.
"""

import argparse
import contextlib
import os

import torch
import torch.distributed as dist

import ttp.torch

INPUTS, HIDDEN, BATCH = 64, 512, 32
LAUNCHERS = [("RANK", "WORLD_SIZE"), ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
             ("SLURM_PROCID", "SLURM_NTASKS")]


def start_gloo() -> None:
    for rank, size in LAUNCHERS:
        if rank in os.environ:
            break
    else:
        raise SystemExit("start this with torchrun, srun, mpirun or 'ttpcli lab mpirun'")
    if "MASTER_ADDR" not in os.environ:
        os.environ.update(MASTER_ADDR="127.0.0.1", GLOO_SOCKET_IFNAME="lo")
    os.environ.setdefault("MASTER_PORT", "29500")
    dist.init_process_group("gloo", rank=int(os.environ[rank]), world_size=int(os.environ[size]))


def train(model: torch.nn.Module, steps: int) -> None:
    """Learns a fixed random function. Each rank draws its own samples of it."""
    truth = torch.randn(INPUTS, 1) / INPUTS**0.5
    samples = torch.Generator().manual_seed(1 + dist.get_rank())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.8)
    for step in range(1, steps + 1):
        inputs = torch.randn(BATCH, INPUTS, generator=samples)
        loss = torch.nn.functional.mse_loss(model(inputs), torch.tanh(inputs @ truth))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if dist.get_rank() == 0 and (step == 1 or step % 10 == 0):
            print(f"step {step}: loss {loss.item():.4f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--gloo", action="store_true", help="leave the gradients to Gloo")
    parser.add_argument("--save", metavar="FILE", help="write each rank's weights to FILE.RANK")
    options = parser.parse_args()

    start_gloo()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    network = torch.nn.Sequential(torch.nn.Linear(INPUTS, HIDDEN), torch.nn.Tanh(),
                                  torch.nn.Linear(HIDDEN, HIDDEN), torch.nn.Tanh(),
                                  torch.nn.Linear(HIDDEN, 1))
    model = torch.nn.parallel.DistributedDataParallel(network)
    with contextlib.ExitStack() as stack:
        if not options.gloo:
            state = stack.enter_context(ttp.torch.HookState())
            model.register_comm_hook(state, ttp.torch.allreduce_hook)
        train(model, options.steps)
    if options.save:
        torch.save(network.state_dict(), f"{options.save}.{dist.get_rank()}")


if __name__ == "__main__":
    main()
