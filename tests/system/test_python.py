"""The Python package: messages, remote memory, collectives and contexts."""

import array
import concurrent.futures
import ctypes
import errno
import gc
import os
import re
import select
import signal
import sys
import time

import numpy
import pytest

from harness import TOP, Lab, pair_fabric, unique_name, wait_for
from harness.library import Call
from harness.python import ENVIRONMENT, import_package, on

MIB = 1 << 20


@pytest.fixture(scope="module")
def ttp():
    return import_package()


@pytest.fixture(scope="module")
def shared_lab(module_net):
    return Lab(module_net, pair_fabric()).up(direct=True)


@pytest.fixture
def lab(shared_lab, net):
    return shared_lab.lent_to(net)


@pytest.fixture
def ends(ttp, lab):
    """An endpoint on gpu1, which names are then resolved by, and one on gpu2."""
    with on(lab["gpu2"]), ttp.Endpoint() as far, on(lab["gpu1"]), ttp.Endpoint() as near:
        yield near, far


@pytest.fixture
def groups(ttp, lab):
    """Two ranks on one node, since threads share the environment."""
    name = unique_name()
    with on(lab["gpu1"]):
        joined = each(lambda rank: ttp.Group(name, rank, 2, timeout=30), range(2))
    with joined[0], joined[1]:
        yield joined


def each(function, ranks):
    return [call.result(30) for call in [Call(lambda r=rank: function(r)) for rank in ranks]]


def noise(size):
    return numpy.random.default_rng(size).integers(0, 256, size, numpy.uint8)


def script(host, text, start=False):
    return (host.start if start else host.run)(sys.executable, "-c", text, env=ENVIRONMENT)


def test_any_buffer_arrives_with_its_source(ttp, ends):
    near, far = ends
    matrix = numpy.arange(6.0).reshape(2, 3)
    matrix.flags.writeable = False
    for data in (b"", b"bytes", bytearray(b"array"), memoryview(b"a slice")[2:], matrix,
                 array.array("i", [1, 2]), ctypes.c_double(1.5), noise(5 * MIB)):
        for timeout in None, 30:
            sending = Call(lambda: near.send(("gpu2", far.address.service, ttp.Channel.BULK), data,
                                             timeout=timeout))
            assert far.recv(timeout=30) == (memoryview(data).tobytes(),
                                            near.address._replace(channel=ttp.Channel.BULK))
            sending.result(30)
    assert ttp.pod_nodes() == [1, 2] and ttp.resolve("gpu2") == 2


def test_a_message_that_does_not_fit_stays_or_is_cut(ttp, ends):
    near, far = ends
    near.send(far.address, b"0123456789")
    buffer = bytearray(4)
    with pytest.raises(ttp.TooLong) as caught:
        far.recv_into(buffer, timeout=10)
    assert (caught.value.size, caught.value.peer) == (10, near.address)
    assert far.recv_into(buffer, truncate=True, timeout=10) == (4, near.address)
    assert buffer == b"0123"
    near.flush(far.address, timeout=10)
    with pytest.raises(ttp.TooLong):
        near.send(far.address, bytes(MIB + 1), timeout=0)


def test_failures_are_exceptions_of_the_usual_kinds(ttp, ends, local):
    near, far = ends
    started = time.monotonic()
    with pytest.raises(TimeoutError):
        near.recv(timeout=0.12)
    assert time.monotonic() - started >= 0.12
    with pytest.raises(ConnectionError, match="no application has that service") as caught:
        near.connect(("gpu2", 9), timeout=10)
    assert (caught.value.errno, caught.value.peer) == (errno.ECONNREFUSED, (2, 9, 0))
    with pytest.raises(ttp.Error, match="no node of that name"):
        near.send(("gpu9", 1), b"")
    with on(local), pytest.raises(ttp.Disconnected, match="ttpd is not running"):
        ttp.Endpoint()
    with ttp.Endpoint(report_senders=True) as watcher:
        far.send(watcher.address, b"last")
        far.close()
        assert watcher.recv(timeout=10)[0] == b"last"
        with pytest.raises(ttp.Disconnected) as caught:
            watcher.recv(timeout=10)
    assert caught.value.peer == far.address


