"""With every core saturated and an incast running, at the default settings, all links stay up."""

import os
import time

import pytest

from harness import star_fabric
from node_tools import Transfer

SECONDS = int(os.environ.get("TTP_SOAK_SECONDS", 600))
SENDERS = "gpu2", "gpu3", "gpu4"


def squeeze(lab, rate="100mbit", burst="16k", limit="15k"):
    """Gives the bridge's port towards gpu1 a buffer of a few frames, which an incast overflows."""
    lab["sw1"].run("tc", "qdisc", "replace", "dev", "p0", "root", "tbf", "rate", rate,
                   "burst", burst, "limit", limit)


def incast(lab):
    lab["gpu1"].start("ttpcli", "perf", "serve")
    floods = [lab[node].start("ttpcli", "perf", "bw", "gpu1", "--time", SECONDS)
              for node in SENDERS]
    return floods, Transfer(lab["gpu2"], lab["gpu1"], "gpu1")


@pytest.mark.long
@pytest.mark.saturating
def test_no_healthy_link_leaves_up(net, make_lab):
    bridged = [make_lab(star_fabric(["train"] * 4, planes, managed=False)) for planes in (1, 2)]
    labs = [make_lab(star_fabric(["train"] * 4)), *bridged]
    for lab in bridged:
        squeeze(lab)
    for _ in os.sched_getaffinity(0):
        net.local.start("sh", "-c", "while :; do :; done")
    loads = [incast(lab) for lab in labs]
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        for lab in labs:
            assert set(lab.link_states().values()) == {"up"}, lab.cli("events").stdout
        time.sleep(2)
    for lab, (floods, transfer) in zip(labs, loads):
        for flood in floods:
            flood.finish()
        transfer.finish()
        assert not [event for event in lab.json("events") if event["kind"].startswith("link-")]
    for lab in bridged:
        assert sum(lab[node].counter("frames-replayed") for node in SENDERS), "no congestion"


@pytest.mark.long
def test_probes_that_overflow_a_buffer_themselves_blame_nothing(make_lab):
    lab = make_lab(star_fabric(["train"] * 4, planes=2, managed=False))
    squeeze(lab, "60mbit", "4k", "6k")
    end = time.monotonic() + 40
    while time.monotonic() < end:
        Transfer(lab["gpu2"], lab["gpu1"], "gpu1", size=1 << 20).finish()
        time.sleep(2)
    assert sum(pair["rx"]["lost"] for pair in lab["gpu1"].stats()["ports"][0]["pairs"]) > 50
    assert not [event for event in lab.json("events") if event["kind"].startswith("link-")]
