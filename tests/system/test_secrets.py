"""The manager's secrets, seen by stand-in nodes."""

import base64
import contextlib
import gzip
import json
import os
import resource
import signal
import sqlite3
import tarfile
from pathlib import Path

import pytest

from harness import star_fabric, wait_for
from harness.manager import Api, Manager, file_text
from harness.metrics import scrape_manager
from harness.standby import SharedManager, Site
from node_tools import Transfer

NAMES = ("gpu1", "gpu2", "gpu3", "gpu4", "sw1")


def fabric(encrypt=True, **security):
    """gpu1 to gpu3 in the pod train, and gpu4 in infer, on sw1."""
    made = star_fabric(("train", "train", "train", "infer"), rate_mbps=200)
    if encrypt:
        made.tree["pod"][0]["encrypt"] = True
    made.tree["security"] = {key.replace("_", "-"): value for key, value in security.items()}
    return made


def connect(manager, *names):
    return {name: manager.node(name, keys=True).served() for name in names or NAMES}


def outline(ring):
    """The id to send with, and those accepted. 0 is plain text."""
    ring = ring or {"send": 0, "strict": False, "secrets": []}
    return ring["send"], [0] * (not ring["strict"]) + [each["id"] for each in ring["secrets"]]


def ring(node, of="pod"):
    return node.tables.get("keys", {}).get(of)


def rings(node, of="pod"):
    return [message["tables"]["keys"][of] for message in node.slices()
            if of in message["tables"].get("keys", {})]


def walk(node, of="pod"):
    return [outline(each) for each in rings(node, of)]


def secrets(node, of="pod"):
    return {each["secret"] for one in rings(node, of) if one for each in one["secrets"]}


def encryption(manager):
    return manager.api.state("pod")["train"].get("encryption")


def records(manager):
    return contextlib.closing(sqlite3.connect(manager.store / "store.db", isolation_level=None))


def test_a_pod_walks_on_to_a_new_key_and_off(net):
    manager = Manager(net, fabric(encrypt=False)).up()
    nodes = connect(manager)
    assert "on, key 1" in manager.cli("pod", "encrypt", "train", "on").stdout
    assert manager.json("pod", "rekey", "train")["generation"] == 2
    assert "on, key 2" in manager.cli("pod", "list").stdout
    assert manager.json("pod", "encrypt", "train", "off") == {"state": "off", "lagging": []}
    for name in "gpu1", "gpu2", "gpu3":
        assert walk(nodes[name]) == [(0, [0, 1]), (1, [0, 1]), (1, [1]),
                                     (1, [1, 2]), (2, [1, 2]), (2, [2]),
                                     (2, [0, 2]), (0, [0, 2]), (0, [0])]
        assert len(secrets(nodes[name]) | secrets(nodes["gpu1"])) == 2
    assert not rings(nodes["gpu4"]) and not rings(nodes["sw1"])
    assert len(manager.api.call("config-history")["entry"]) == 3
    assert "is not encrypted" in manager.cli("pod", "rekey", "train", status=1).stderr


def test_a_leaver_loses_the_key_although_a_member_is_away_and_the_manager_dies(net):
    manager = Manager(net, fabric(rekey_grace_s=1)).up()
    before = connect(manager, "gpu1", "gpu3")
    assert walk(before["gpu1"]) == [(1, [1])]
    manager.api.call("pod-move", pod="infer", node=["gpu3"])
    assert outline(ring(before["gpu1"])) == (1, [1, 2])
    assert encryption(manager)["state"] == "rotating"
    assert encryption(manager)["lagging"] == ["gpu2"]
    manager.process.kill()
    manager.process.wait()

    after = connect(manager.up(), "gpu1", "gpu3")
    wait_for(lambda: encryption(manager)["state"] == "on", "the grace period to end")
    assert walk(after["gpu1"]) == [(1, [1, 2]), (2, [1, 2]), (2, [2])]
    assert secrets(after["gpu1"]) == secrets(before["gpu1"])
    assert len(secrets(before["gpu3"])) == 1 and not secrets(after["gpu3"])
    assert "goes on without gpu2" in manager.api.events("key-lagging")[0]
    assert ring(connect(manager, "gpu2")["gpu2"]) == ring(after["gpu1"])

    manager.api.call("config-rollback")
    assert walk(after["gpu3"]) == [(2, [2])]


