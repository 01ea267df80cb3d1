"""Daemons with several workers on multi-queue veth, as built and under ThreadSanitizer."""

import ctypes
import errno
import fcntl
import mmap
import os
import struct
import time
from pathlib import Path

import pytest

from crew_tools import (NOISE, PEERS, QUEUES, TSAN_TTPD, WORKERS, Crews, Echoes, by_worker, growth,
                        in_parallel)
from harness import wait_for
from harness.library import Address, Endpoint
from harness.memory import ADD, MemoryEndpoint
from repair_tools import port
from test_zero_copy import InPlace

MIB = 1 << 20


def labs(*by_default):
    """Runs a test in those labs, and with --long in all."""
    return pytest.mark.parametrize("crews", [
        pytest.param(name, marks=[] if name in by_default else [pytest.mark.long])
        for name in ("raw", "raw-tsan", "udp", "udp-tsan")], indirect=True, scope="module")


@pytest.fixture(scope="module")
def crews(request, module_net):
    sanitized = request.param.endswith("tsan")
    if sanitized and not TSAN_TTPD:
        pytest.skip("needs ttpd built with ThreadSanitizer: name this file to ./dev test")
    crews = Crews(module_net, request.param.startswith("udp"), TSAN_TTPD if sanitized else None)
    yield crews
    crews.stop()
    crews.lab.down()


@pytest.fixture
def lab(crews, net):
    wait_for(lambda: not any(crews.lab[node].stats()["applications"] for node in crews.nodes),
             "the last test's applications to go")
    yield crews.lab.lent_to(net)
    crews.check()


@labs("raw", "raw-tsan")
def test_every_worker_does_its_part(crews, lab):
    echoes = Echoes(lab).advance()
    connections = lab["gpu1"].json("connections")["connections"]
    echoes.finish()
    assert {(row["peer"], row["worker"]) for row in connections} == {(2, 2), (3, 0), (4, 1)}
    for counter in "payload-bytes-sent", "payload-bytes-received":
        assert min(by_worker(lab["gpu1"], counter)) > MIB
    assert sum(by_worker(lab["gpu1"], "frames-taken-over")) > 1000
    # gpu3's worker 1 has gpu1 for its peer, and shares its queue on one port.
    assert [count > 0 for count in by_worker(lab["gpu3"], "payload-bytes-sent")] == \
        [False, True, False, False]
    for switch in set(crews.nodes) & {"sw1", "sw2"}:
        assert sum(count > 100 for count in by_worker(lab[switch], "frames-forwarded")) >= 2

    for node in crews.nodes:
        stats = lab[node].stats()
        assert len(stats["workers"]) == WORKERS[node]
        assert sum(worker["queues"] for worker in stats["workers"]) == QUEUES * len(stats["ports"])
        for counter in "payload-bytes-sent", "frames-forwarded":
            assert sum(worker["counters"][counter] for worker in stats["workers"]) == \
                pytest.approx(stats["counters"][counter], abs=1000)
    # All workers' frames are marked and counted: a slip would look like a bad cable.
    assert set(lab.link_states().values()) == {"up"}
    assert not any(row.get(way, {}).get("loss-ppm") for node in crews.nodes
                   for row in lab[node].stats()["ports"] for way in ("tx", "rx"))


@labs("raw")
def test_traffic_survives_a_cut(crews, lab):
    echoes = Echoes(lab).advance()
    for link in "l1", "l2", "l3":
        lab.fault(link, "cut")
    echoes.advance().finish()
    for link in "l1", "l2", "l3":
        lab.fault(link, "clear")
    crews.await_links()


@labs("raw")
def test_traffic_survives_loss_and_damage(crews, lab):
    replayed = lab["gpu1"].counter("frames-replayed")
    echoes = Echoes(lab)
    lab.fault("l1", "loss", "3%")
    lab.fault("l5", "corrupt", "3%")
    wait_for(lambda: echoes.advance(16) and lab["gpu1"].counter("frames-replayed") > replayed + 10,
             "replays", 60)
    echoes.finish()
    for link in "l1", "l5":
        lab.fault(link, "clear")
        lab.cli("link", "reset", link)
    crews.await_links()


