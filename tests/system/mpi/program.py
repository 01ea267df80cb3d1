"""An mpi4py program for test_mpi.py. Its arguments name the parts to run."""

import os
import sys
import threading

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
left, right = (rank - 1) % size, (rank + 1) % size


def numbers(owner, count):
    return np.arange(count, dtype=np.int64) * (owner + 1)


def point_to_point():
    for count in 0, 1, 1000, 1921, 300_000:
        for to, source in (right, left), (rank, rank):
            got = np.zeros(count, np.int64)
            world.Sendrecv(numbers(rank, count), to, 1, got, source, 1)
            assert (got == numbers(source, count)).all()

    sends = [world.Issend(b"hello", right, 2), world.isend("x" * 99999, right, tag=3)]
    status = MPI.Status()
    assert world.mprobe(MPI.ANY_SOURCE, 3, status).recv() == "x" * 99999
    assert (status.source, status.tag) == (left, 3)
    world.Probe(left, MPI.ANY_TAG, status)
    greeting = bytearray(status.Get_count())
    world.Recv(greeting, left, status.tag)
    assert (greeting, status.tag) == (b"hello", 2)
    MPI.Request.Waitall(sends)

    unwanted = world.Irecv(bytearray(1), left, 4)
    unwanted.Cancel()
    unwanted.Wait(status)
    assert status.Is_cancelled() and not world.Iprobe(left, 4)

    # All these wait at the receiver while a barrier passes them.
    data = numbers(rank, 20000)
    sends = [world.Isend(data[i:i + 1], right, 5) for i in range(len(data))]
    world.Barrier()
    got = np.zeros_like(data)
    for i in range(len(data)):
        world.Recv(got[i:i + 1], left, 5)
    MPI.Request.Waitall(sends)
    assert (got == numbers(left, len(data))).all()


def synchronous_objects():
    """Needs mpi4py.rc.recv_mprobe = False."""
    if rank % 2:
        assert world.recv(source=left) == "x" * 99999
    else:
        world.ssend("x" * 99999, right)


def collectives():
    for count in 1, 100_000:
        total = np.zeros(count, np.int64)
        world.Allreduce(numbers(rank, count), total)
        assert (total == sum(numbers(each, count) for each in range(size))).all()
        shared = numbers(rank, count)
        world.Ibcast(shared, root=size - 1).Wait()
        assert (shared == numbers(size - 1, count)).all()
        got = np.zeros((size, count), np.int64)
        world.Alltoall(numbers(rank, size * count), got)
        for each in range(size):
            assert (got[each] == numbers(each, size * count).reshape(size, count)[rank]).all()
    half = world.Split(rank % 2)
    assert half.allgather(rank) == list(range(rank % 2, size, 2))


def one_sided():
    count = 100_000
    memory, got = np.zeros(count + 2, np.int64), np.zeros(count, np.int64)
    mine, one, ticket = numbers(rank, count), np.ones(1, np.int64), np.zeros(1, np.int64)
    window = MPI.Win.Create(memory, 8, comm=world)
    window.Fence()
    window.Put(mine, right, 2)
    window.Fence()
    assert (memory[2:] == numbers(left, count)).all()
    window.Fence()
    window.Get(got, right, 2)
    window.Fence()
    assert (got == mine).all()

    tickets = []
    for _ in range(20):
        window.Lock(0, MPI.LOCK_SHARED)
        window.Fetch_and_op(one, ticket, 0, 0)
        window.Accumulate(one, 0, 1)
        window.Unlock(0)
        tickets.append(int(ticket[0]))
    assert sorted(world.allreduce(tickets)) == list(range(20 * size))
    window.Lock(0)
    window.Compare_and_swap(one, np.full(1, 20 * size), ticket, 0, 1)
    window.Unlock(0)
    assert sorted(world.allgather(int(ticket[0]))) == [1] * (size - 1) + [20 * size]
    window.Free()

    node = world.Split_type(MPI.COMM_TYPE_SHARED)
    shared = MPI.Win.Allocate_shared(1, comm=node)
    shared.tomemory()[0] = rank
    node.Barrier()
    assert shared.Shared_query(0)[0][0] == rank - node.rank
    shared.Free()


def threads():
    assert MPI.Query_thread() == MPI.THREAD_MULTIPLE
    passed = []

    def converse(tag):
        for count in range(1, 20000, 1000):
            got = np.zeros(count, np.int64)
            world.Sendrecv(numbers(rank + tag, count), right, tag, got, left, tag)
            passed.append((got == numbers(left + tag, count)).all())

    team = [threading.Thread(target=converse, args=(tag,)) for tag in range(3)]
    for thread in team:
        thread.start()
    for thread in team:
        thread.join()
    assert passed == [True] * 60


for part in sys.argv[1:]:
    globals()[part]()
    world.Barrier()
nodes = world.gather(os.environ["TTP_NODE"])
if rank == 0:
    print("passed on", *nodes)
