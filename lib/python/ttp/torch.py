"""All-reduces the gradients of PyTorch's DistributedDataParallel over the fabric.

    with ttp.torch.HookState() as state:
        model.register_comm_hook(state, ttp.torch.allreduce_hook)
        train(model)
"""

import concurrent.futures
import secrets

import torch
import torch.distributed as dist

from ._group import Group

__all__ = ["HookState", "allreduce_hook"]

DEFAULT_TIMEOUT_S = 1800.0


class HookState:
    """A group on the fabric, and the thread that reduces while the backward pass goes on."""

    group: Group

    def __init__(self, process_group: "dist.ProcessGroup | None" = None, *,
                 timeout: float | None = DEFAULT_TIMEOUT_S) -> None:
        """Every rank of the model's process group calls this. `timeout` holds for each bucket."""
        rank, size = dist.get_rank(process_group), dist.get_world_size(process_group)
        names: list[str | None] = [None] * size
        dist.all_gather_object(names, f"torch-{secrets.token_hex(16)}", process_group)
        self.group = Group(str(names[0]), rank, size, timeout=timeout)
        self._timeout = timeout
        self._worker = concurrent.futures.ThreadPoolExecutor(1, "ttp")

    def _average(self, gradients: torch.Tensor, done: torch.futures.Future[torch.Tensor]) -> None:
        try:
            # Dividing first keeps 16-bit sums from overflowing.
            self.group.allreduce(gradients.div_(self.group.size), timeout=self._timeout)
        except Exception as error:
            # Or the other ranks would wait for this one's next bucket.
            self.group.close()
            done.set_exception(error)
        else:
            done.set_result(gradients)

    def close(self) -> None:
        self.group.close()
        self._worker.shutdown()

    def __enter__(self) -> "HookState":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


# PyTorch checks this function's annotations, so they cannot be strings.
def allreduce_hook(state: HookState, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
    """Averages a bucket in place. A failure makes backward() raise RuntimeError, with its text."""
    done = torch.futures.Future()
    state._worker.submit(state._average, bucket.buffer(), done)
    # The reducer sees an exception only if a callback raises it.
    return done.then(lambda future: future.wait())