def test_what_cannot_be_used_is_refused_and_nothing_is_sent(ttp, ends):
    near, far = ends
    on_gpu = type("Array", (), {"__cuda_array_interface__": {}})()
    for data, kind, words in [(numpy.zeros((4, 4))[:, 0], BufferError, "contiguous"),
                              (numpy.zeros((4, 4)).T, BufferError, "contiguous"),
                              (on_gpu, BufferError, "GPU"), ("text", TypeError, "not str"),
                              (numpy.array([None]), TypeError, "Python objects"),
                              (numpy.zeros(1, [("a", "O")]), TypeError, "Python objects")]:
        with pytest.raises(kind, match=words):
            near.send(far.address, data)
    with pytest.raises(BufferError, match="read-only"):
        far.recv_into(b"1234")
    for to in (2, 65536 + far.address.service), (2**32 + 2, 1), (0, 1), (2, 1, 3), ("gpu2\0", 1):
        with pytest.raises(ValueError):
            near.send(to, b"")
    for timeout in -1, float("nan"):
        with pytest.raises(ValueError, match="timeout"):
            far.recv(timeout=timeout)
    near.send(far.address, numpy.zeros(1, [("Odd", "u1")]))
    assert far.recv(timeout=10)[0] == b"\0"


def test_a_message_whose_send_timed_out_never_arrives(ttp, ends):
    near, far = ends
    with pytest.raises(ttp.Timeout):
        near.send(far.address, bytes(64 * MIB), timeout=0.05)
    sending = Call(lambda: near.send(far.address, b"next"))
    assert len(far.recv(timeout=30)[0]) == len(b"next")
    sending.result(10)


def test_the_descriptor_serves_an_event_loop(ttp, ends):
    near, far = ends
    far.fileno()
    with pytest.raises(ttp.Timeout):
        far.recv(timeout=0)
    near.send(far.address, b"news")

    def take():
        assert select.select([far], [], [], 10)[0]
        try:
            return far.recv(timeout=0)[0]
        except ttp.Timeout:
            return None

    assert wait_for(take) == b"news"


def test_threads_share_an_endpoint_and_closing_ends_a_wait(ends):
    near, far = ends
    waiting = Call(near.recv)
    messages = [bytes([number]) * (3 * MIB) for number in range(3)]
    sending = [Call(lambda data=data: near.send(far.address, data)) for data in messages]
    assert sorted(far.recv(timeout=30)[0] for _ in messages) == messages
    assert not concurrent.futures.wait(sending, 30).not_done and not waiting.done()
    near.close()
    assert "closed" in str(waiting.exception(10))


def test_remote_memory_is_read_written_and_changed(ttp, ends):
    near, far = ends
    data, back = noise(MIB), numpy.zeros(MIB, numpy.uint8)
    with far.region(8 + MIB) as region, near.region(MIB) as own:
        at = ttp.FabricAddress.from_bytes(bytes(region.address))
        assert str(at.key) not in repr(at)
        with pytest.raises(ttp.Timeout):
            region.wait(0, 1, timeout=0)
        near.put_signal(at + 8, data, at, 3)
        assert region.wait(0, 1, timeout=10) == 3 and region.memory[8:] == data
        near.get(at + 8, back)
        near.copy(own.address, at + 8, MIB)
        assert (back == data).all() and own.memory == data
        assert near.atomic(at, ttp.Atomic.ADD, -5) == 3
        assert near.compare_swap(at, -2, 7, signed=True) == -2
        assert near.atomic(at, ttp.Atomic.MIN, -1, size=4) == 7
        assert near.atomic(at, ttp.Atomic.SWAP, 0, size=4) == 2**32 - 1
        with pytest.raises(ValueError, match="4 bytes"):
            near.atomic(at, ttp.Atomic.ADD, 2**32, size=4)
        with pytest.raises(ttp.Error, match="within the region"):
            near.put(at + 9, data)
    with far.region(8, ttp.Rights.READ) as region, pytest.raises(ttp.Error, match="right"):
        near.put(region.address, b"x")