@labs("raw-tsan")
def test_links_are_protected_and_unprotected_under_traffic(crews, lab):
    if crews.udp:
        pytest.skip("commodity switches protect no link")

    def total(counter):
        return sum(lab[node].counter(counter) for node in crews.nodes)

    def protect(choice):
        lab.cli("link", "protect", "l[1-8]", choice)
        wait_for(lambda: all(row["tx"].get("protected", False) == (choice == "on")
                             for node in crews.nodes for row in lab[node].stats()["ports"]),
                 f"protection to go {choice}", 60)

    echoes = Echoes(lab).advance(16)
    protect("on")
    flits = total("link-flits-replayed")
    for link in "l1", "l5":
        lab.fault(link, "loss", "3%")
    wait_for(lambda: echoes.advance(16) and total("link-flits-replayed") > flits + 20,
             "replays", 60)
    for link in "l1", "l5":
        lab.fault(link, "clear")
        lab.cli("link", "reset", link)
    protect("off")
    echoes.advance(16).finish()
    assert not total("protection-failures")
    crews.await_links()


@labs("raw", "raw-tsan")
def test_atomics_from_all_workers_are_atomic(lab):
    owner = MemoryEndpoint(lab["gpu1"])
    region = owner.region(4096)
    served = growth(lab["gpu1"], "memory-requests-received")
    ends = [MemoryEndpoint(lab[node]) for node in PEERS + ["gpu1"]]
    waiter = owner.start(lambda: owner.wait_signal(region.word(), 1200, 60_000))
    tickets = in_parallel(lambda end: [end.atomic(region.address, ADD, 1) for _ in range(300)],
                          ends)
    assert sorted(sum(tickets, [])) == list(range(1200)) and waiter.result(10) == 0
    assert served() == [300, 600, 300]


@labs("raw", "raw-tsan")
def test_one_application_uses_memory_through_all_workers(lab):
    client, data = MemoryEndpoint(lab["gpu1"]), NOISE * 4
    regions = [MemoryEndpoint(lab[node]).region(len(data)) for node in PEERS]
    for region in regions:
        assert client.write(region.address, data) == 0
        assert client.read(region.address, len(data)) == data

    # gpu1 hears of each copy on one worker, and must send its bytes on another.
    source = client.region(len(data))
    source.bytes[:] = data[::-1]
    askers = [MemoryEndpoint(lab[node]) for node in PEERS[1:] + PEERS[:1]]
    assert in_parallel(lambda end, to: end.copy(to.address, source.address, len(data)),
                       askers, regions) == [0] * 3
    assert all(region.bytes == data[::-1] for region in regions)
    regions[0].withdraw()
    assert askers[0].copy(regions[0].address, source.address, len(data)) == -errno.EKEYREJECTED


