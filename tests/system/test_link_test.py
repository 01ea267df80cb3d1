"""`ttpcli link test` and the record of training, with real daemons and faults in the cables."""

import json
import os
import signal

import pytest

from harness import Fabric, Lab, star_fabric, wait_for
from harness.manager import Manager, StandIn
from repair_tools import Transfer, blamed, port

FRAMES = 2000


def patient(fabric):
    """A busy machine must not pass for a dead link, nor a test's own cuts hold one out."""
    fabric.tree["health"] = {"hello-ms": 50, "misses": 20, "flap-penalty": 0}
    return fabric


@pytest.fixture(scope="module")
def shared(module_net):
    """l1 and l2 join gpu1 and gpu2; l3 to l5 lead to the bridge; l6 to a foreign endpoint."""
    fabric = Fabric().endpoint("gpu1").endpoint("gpu2").endpoint("gpu3")
    fabric.switch("sw1", managed=False).endpoint("tesla", pod=None, managed=False)
    fabric.link("gpu1", "gpu2").link("gpu1", "gpu2", spare=True)
    fabric.link("gpu1", "sw1").link("sw1", "gpu2").link("gpu3", "sw1").link("gpu3", "tesla")
    return Lab(module_net, patient(fabric)).up()


@pytest.fixture
def lab(shared, net):
    wait_for(lambda: set(shared.link_states().values()) <= {"up", "standby"}, "sound links")
    return shared.lent_to(net)


@pytest.fixture
def fault(lab):
    links = set()

    def make(link, *words):
        links.add(link)
        lab.fault(link, *words)

    yield make
    for link in links:
        lab.fault(link, "clear")
        lab.cli("link", "reset", link)


def measure(lab, link, *options, status=0):
    done = lab.cli("link", "test", link, "--json", *(options or ("--frames", FRAMES)),
                   status=status)
    return json.loads(done.stdout)


def errors(direction):
    return direction["lost-frames"], direction["damaged-frames"]


def start_long_test(lab, link, node, name):
    def received():
        return port(lab, node, name)["counters"]["rx-bytes"]

    before = received()
    running = lab.start("ttpcli", "link", "test", link, "--time", 60, "--rate", "20mbit")
    wait_for(lambda: received() > before + 300000, "the test's frames")
    return running


def test_a_good_link_passes_with_a_bound_and_the_time_for_a_better_one(lab):
    result = measure(lab, "l2")
    assert (result["verdict"], result["frame-size"]) == ("good", 1500)
    assert "takes 29956 frames" in result["message"]
    for way in result["a-to-b"], result["b-to-a"]:
        assert way["frames"] == FRAMES and errors(way) == (0, 0) and "fcs-errors" not in way
        assert way["frame-error-rate"] == 0
        assert way["frame-error-rate-upper"] == pytest.approx(3 / FRAMES, rel=0.01)
        assert way["bit-error-rate-upper"] == pytest.approx(3 / FRAMES / 12144, rel=0.01)
        assert way["seconds-for-wanted-ber"] == pytest.approx(
            3e12 / (FRAMES * 12144) * way["duration-ms"] / 1000, rel=0.03)

    text = lab.cli("link", "test", "l1", "--time", "0.1", "--ber", "1e-9").stdout
    for words in "gpu1 -> gpu2", "no counter", "below 1e-09 takes", "link l1 is good":
        assert words in text
    assert "link l1 is good" in lab.json("link", "show", "l1")["history"][-1]["message"]


def test_loss_one_way_and_damage_the_other_are_told_apart(lab, fault):
    fault("l2", "loss", "10%", "--from", "gpu1")
    fault("l2", "corrupt", "10%", "--from", "gpu2")
    result = measure(lab, "l2", status=1)
    lossy, noisy = result["a-to-b"], result["b-to-a"]
    assert result["verdict"] == lossy["verdict"] == noisy["verdict"] == "bad"
    assert 120 < lossy["lost-frames"] < 280 and lossy["damaged-frames"] == 0
    assert lossy["frame-error-rate"] == lossy["lost-frames"] / FRAMES
    assert lossy["frame-error-rate-lower"] < lossy["frame-error-rate"] \
        < lossy["frame-error-rate-upper"]
    # The lab flips one bit of a frame, mostly inside a word.
    assert 120 < noisy["damaged-frames"] < 280 and noisy["lost-frames"] == 0
    assert noisy["damaged-frames"] / 2 < noisy["corrected-words"] <= noisy["damaged-frames"]
    assert noisy["uncorrectable-words"] == 0