def test_arrays_outlive_their_region_and_its_endpoint(ttp, ends):
    near, far = ends
    first, second = far.region(MIB), far.region(MIB)
    arrays = [numpy.frombuffer(region.memory, numpy.uint8) for region in (first, second)]
    for region in first, second:
        near.put(region.address, b"kept")
    first.close()
    with pytest.raises(ttp.Error, match="withdrawn"):
        near.put(first.address, b"lost")
    far.get(second.address, arrays[0])
    far.close()
    with pytest.raises(ValueError, match="closed"):
        second.wait(0, 1)
    del first, second, region
    gc.collect()
    for values in arrays:
        values[4:] = 1
        assert bytes(values[:4]) == b"kept" and values[-1] == 1


def test_an_endpoint_that_is_dropped_frees_its_service(ttp, lab):
    def reopened():
        try:
            return ttp.Endpoint(77)
        except ttp.Error:
            return None

    with on(lab["gpu1"]):
        ttp.Endpoint(77)
        wait_for(reopened).close()


@pytest.mark.parametrize("dtype", ["int32", "int64", "float16", "float32", "float64"])
def test_reductions_take_the_type_of_the_array(ttp, groups, dtype):
    def run(group):
        data = numpy.array([1, -2, 3, 4], dtype) * (group.rank + 1)
        most, product, block = numpy.zeros_like(data), numpy.zeros_like(data), data[:2].copy()
        group.allreduce(data, most, op=ttp.Reduction.MAX)
        group.reduce(data, product, root=1, op=ttp.Reduction.PRODUCT)
        group.reduce_scatter(data, block)
        group.allreduce(data)
        return [values.tolist() for values in (data, most, product, block)]

    assert each(run, groups) == [[[3, -6, 9, 12], [2, -2, 6, 8], [0] * 4, [3, -6]],
                                 [[3, -6, 9, 12], [2, -2, 6, 8], [2, 8, 18, 32], [9, 12]]]


def test_the_other_collectives(ttp, groups):
    def run(group):
        word, both = bytearray(4) if group.rank else b"word", bytearray(2)
        blocks = bytearray([b"ab", b"cd"][group.rank])
        best = numpy.array([(5.0 - group.rank, 10 + group.rank)], [("value", "f8"), ("at", "i8")])
        group.prefer(ttp.Algorithm.RING)
        group.broadcast(word)
        group.allgather(blocks[:1], both)
        group.alltoall(blocks)
        group.allreduce(best, op=ttp.Reduction.MAX_INDEX, dtype=ttp.Type.FP64)
        group.barrier()
        return word, both, blocks, best.tolist(), group.nodes

    assert each(run, groups) == [(b"word", b"ac", blocks, [(5.0, 10)], [1, 1])
                                 for blocks in (b"ac", b"bd")]


def test_a_collective_refuses_what_does_not_match(ttp, groups):
    group, floats = groups[0], numpy.zeros(4, "f4")
    swapped = floats.astype(floats.dtype.newbyteorder())
    for kind, call in [(TypeError, lambda: group.allreduce(numpy.zeros(4, "u4"))),
                       (TypeError, lambda: group.allreduce(swapped)),
                       (TypeError, lambda: group.allreduce(floats, numpy.zeros(4, "i4"))),
                       (ValueError, lambda: group.allreduce(floats, numpy.zeros(3, "f4"))),
                       (ValueError, lambda: group.allreduce(bytearray(6), dtype=ttp.Type.FP32)),
                       (ValueError, lambda: group.reduce_scatter(floats, floats.copy())),
                       (ValueError, lambda: group.allgather(floats, floats.copy())),
                       (ValueError, lambda: group.alltoall(bytearray(3))),
                       (ValueError, lambda: group.broadcast(floats, 2)),
                       (BufferError, lambda: group.broadcast(b"mine", 1))]:
        with pytest.raises(kind):
            call()
    each(lambda group: group.barrier(), groups)