@labs("raw", "raw-tsan")
def test_no_worker_touches_a_region_once_it_is_withdrawn(lab):
    memfd = os.memfd_create("tensor", os.MFD_ALLOW_SEALING)
    lab.network.on_close(os.close, memfd)
    os.ftruncate(memfd, 4096)
    fcntl.fcntl(memfd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    memory, owner = mmap.mmap(memfd, 4096), MemoryEndpoint(lab["gpu1"])
    ends = [MemoryEndpoint(lab[node]) for node in PEERS]

    def hammer(end, address):
        while (result := end.atomic(address, ADD, 1)) >= 0:
            pass
        return result

    for _ in range(5):
        memory[:24] = bytes(24)
        region = owner.region(4096, memfd=memfd)
        calls = [end.start(lambda end=end, at=region.address + 8 * i: hammer(end, at))
                 for i, end in enumerate(ends)]
        wait_for(lambda: min(struct.unpack("3Q", memory[:24])) > 10, "all three to add", 30)
        region.withdraw()
        final = memory[:24]
        assert [call.result(30) for call in calls] == [-errno.EKEYREJECTED] * 3
        assert memory[:24] == final


@labs("raw", "raw-tsan")
def test_what_was_accepted_arrives_after_its_sender_has_gone(lab):
    receivers = [Endpoint(lab[node], 9) for node in PEERS]
    sender = Endpoint(lab["gpu1"])
    for number in range(300):
        assert sender.send(Address(2 + number % 3, 9), NOISE[number:][:3000]) == 0
    sender.close()
    for number in range(300):
        assert receivers[number % 3].recv() == NOISE[number:][:3000]


@labs("raw", "raw-tsan")
def test_buffers_are_lent_and_recalled_through_all_workers(lab):
    receiver, size = InPlace(lab["gpu1"], 9), len(NOISE)
    senders = {2 + number: Endpoint(lab[node], 9) for number, node in enumerate(PEERS)}
    placed = lab["gpu1"].counter("bytes-received-in-place")
    for node, sender in senders.items():
        assert sender.send(Address(1, 9), b"hello") == 0 and receiver.recv() == b"hello"
    for node in senders:
        assert not any(receiver.lend(Address(node, 9), (2 * node + second) * size, size)
                       for second in (0, 1))
        # The answer shows that this peer's worker has seen both.
        assert receiver.ping(node) == 0
    for node, sender in senders.items():
        assert sender.send(Address(1, 9), NOISE[node:]) == 0
        assert receiver.recv_in_place() == (2 * node * size, NOISE[node:])
    assert lab["gpu1"].counter("bytes-received-in-place") - placed > 2.9 * size
    assert [receiver.recall(Address(node, 9)) for node in senders] == [1] * 3
    for node, sender in senders.items():
        assert sender.send(Address(1, 9), NOISE) == 0 and receiver.recv() == NOISE
        assert receiver.memory.bytes[(2 * node + 1) * size:][:size] == bytes(size)


@labs("raw")
def test_a_slow_reader_stalls_only_its_own_senders(lab):
    def fill(sender):
        count = 0
        while (result := sender.send(Address(1, 9), NOISE[count:][:60000], 0)) == 0:
            count += 1
        assert result == -errno.EAGAIN
        return count

    reader, senders = Endpoint(lab["gpu1"], 9), [Endpoint(lab[node]) for node in PEERS]
    assert not any(sender.connect(Address(1, 9)) for sender in senders)
    counts = [fill(sender) for sender in senders]
    Echoes(lab).advance(16).finish()
    assert [sender.flush(Address(1, 9), 0) for sender in senders] == [-errno.EAGAIN] * 3
    assert sorted(reader.recv() for _ in range(sum(counts))) == \
        sorted(NOISE[number:][:60000] for count in counts for number in range(count))
    assert not any(sender.flush(Address(1, 9)) for sender in senders)


@labs("raw")
def test_killed_applications_leave_nothing_behind(lab):
    hub, echoes = lab["gpu1"], Echoes(lab)
    received = growth(hub, "payload-bytes-received")
    server = hub.start("ttpcli", "perf", "serve")
    wait_for(lambda: hub.stats()["applications"] == 2)
    clients = [lab[node].start("ttpcli", "perf", kind, "gpu1", "--time", 60)
               for node, kind in zip(PEERS, ["bw", "put", "bw"])]
    wait_for(lambda: min(received()) > 2 * MIB, "the streams", 60)
    clients[0].stop()
    server.stop()
    assert [client.wait(30) for client in clients[1:]] == [1, 1]
    echoes.advance(16).finish()
    echoes.hub.close()

    def mapped():
        return Path(f"/proc/{hub.daemon_pid()}/maps").read_text().count("memfd:ttp-")

    wait_for(lambda: not mapped(), "the daemon to let go of their memory", 30)


@labs("raw")
def test_an_application_that_breaks_the_rules_is_expelled_alone(lab):
    def areas():
        return {line.split("-")[0] for line in Path("/proc/self/maps").read_text().splitlines()
                if "memfd:ttp-application" in line}

    expelled, echoes = lab["gpu1"].counter("applications-expelled"), Echoes(lab)
    before, careless = areas(), Endpoint(lab["gpu1"])
    area, = areas() - before
    assert [careless.ping(node) for node in (2, 3, 4)] == [0] * 3
    # As a stray pointer would: its count of submissions becomes nonsense.
    ctypes.memset(int(area, 16), 0x55, 4)
    assert careless.recv() == -errno.EPROTO
    assert lab["gpu1"].counter("applications-expelled") == expelled + 1
    echoes.advance(16).finish()


@labs("raw", "raw-tsan")
def test_base_frames_reach_one_listener_through_all_workers(lab):
    listener = lab["gpu1"].start("ttpcli", "recv", "--raw")
    wait_for(lambda: lab["gpu1"].stats()["applications"])
    senders = []
    for number, node in enumerate(PEERS):
        (path := lab.network.directory / node).write_bytes(bytes([number]) * 65536)
        senders.append(lab[node].start("ttpcli", "send", "--raw", "gpu1", path))
    for sender in senders:
        sender.finish()
    wait_for(lambda: len(listener.output) >= 3 * 65536, "the payloads")
    assert [listener.output.count(number) for number in range(3)] == [65536] * 3


@labs("raw", "raw-tsan")
def test_a_capture_has_the_frames_of_all_workers(crews, lab):
    echoes, pairs = Echoes(lab), set()

    def capture(name):
        data, at = lab["gpu1"].cli("capture", name, "--count", 500, text=False).stdout, 24
        while at < len(data):
            frame = data[at + 16:at + 16 + int.from_bytes(data[at + 8:at + 12], "little")]
            at += 16 + len(frame)
            if len(frame) > 1000 and frame[12:14] != b"\x88\xb5":
                pairs.add((frame[29], frame[33]) if crews.udp else (frame[11], frame[5]))
        assert at == len(data)
        return len(pairs) >= 6

    wait_for(lambda: capture("p0") or capture("p1"), "frames of every peer", 60)
    echoes.finish()
    assert pairs == {pair for peer in (2, 3, 4) for pair in ((1, peer), (peer, 1))}


@labs()
def test_a_slot_passes_from_one_workers_flow_to_anothers(lab):
    """An endpoint has 4,096 slots. Those that it reuses here had a peer of another worker."""
    sender, receivers = Endpoint(lab["gpu1"]), [Endpoint(lab[node], 9) for node in PEERS]
    for number in range(4096 + 300):
        assert sender.connect(Address(2 + number % 3, 1000 + number)) == -errno.ECONNREFUSED
    for number, receiver in enumerate(receivers):
        assert sender.send(Address(2 + number, 9), b"moved") == 0 and receiver.recv() == b"moved"


@labs()
def test_a_lossy_direction_is_measured_and_blamed(crews, lab):
    echoes = Echoes(lab)
    lab.fault("l1", "loss", "5%", "--from", "gpu1")
    wait_for(lambda: lab.link_states()["l1"] != "up", "the verdict", 60)
    assert [link for link, state in lab.link_states().items() if state != "up"] == ["l1"]
    row = port(lab, "gpu1", "p0")
    assert row["tx"].get("fault") and not row["rx"].get("fault")
    echoes.advance().finish()
    lab.fault("l1", "clear")
    lab.cli("link", "reset", "l1")
    crews.await_links()


@labs()
def test_a_drained_link_is_left_by_every_worker(crews, lab):
    def data_frames():
        """Probes of partners go on, and count as hellos."""
        counters = port(lab, "gpu1", "p0")["counters"]
        return (counters["tx-frames"] - counters["hellos-sent"]
                + counters["rx-frames"] - counters["hellos-received"])

    def is_quiet():
        before = data_frames()
        echoes.advance(100)
        return data_frames() == before

    echoes = Echoes(lab).advance()
    lab.cli("link", "drain", "l1")
    wait_for(is_quiet, "the link to fall quiet", 60)
    lab.cli("link", "restore", "l1")
    crews.await_links()
    wait_for(lambda: not is_quiet(), "it to be used again", 60)
    echoes.finish()


@labs()
def test_leaving_a_pod_ends_what_all_workers_had(crews, lab):
    end, peers = Endpoint(lab["gpu1"], 9), [Endpoint(lab[node], 9) for node in PEERS]
    for peer in peers:
        assert peer.send(Address(1, 9), b"before") == 0 and end.recv() == b"before"
    lab.cli("pod", "reset", "train")
    assert [end.ping(node) for node in (2, 3, 4)] == [0] * 3
    lab.cli("pod", "remove", "train", "gpu1")
    assert end.recv() == -errno.ENETRESET and not lab["gpu1"].json("connections")["connections"]
    outsider = Endpoint(lab["gpu1"])
    assert [outsider.ping(node) for node in (2, 3, 4)] == [-errno.EACCES] * 3
    assert [Endpoint(lab[node]).ping(1) for node in PEERS] == [-errno.EACCES] * 3
    lab.cli("pod", "add", "train", "gpu1")
    Echoes(lab).advance().finish()


@labs()
def test_workers_share_a_rate_and_none_starves(crews, lab):
    crews.restart("gpu1", options=["--rate-mbps", 60])
    for node in PEERS:
        lab[node].start("ttpcli", "perf", "serve")
        wait_for(lambda node=node: lab[node].stats()["applications"])
    began, sent = time.monotonic(), growth(lab["gpu1"], "payload-bytes-sent")
    for node in PEERS:
        lab["gpu1"].start("ttpcli", "perf", "bw", node, "--time", 60)
    done = wait_for(lambda: min(now := sent()) > 4e6 and now, "every worker to have its turn", 45)
    assert sum(done) * 8 / (time.monotonic() - began) < 61e6
    crews.restart("gpu1")


@labs()
def test_a_port_is_reopened_for_all_workers_under_traffic(crews, lab):
    echoes = Echoes(lab).advance()
    for old, new in ("p0", "away"), ("away", "p0"):
        lab["gpu1"].run("ip", "-batch", "-", input=f"link set {old} down\n"
                        f"link set {old} name {new}\nlink set {new} up\n")
        wait_for(lambda: (port(lab, "gpu1", "p0")["mode"] == "closed") == (new == "away"))
        echoes.advance()
    crews.await_links()
    echoes.advance().finish()