def test_a_repaired_cable_is_tested_before_it_is_restored(lab, fault):
    lab.cli("link", "drain", "l1")
    fault("l1", "cut")
    wait_for(lambda: "has no carrier" in lab.cli("link", "test", "l1", status=1).stderr,
             "the loss of carrier")
    lab.fault("l1", "clear")
    wait_for(lambda: "training" in lab.json("link", "show", "l1"), "the link to train")
    assert measure(lab, "l1")["verdict"] == "good"
    assert lab.link_states()["l1"] == "disabled"
    lab.cli("link", "restore", "l1")


def test_link_show_has_the_last_training(lab, fault):
    def training(passed):
        found = lab.json("link", "show", "l2").get("training")
        return found and found["a-to-b"]["passed"] == passed and found["a-to-b"]["frames"] \
            and found["b-to-a"]["passed"] and found["b-to-a"]["frames"] and found

    clean = wait_for(lambda: training(True), "a training")["a-to-b"]
    assert clean["frames"] >= 8 and clean["frame-size"] == 1500 and errors(clean)[1] == 0
    assert 0 < clean["frame-error-rate-upper"] < 1
    assert "passed, " in lab.cli("link", "show", "l2").stdout

    fault("l2", "mtu", 1000, "--from", "gpu1")
    lab.cli("link", "reset", "l2", "--timeout", 0.1, status=None)
    failed = wait_for(lambda: training(False), "a training that fails")["a-to-b"]
    assert failed["lost-frames"] == failed["frames"] and failed["frame-error-rate"] == 1


def test_a_port_is_in_one_test_at_a_time_and_an_interrupt_ends_it(lab):
    running = start_long_test(lab, "l1", "gpu2", "p0")
    assert "busy with" in lab.cli("link", "test", "l1", status=1).stderr
    assert measure(lab, "l2", "--frames", 100)["verdict"] == "good"
    running.send_signal(signal.SIGINT)
    wait_for(lambda: "interrupted" in lab.cli("events", "--subject", "l1").stdout, "its end")
    assert measure(lab, "l1", "--frames", 100)["verdict"] == "good"


def test_a_link_to_a_bridge_is_tested_with_a_partner(lab):
    result = measure(lab, "l4", "--frames", 500)
    assert result["verdict"] == "good" and result["partner"] in ("l3", "l5")
    assert result["a-to-b"]["to"] == result["b-to-a"]["from"] == "gpu2"
    assert result["a-to-b"]["frames"] == 500


def test_what_cannot_be_tested_is_refused_with_the_reason(lab):
    for words, status, reason in [
        (["l11"], 1, "there is no link 'l11'"),
        (["l6"], 1, "tesla is an unmanaged endpoint"),
        (["l1", "--partner", "l2"], 1, "needs no partner"),
        (["l3", "--partner", "l1"], 1, "another link between sw1 and a managed node"),
        (["l1", "--time", "11m"], 2, "--time"),
        (["l1", "--frames", 0], 2, "--frames"),
        (["l1", "--ber", "nan"], 2, "--ber"),
    ]:
        assert reason in lab.cli("link", "test", *words, status=status).stderr


class Hardware(StandIn):
    """A node whose NIC has counters, as no veth does. All its test's frames arrive."""

    nic = {"fcs-errors": 0, "fec-corrected": 900, "fec-uncorrectable": 0}

    def _answer(self, request):
        self.send(type="reply", id=request["id"], result={
            "carrier": True, "mtu": 9000, "rate": 1000, "sent": 50000, "intact": 50000,
            "us": 1000000, "all-frames": 60000, "nic": self.nic})


def test_the_counters_of_a_nic_decide_too(net):
    manager = Manager(net, star_fabric()).up()
    ends = [Hardware(manager.dial(), name, {}) for name in ("gpu1", "sw1")]
    for end in ends:
        net.on_close(end.close)
        end.served()
    assert measure(manager, "l1")["verdict"] == "good"
    ends[1].nic = {"fcs-errors": 2}
    assert measure(manager, "l1")["verdict"] == "marginal"
    ends[1].nic = {"fcs-errors": 40}
    result = measure(manager, "l1", status=1)
    assert "the NIC of sw1 counted 40 FCS errors" in result["message"]
    assert (result["a-to-b"]["verdict"], result["b-to-a"]["verdict"]) == ("bad", "good")
    assert result["b-to-a"]["fec-corrected"] == 900 and "fec-corrected" not in result["a-to-b"]