def test_a_collective_that_timed_out_keeps_its_buffer_until_it_ends(ttp, groups):
    early = array.array("d", [1.0])
    with pytest.raises(ttp.Timeout, match="rank 1") as caught:
        groups[0].allreduce(early, timeout=0.01)
    assert caught.value.rank == 1
    with pytest.raises(ttp.Error, match=r"finish it with wait\(\)"):
        groups[0].barrier()
    del caught
    gc.collect()
    with pytest.raises(BufferError):
        early.append(0)
    groups[1].allreduce(array.array("d", [2.0]), timeout=10)
    groups[0].wait(timeout=10)
    early.append(0)
    assert list(early) == [3.0, 0.0]
    groups[1].close()
    with pytest.raises(ttp.Disconnected, match="rank 1 .* has left"):
        groups[0].barrier(timeout=10)


def test_a_group_says_what_ran_and_why(ttp, groups):
    def run(group):
        group.prefer(ttp.Algorithm.NETWORK)
        group.barrier(timeout=10)
        return group.algorithm, group.fallback

    assert each(run, groups) == [(ttp.Algorithm.DOUBLING, "all ranks are on one node")] * 2


@pytest.fixture
def contexts(ttp, lab):
    with on(lab["gpu1"]), ttp.Context() as root, on(lab["gpu2"]), ttp.Context() as other:
        yield root, other


def join(contexts, kind, **options):
    members = [context.address for context in contexts]
    each(lambda context: context.join(5, kind, members, timeout=30, **options), contexts)


def test_star_messages_are_delivered_until_the_sender_leaves(ttp, contexts):
    root, sender = contexts
    join(contexts, ttp.ContextKind.DELIVER)
    with pytest.raises(ttp.Timeout):
        root.recv(timeout=0)
    sent = [ttp.Star(bytes(range(16)), 23), ttp.Star.of(ttp.StarType.TWO_INTEGERS, -1, 2**62)]
    sender.send(sent)
    assert root.recv(timeout=10) == [star._replace(member=1) for star in sent]
    sender.close()
    with pytest.raises(ttp.Disconnected):
        root.recv(timeout=10)


def test_star_messages_are_summed(ttp, contexts):
    def run(context):
        context.send([ttp.Star.of(ttp.StarType.TWO_DOUBLES, context.address.node, 0.25)])
        return [star.values for star in context.recv(timeout=10)]

    join(contexts, ttp.ContextKind.ALLREDUCE, on_hosts=True)
    assert each(run, contexts) == [[(3.0, 0.5)]] * 2
    assert contexts[0].fallback


def test_wrong_arguments_of_a_context_are_refused(ttp, contexts):
    root, star = contexts[0], ttp.Star(bytes(16))
    for kind, call in [(ValueError, lambda: root.join(5, ttp.ContextKind.COPY, [root.address])),
                       (ValueError, lambda: root.send([])),
                       (ValueError, lambda: root.send([star] * 257)),
                       (ValueError, lambda: root.send([ttp.Star(b"short")])),
                       (ValueError, lambda: root.send([star._replace(type=24)])),
                       (ValueError, lambda: ttp.Star.of(ttp.StarType.TWO_INTEGERS, 1, 0.5)),
                       (TypeError, lambda: star.values),
                       (ttp.Error, lambda: root.send([star]))]:
        with pytest.raises(kind):
            call()


