"""What ttpd gives up once it runs, and that it can still do its work."""

import contextlib
import json
import os
import pwd
import re
import signal
from pathlib import Path

import pytest

from base_peer import cabled_hosts
from harness import BUILD, wait_for
from node_tools import ping, port_of, wait_state, write_config
from test_ttpd_manager import TABLES, StandInManager

NET_ADMIN, NET_RAW, IPC_LOCK, BPF, DAC_OVERRIDE = (1 << bit for bit in (12, 13, 14, 39, 1))
FOUR = NET_ADMIN | NET_RAW | IPC_LOCK | BPF
NOBODY = pwd.getpwnam("nobody")
PROBER = {"LD_PRELOAD": str(BUILD / "tests/shims/.libs/prober.so")}


def status(path):
    return dict(re.findall(r"(\w+):\s*(.*)", (path / "status").read_text()))


def check_dropped(host, kept, uid=0):
    host.stats()
    pid = host.daemon.pid
    threads = {}
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            threads[int(task.name)] = status(task)
    for thread, fields in threads.items():
        # One with no name of its own does a chore for the control thread, or is only starting.
        if fields["Name"] == "ttpd" and thread != pid:
            continue
        sets = [int(fields["Cap" + name], 16) for name in ("Eff", "Prm", "Inh", "Bnd", "Amb")]
        assert sets == [kept * (thread == pid)] * 2 + [0] * 3, fields["Name"]
        assert (fields["NoNewPrivs"], fields["Seccomp"]) == ("1", "2")
        assert fields["Uid"].split() == [str(uid)] * 4
    return {fields["Name"] for fields in threads.values()}


@pytest.mark.parametrize("options, kept, uid", [
    (["--workers", 2, "--metrics", 80], FOUR, 0),
    (["--workers", 2, "--user", "nobody", "--metrics", 80], FOUR, NOBODY.pw_uid),
    pytest.param(["--workers", 2, "--io", "packet"], NET_ADMIN | NET_RAW, 0,
                 marks=pytest.mark.long),
], ids=["root", "user", "packet"])
def test_only_the_control_thread_keeps_anything_and_ports_still_open(net, options, kept, uid):
    a, b = cabled_hosts(net)
    a.rundir.rmdir()
    a.start_daemon("--id", 1, "--port", "p0", *options)
    b.start_daemon("--id", 2, "--port", "p0")
    ping(a, 2)
    wait_for(lambda: "ttpd-janitor" in check_dropped(a, kept, uid), "a janitor")
    assert check_dropped(a, kept, uid) >= {"ttpd", "ttpd-worker", "ttpd-worker1"}
    a.run("ip", "link", "delete", "p0")
    wait_for(lambda: port_of(a)["mode"] == "closed")
    net.cable(a, "p0", b, "p0")
    wait_state(a, "up")
    ping(a, 2)
    a.daemon.terminate()
    a.daemon.finish()
    assert not (a.rundir / "ttpd.sock").exists()


def test_root_keeps_its_way_into_another_users_files_only_if_it_has_to(net):
    host, _ = cabled_hosts(net)
    config = write_config(host, node="a")
    os.chown(config, NOBODY.pw_uid, -1)
    config.chmod(0o600)
    daemon = host.start_daemon("--config", config)
    check_dropped(host, FOUR | DAC_OVERRIDE)
    assert f"keeping CAP_DAC_OVERRIDE, since {config}" in daemon.errors
    write_config(host, node="a", ports=["p0"])
    daemon.send_signal(signal.SIGHUP)
    wait_for(lambda: port_of(host).get("mode") == "native", "the reload to open the port")


def test_root_stores_its_slice_in_the_directory_of_the_service(net):
    manager = StandInManager(net)
    manager.accept()
    os.chown(manager.stored.parent, NOBODY.pw_uid, NOBODY.pw_gid)
    manager.restart_node()
    manager.accept()
    assert not manager.slice(TABLES)
    assert json.loads(manager.stored.read_text())["tables"] == TABLES


def test_the_kernel_lets_it_ask_for_a_transceivers_memory(net):
    host, _ = cabled_hosts(net)
    daemon = host.start("ttpd", "--id", 1, "--port", "p0", env=PROBER)
    wait_for(lambda: daemon.output.endswith(b"\n"), "the first reading")
    assert daemon.output.split()[:2] == [b"read-transceiver", b"EOPNOTSUPP"]


def test_a_user_that_does_not_exist_is_named(local):
    errors = local.run("ttpd", "--id", 1, "--port", "lo", "--user", "no such", status=1).stderr
    assert 'no user "no such"' in errors


def test_a_key_file_that_is_closed_to_its_user_names_the_remedy(net):
    host, _ = cabled_hosts(net)
    host.cli("key", "new", "pod.key")
    host.rundir.rmdir()
    assert "chown it" in host.run("ttpd", "--id", 1, "--port", "p0", "--key-file", "pod.key",
                                  "--user", "nobody", status=1).stderr


def probe(net, *options):
    host = net.host(f"h{len(options)}")
    (net.directory / "outside").touch()
    daemon = host.start("ttpd", "--config", write_config(host, node="a"), *options, env=PROBER)
    wait_for(host.daemon_pid)
    host.stats()
    daemon.send_signal(signal.SIGUSR2)
    wait_for(lambda: b"end done" in daemon.output)
    return dict(line.split() for line in daemon.output.decode().splitlines()), daemon.errors


def test_the_sandbox_forbids_what_root_could_do_without_it(net):
    results, errors = probe(net)
    filtered = {"make-setuid", "empty-outside", "open-up", "fork", "exec", "signal", "type",
                "other-socket"}
    assert {deed for deed in results if results[deed] == "ENOSYS"} == filtered
    assert results["write-inside"] == "done"
    confined = ["write-outside", "make-outside", "remove-outside"]
    assert {results[deed] for deed in confined} == {"done" if "no Landlock" in errors else "EACCES"}
    results, _ = probe(net, "--no-sandbox")
    assert not {"ENOSYS", "EACCES"} & set(results.values())