@pytest.mark.long
def test_a_second_partner_tells_whose_cable_it_is(lab, fault):
    fault("l4", "loss", "1%")
    result = measure(lab, "l3")
    assert (result["verdict"], result["partner"]) == ("good", "l5")
    lab.fault("l4", "clear")
    lab.cli("link", "reset", "l4")
    wait_for(lambda: lab.link_states()["l4"] == "up", "l4 to be back")

    lab.cli("link", "drain", "l3", "--force")
    fault("l3", "loss", "5%", "--from", "gpu1")
    result = measure(lab, "l3", status=1)
    assert result["verdict"] == "bad" and "it failed too" in result["message"]
    assert errors(result["a-to-b"])[0] > 50 and errors(result["b-to-a"]) == (0, 0)
    result = measure(lab, "l5", "--frames", FRAMES, "--partner", "l3", status=1)
    assert result["verdict"] == "inconclusive"
    lab.fault("l3", "clear")
    lab.cli("link", "restore", "l3")


@pytest.mark.long
@pytest.mark.parametrize("workers", [1, 2])
def test_a_link_in_use_keeps_its_traffic_and_its_health(net, workers):
    lab = Lab(net, patient(star_fabric(rate_mbps=200))).up(workers=workers)
    with Transfer(lab, pause=0):
        result = measure(lab, "l1", "--time", 2, "--rate", "1gbit")
    assert result["verdict"] == "good" and "rate was held" in result["message"]
    assert 0 < result["a-to-b"]["rate-mbps"] <= 200 / 16 + 1
    assert not blamed(lab)


@pytest.mark.long
def test_a_ring_that_overflows_is_no_fault_of_the_cable(lab):
    running = lab.start("ttpcli", "link", "test", "l2", "--json", "--time", 1.5)
    before = port(lab, "gpu2", "p1")["counters"]["rx-frames"]
    wait_for(lambda: port(lab, "gpu2", "p1")["counters"]["rx-frames"] > before + 500, "frames")
    pid = lab["gpu2"].daemon_pid()
    sent = port(lab, "gpu1", "p1")["counters"]["tx-frames"]
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_for(lambda: port(lab, "gpu1", "p1")["counters"]["tx-frames"] > sent + 8000, "more")
    finally:
        os.kill(pid, signal.SIGCONT)
    result = json.loads(running.finish())
    assert result["verdict"] == "good" and result["a-to-b"]["dropped-by-host"] > 1000


@pytest.mark.long
def test_a_test_ends_with_a_cable_a_node_or_the_manager(make_lab):
    lab = make_lab(patient(star_fabric()))

    def is_quiet():
        before = port(lab, "gpu1", "p0")["counters"]
        wait_for(lambda: port(lab, "gpu1", "p0")["counters"]["hellos-sent"]
                 > before["hellos-sent"] + 2, "some hellos")
        return port(lab, "gpu1", "p0")["counters"]["tx-bytes"] < before["tx-bytes"] + 20000

    running = start_long_test(lab, "l2", "gpu2", "p0")
    lab.fault("l2", "cut")
    assert running.wait(10) == 1 and "has lost carrier" in running.errors

    running = start_long_test(lab, "l1", "gpu1", "p0")
    lab.kill("sw1")
    assert running.wait(10) == 1 and "because of sw1: it has disconnected" in running.errors
    assert "sw1 is not connected" in lab.cli("link", "test", "l1", status=1).stderr
    lab.revive("sw1")
    wait_for(lambda: lab.link_states()["l1"] == "up", "the switch")

    running = start_long_test(lab, "l1", "gpu1", "p0")
    lab.kill("manager")
    assert running.wait(10) == 1
    wait_for(is_quiet, "the lease to end", timeout=15)
    lab.revive("manager")
    wait_for(lambda: lab.link_states()["l1"] == "up", "the nodes")
    assert measure(lab, "l1")["verdict"] == "good"


@pytest.mark.long
def test_the_cable_beneath_a_protected_link_is_what_is_tested(make_lab):
    lab = make_lab(patient(star_fabric(protect=True)))
    with Transfer(lab):
        assert measure(lab, "l1")["verdict"] == "good"
        lab.fault("l1", "loss", "5%", "--from", "gpu1")
        result = measure(lab, "l1", status=1)
    assert 50 < result["a-to-b"]["lost-frames"] < 160 and errors(result["b-to-a"]) == (0, 0)