def test_registered_memory_is_sent_in_place_and_outlives_the_group(lab):
    before = lab["gpu1"].counter("bytes-sent-in-place")
    lab.cli("lab", "run", "train", "--", sys.executable, "-c", """if True:
        import ttp
        with ttp.Group.from_env(timeout=30) as group:
            values = group.alloc(1 << 20).cast("i")
            values[-1] = group.rank + 1
            group.allreduce(values)
        assert values[-1] == 3 and group.nodes == [1, 2]""", env=ENVIRONMENT)
    assert lab["gpu1"].counter("bytes-sent-in-place") >= before + MIB // 2


@pytest.mark.parametrize("wait", ["ttp.Endpoint().recv()", "ttp.Group('alone', 0, 2)",
                                  "(e := ttp.Endpoint()).send(e.address, bytes(64 << 20))"])
def test_ctrl_c_ends_a_wait_and_other_signals_do_not(lab, wait):
    waiter = script(lab["gpu1"], f"""if True:
        import os, signal, ttp
        signal.signal(signal.SIGALRM, lambda *_: os.write(1, b"."))
        signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
        {wait}""", start=True)
    wait_for(lambda: len(waiter.output) > 5 or waiter.poll() is not None)
    waiter.send_signal(signal.SIGINT)
    assert waiter.wait(10) and waiter.errors.endswith("KeyboardInterrupt\n")


def test_a_signal_handler_may_close_and_a_child_cannot_disturb(lab):
    said = script(lab["gpu1"], """if True:
        import os, signal, sys, ttp
        endpoint, group = ttp.Endpoint(), ttp.Group("one", 0, 1)
        if not os.fork():
            try:
                endpoint.send(endpoint.address, b"child")
            except RuntimeError as error:
                endpoint.close()
                sys.exit(print(error))
        os.wait()
        group.barrier()
        endpoint.send(endpoint.address, b"parent")
        print(endpoint.recv()[0].decode())
        signal.signal(signal.SIGALRM, lambda *_: endpoint.close())
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        try:
            endpoint.recv()
        except ValueError as error:
            print(error)""").stdout
    assert said.splitlines() == ["the endpoint belongs to the parent process; open another",
                                 "parent", "the endpoint is closed"]


def test_the_guide_s_examples_run(lab):
    blocks = re.findall(r"```python\n(import .*?)```", (TOP / "docs/python.md").read_text(), re.S)
    assert len(blocks) == 4
    lab.cli("lab", "run", "train", "--", sys.executable, "-c", "".join(blocks), env=ENVIRONMENT)


def test_the_constants_are_those_of_the_headers(ttp, net):
    kinds = {ttp.Channel: "CHANNEL_", ttp.Atomic: "ATOMIC_", ttp.Condition: "", ttp.Type: "",
             ttp.Reduction: "", ttp.Algorithm: "ALGORITHM_", ttp.Rights: "RIGHT_",
             ttp.ContextKind: "CONTEXT_", ttp.StarType: "STAR_"}
    claims = "".join(f'_Static_assert(TTP_{prefix}{member.name} == {member.value}, "");\n'
                     for kind, prefix in kinds.items() for member in kind)
    for name, layout in {"star": ttp._library.CStar, "context_state": ttp._library.CContextState,
                         "context_definition": ttp._library.CContextDefinition}.items():
        claims += f'_Static_assert(sizeof(struct ttp_{name}) == {ctypes.sizeof(layout)}, "");\n'
        claims += "".join(f'_Static_assert(offsetof(struct ttp_{name}, {field}) == '
                          f'{getattr(layout, field).offset}, "");\n'
                          for field, _ in layout._fields_)
    net.local.run(os.environ.get("CC", "cc"), "-fsyntax-only", "-xc", "-I", TOP / "lib", "-include",
                  "ttp_memory.h", "-include", "ttp_context.h", "-", input=claims)