@pytest.mark.long
def test_the_schedule_and_the_links_wait_for_every_node(net):
    manager = Manager(net, fabric(rekey_s=1, rekey_grace_s=1)).up()
    nodes = connect(manager, "gpu1", "gpu2", "gpu4", "sw1")
    assert "waits for gpu3" in manager.cli("link", "rekey", "--timeout", 0.1, status=1).stderr
    wait_for(lambda: len(manager.api.events("key-lagging")) == 2, "both warnings")
    assert "gpu3" in manager.json("status")["problems"][0]["reason"]
    assert outline(ring(nodes["gpu1"])) == outline(ring(nodes["sw1"], "links")) == (1, [1, 2])
    connect(manager, "gpu3")
    wait_for(lambda: (3, [3]) in walk(nodes["gpu1"]), "two changes on schedule")
    assert outline(ring(nodes["sw1"], "links")) == (2, [2])
    assert manager.json("pod", "rekey", "train", "--timeout", 20)["oldest-accepted"] > 3

    smaller = fabric(rekey_s=0)
    del smaller.tree["node"][3], smaller.tree["link"][3]
    manager.api.apply(smaller)
    wait_for(lambda: outline(ring(nodes["sw1"], "links")) == (3, [3]), "a key that gpu4 lacks")
    assert len(secrets(nodes["gpu4"], "links")) == 2


@pytest.mark.long
def test_an_older_store_gets_a_link_key_once_every_node_is_upgraded(net):
    manager = Manager(net, fabric(encrypt=False, rekey_grace_s=1)).up()
    manager.down()
    with records(manager) as store:
        assert store.execute("DELETE FROM records WHERE key = 'secrets'").rowcount == 1
    nodes = connect(manager.up(), *NAMES[1:])
    old = manager.node("gpu1").served()
    warnings = wait_for(lambda: manager.api.events("key-lagging"), "a warning")
    assert "waits for gpu1 (its ttpd is too old)" in warnings[0]
    assert walk(nodes["sw1"], "links") == [(0, [0, 1])] and "keys" not in old.tables
    connect(manager, "gpu1")
    wait_for(lambda: manager.api.state()["link-authentication"]["state"] == "on")
    assert walk(nodes["sw1"], "links") == [(0, [0, 1]), (1, [0, 1]), (1, [1])]


@pytest.mark.parametrize("record, cause", [(None, "pod train is encrypted, and has none"),
                                           ({"version": 2}, "a newer format")])
def test_a_manager_without_usable_secrets_does_not_start(net, record, cause):
    manager = Manager(net, fabric()).up()
    manager.down()
    with records(manager) as store:
        store.execute("DELETE FROM records WHERE key = 'secrets'")
        if record:
            store.execute("INSERT INTO records VALUES ('secrets', ?)",
                          (gzip.compress(json.dumps(record).encode()),))
    assert cause in manager.run(*manager.command, status=1).stderr


def test_a_restored_store_is_closed_to_others(net):
    manager = Manager(net, fabric()).up()
    manager.down()
    files = [manager.store / "store.db", manager.store / "store.db-journal"]
    for file in files:
        file.touch()
        file.chmod(0o644)
    manager.up()
    assert not any(file.stat().st_mode & 0o007 for file in files)


def test_nothing_in_an_encrypted_pod_may_speak_plain_text(net):
    mixed = fabric().endpoint("tesla", "infer", managed=False)
    manager = Manager(net, mixed).up()
    api = manager.api
    assert "peers" not in manager.node("gpu1").served().tables
    assert json.loads(api.call("config-slice", node="gpu1")["file"])["tables"]["keys"] == \
        {"pod": {"send": 0, "strict": True, "secrets": []}}
    assert "exists with encryption" in api.refusal("pod-create", 409, pod="train",
                                                   node=["gpu[1-3]"])

    def edit(path, body):
        status, reply = api.request("PATCH", f"data/ttp-fabric:fabric/{path}", body)
        assert status == 400
        return str(reply)

    mixed.tree["pod"][1]["encrypt"] = True
    refusals = [api.refusal("pod-encrypt", 400, pod="infer", encrypt=True),
                api.refusal("pod-move", 400, pod="train", node=["tesla"]),
                api.refusal("config-apply", 400, file=file_text(mixed)),
                edit("pod=infer", {"ttp-fabric:pod": [{"name": "infer", "encrypt": True}]}),
                edit("node=gpu2", {"ttp-fabric:node": [{"name": "gpu2", "managed": False}]})]
    api.call("pod-remove", pod="infer", node=["tesla"])
    refusals += [api.refusal("pod-add", 400, pod="train", node=["tesla"]),
                 manager.cli("pod", "create", "new", "tesla", "--encrypt", status=1).stderr]
    assert all("cannot both be encrypted and have the unmanaged" in each for each in refusals)


def forms(secret):
    raw = bytes.fromhex(secret)
    return raw, secret.encode(), secret.upper().encode(), base64.b64encode(raw)[:40]


