"""The soak finds bugs that are put into a copy of the sources."""

import json
import os
import sys

import pytest

from harness import BUILD, TOP

pytestmark = pytest.mark.long

SEED = 1
BUGS = {
    # It shows only when a frame is lost or overtaken.
    "a-payload-that-waits-for-a-gap-loses-its-last-byte": (
        "ttpd/transport/extended/receiver.c",
        "memcpy(line->payload, packet->body.at, length);",
        "memcpy(line->payload, packet->body.at, length - 1);", "altered"),
    "a-rare-add-is-applied-twice": (
        "ttpd/session/memory/apply.c",
        "\tcase TTP_ATOMIC_ADD:\n",
        "\tcase TTP_ATOMIC_ADD:\n"
        "if (*(uint64_t *)word % 200 == 199) *(uint64_t *)word += operand;\n", "duplicated"),
    # Senders, switches and receivers each keep pods apart, so only the manager can fail alone.
    "two-pods-are-one": (
        "model/fabric.c",
        "\t\tnode->pod = fabric_pod(",
        'if (!strcmp(node->pod_name, "blue")) strcpy(node->pod_name, "green");\n'
        "node->pod = fabric_pod(",
        "crossed"),
}


@pytest.fixture(scope="module")
def sources(module_net):
    copy = module_net.directory / "source"
    module_net.local.run("make", "-C", BUILD, "distdir", f"distdir={copy}", timeout=600)
    (copy / "build").mkdir()
    module_net.local.run(copy / "configure", cwd=copy / "build", timeout=600)
    return copy


@pytest.mark.parametrize("bug", BUGS)
def test_the_soak_finds_that(net, sources, bug):
    name, right, wrong, violation = BUGS[bug]
    file = sources / name
    original = file.read_text()
    assert original.count(right) == 1, f"{name} has changed; put the bug elsewhere"
    try:
        file.write_text(original.replace(right, wrong))
        net.local.run("make", "-C", sources / "build", "-j", os.cpu_count(), timeout=1800,
                      env={"CCACHE_BASEDIR": str(sources)})
    finally:
        file.write_text(original)
    soak = net.local.start(sys.executable, "-B", "-m", "soak", "--build", sources / "build",
                           "--output", net.directory / "soak", "--minutes", 0, "--seed", SEED,
                           "--json", cwd=TOP)
    try:
        soak.wait(900)
    finally:
        # SIGKILL would leave its lab behind.
        soak.terminate()
    result = json.loads(soak.finish(status=1, timeout=120))
    print(result["violations"])
    assert violation in result["violations"] and not result["passed"]