def test_no_secret_shows_anywhere(make_lab, net):
    made = star_fabric()
    made.tree["pod"][0]["encrypt"] = True
    lab = make_lab(made)
    stored = list(lab.rundir.glob("lab/**/slice.json"))
    assert len(stored) == 3 and {path.stat().st_mode & 0o777 for path in stored} == {0o600}

    def held():
        return {each["secret"] for path in stored
                for one in json.loads(path.read_text())["tables"]["keys"].values()
                for each in one["secrets"]}

    known = held()
    lab.cli("pod", "rekey", "train", "--timeout", 0)
    wait_for(lambda: held() - known, "the new key")
    known |= held()
    assert len(known) == 3

    shown = [lab.cli("--json", *words.split()).stdout for words in (
        "status", "pod list", "node list", "link list", "events", "config history")]
    shown += [lab.cli("config", *words).stdout for words in (
        ["show"], ["slice", "gpu1"], ["diff", lab.file])]
    shown += [json.dumps(Api(lab.rundir).request("GET", "data")),
              json.dumps(lab["gpu1"].stats()), lab["gpu1"].cli("metrics").stdout,
              scrape_manager(lab).text]
    assert 'ttp_key_generation{of="pod",pod="train"} 2' in shown[-1]
    shown = [text.encode() for text in shown]
    shown += [path.read_bytes() for path in lab.rundir.glob("lab/**/*.log")]
    for number, host in enumerate((lab, lab["gpu1"])):
        bundle = net.directory / f"support{number}.tar.gz"
        host.cli("support", bundle)
        with tarfile.open(bundle) as archive:
            shown += [archive.extractfile(each).read() for each in archive if each.isfile()]
    assert not [text[:200] for text in shown for secret in known for form in forms(secret)
                if form in text]


def test_the_manager_leaves_no_core(net):
    manager = Manager(net, fabric()).up()
    pid = manager.process.pid
    assert int(Path(f"/proc/{pid}/coredump_filter").read_text(), 16) == 0
    resource.prlimit(pid, resource.RLIMIT_CORE, (resource.RLIM_INFINITY,) * 2)
    # As systemd's watchdog does. A shell's background job inherits "ignore" for SIGQUIT.
    manager.process.send_signal(signal.SIGABRT)
    end = wait_for(lambda: os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT | os.WNOHANG))
    assert end.si_code == os.CLD_KILLED
    manager.process.wait()


@pytest.mark.long
def test_secrets_outlive_the_move_to_etcd_a_takeover_and_a_backup(net):
    first = Manager(net, fabric()).up()
    known = connect(first, "gpu1")["gpu1"].tables["keys"]
    first.down()
    site = Site(net)
    site.client.run("fabricmgr", "--state", first.store, *site.options("/f/"), "--move-to-etcd")

    def serve(manager):
        return Manager.node(net.local, "gpu1", manager.dial(), keys=True).served()

    leader = SharedManager(site, "/f/").up().becomes("leader")
    standby = SharedManager(site, "/f/").up().becomes("standby")
    net.on_close(standby.down)
    node = serve(leader)
    assert node.tables["keys"] == known
    leader.api.call("pod-remove", pod="train", node=["gpu3"])
    assert outline(ring(node)) == (1, [1, 2])
    leader.process.kill()
    assert serve(standby.becomes("leader")).tables["keys"] == node.tables["keys"]

    restored = Manager(net)
    site.client.run("fabricmgr", "--state", restored.store, *site.options("/f/"),
                    "--copy-from-etcd")
    assert (restored.store / "store.db").stat().st_mode & 0o777 == 0o600
    assert connect(restored.up(), "gpu1")["gpu1"].tables["keys"] == node.tables["keys"]


@pytest.mark.long
def test_traffic_runs_on_while_members_leave_and_the_manager_dies(make_lab):
    lab = make_lab(fabric(encrypt=False))
    transfer = Transfer(lab["gpu1"], lab["gpu2"], "gpu2").advance()
    lab.cli("pod", "encrypt", "train", "on")
    lab.cli("pod", "remove", "train", "gpu3")
    lab.kill("manager")
    transfer.advance()
    lab.revive("manager")
    wait_for(lambda: lab["gpu2"].stats()["encryption"]["accepts"] == [2], "the old key to go")
    assert lab["gpu3"].stats()["encryption"]["state"] == "off"
    lab.cli("pod", "rekey", "train")
    transfer.advance()
    lab.cli("pod", "encrypt", "train", "off")
    transfer.advance().finish()
    assert lab["gpu2"].counter("frames-unsealed") > 1000
    assert lab["gpu2"].counter("dropped-unknown-key") == 0
