"""Hosts in network namespaces, the cables between them, and raw frames."""

import contextlib
import ctypes
import itertools
import json
import os
import signal
import socket
import struct
import subprocess
import time
from pathlib import Path

from .process import Process
from .util import WORKERS, unique_name, wait_for

CLONE_NEWNET = 0x40000000
ETH_P_ALL = 3
SO_RCVBUFFORCE = 33
SOL_PACKET = 263
PACKET_IGNORE_OUTGOING = 23

_libc = ctypes.CDLL(None, use_errno=True)


def _enter(namespace_file):
    if _libc.setns(namespace_file.fileno(), CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns")


class RawPort:
    """A packet socket on one interface. It does not see its own frames, or those XDP takes."""

    def __init__(self, host, port, ethertype):
        with host.entered():
            self.socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
            self.socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 16 << 20)
            self.socket.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)
            self.socket.bind((port, ethertype))

    def send(self, frame):
        self.socket.send(frame)

    def receive(self, timeout=5, match=lambda frame: True):
        """The next frame that matches, or None if none comes in time."""
        deadline = time.monotonic() + timeout
        while True:
            self.socket.settimeout(max(deadline - time.monotonic(), 0))
            try:
                frame = self.socket.recv(65536)
            except (TimeoutError, BlockingIOError):
                return None
            if match(frame):
                return frame

    def drain(self, quiet=0.2):
        """All frames until none has come for `quiet` seconds."""
        return list(iter(lambda: self.receive(quiet), None))


class Host:
    """A place to run programs: a run directory, and a namespace unless that is None."""

    def __init__(self, network, namespace, rundir):
        self.network = network
        self.namespace = namespace
        self.rundir = Path(rundir)
        self.daemon = None

    def _command(self, argv, options):
        options["env"] = {**os.environ, "TTP_RUNDIR": str(self.rundir), **options.get("env", {})}
        options.setdefault("cwd", self.network.directory)
        enter = ["ip", "netns", "exec", self.namespace] if self.namespace else []
        return enter + [str(word) for word in argv]

    def run(self, *argv, status=0, timeout=30, text=True, **options):
        """Runs a program to its end, and checks its exit status unless `status` is None."""
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        options.setdefault("stdout", subprocess.PIPE)
        options.setdefault("stderr", subprocess.PIPE)
        result = subprocess.run(self._command(argv, options), timeout=timeout, text=text, **options)
        assert status is None or result.returncode == status, \
            f"{argv} gave {result.returncode}: {result.stderr}"
        return result

    def start(self, *argv, **options):
        """Starts a program that is killed at the end of the test, and returns its Process."""
        return self.network.adopt(Process(self._command(argv, options), **options))

    def cli(self, *words, **options):
        return self.run("ttpcli", *words, **options)

    def json(self, *words, **options):
        return json.loads(self.cli("--json", *words, **options).stdout)

    def _control_socket(self):
        control = socket.socket(socket.AF_UNIX)
        control.settimeout(10)
        try:
            control.connect(str(self.rundir / "ttpd.sock"))
        except OSError:
            control.close()
            raise
        return control

    def stats(self):
        """What `ttpcli stats --json` prints, but cheap enough to poll."""
        with self._control_socket() as control, control.makefile() as replies:
            control.sendall(b'{"request": "stats"}\n')
            return json.loads(replies.readline())

    def counter(self, name):
        return self.stats()["counters"][name]

    def drops(self):
        """Frames dropped for any reason."""
        return sum(value for name, value in self.stats()["counters"].items()
                   if name.startswith("dropped-"))

    def daemon_pid(self):
        """The id of the ttpd that answers here, or None."""
        try:
            with self._control_socket() as control:
                credentials = control.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        except (FileNotFoundError, ConnectionRefusedError):
            return None
        return struct.unpack("3i", credentials)[0]

    def start_daemon(self, *arguments):
        """Starts ttpd, and returns its Process once it answers."""
        daemon = self.daemon = self.start("ttpd", "--workers", WORKERS, *arguments)
        wait_for(lambda: daemon.poll() is not None or self.daemon_pid(), "ttpd to start")
        assert daemon.poll() is None, daemon.errors
        return daemon

    def raw(self, port, ethertype=ETH_P_ALL):
        raw = RawPort(self, port, ethertype)
        self.network.on_close(raw.socket.close)
        return raw

    @contextlib.contextmanager
    def entered(self):
        """Puts this thread in the namespace. Sockets made meanwhile stay there."""
        with open("/proc/thread-self/ns/net") as home, \
                open(f"/run/netns/{self.namespace}") as away:
            _enter(away)
            try:
                yield
            finally:
                _enter(home)


class Network:
    """Owns a test's directory, namespaces and processes. close() undoes them, newest first."""

    def __init__(self, directory):
        self.directory = Path(directory)
        self._undo = contextlib.ExitStack()
        self._processes = []
        self._ifindexes = itertools.count(100)
        self.local = Host(self, None, self.directory / "run")

    def on_close(self, function, *arguments):
        self._undo.callback(function, *arguments)

    def close(self):
        self._undo.close()

    def adopt(self, process):
        self._processes.append(process)
        self.on_close(process.close)
        return process

    def host(self, name):
        """A new namespace with only loopback in it."""
        host = Host(self, f"{unique_name()}-{name}", self.directory / name)
        host.rundir.mkdir()
        self.local.run("ip", "netns", "add", host.namespace)
        self.on_close(self._remove_namespace, host.namespace)
        # IPv6 would greet every new interface with frames of its own.
        with host.entered(), contextlib.suppress(FileNotFoundError):
            Path("/proc/sys/net/ipv6/conf/default/disable_ipv6").write_text("1")
        host.run("ip", "link", "set", "lo", "up")
        return host

    def _remove_namespace(self, namespace):
        for pid in self.local.run("ip", "netns", "pids", namespace, status=None).stdout.split():
            if int(pid) != os.getpid():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
        self.local.run("ip", "netns", "delete", namespace)

    def cable(self, a, a_port, b, b_port, mtu=1500, queues=WORKERS):
        """Joins two hosts with a veth pair, and sets both ends up."""
        def end(host, port):
            return ["name", port, "netns", host.namespace, "index", next(self._ifindexes),
                    "mtu", mtu, "numrxqueues", queues, "numtxqueues", queues]

        self.local.run("ip", "link", "add", *end(a, a_port), "type", "veth",
                       "peer", *end(b, b_port))
        for host, port in (a, a_port), (b, b_port):
            self.local.run("ip", "-n", host.namespace, "link", "set", "dev", port, "up")

    def pair(self, *arguments):
        """Standalone daemons with the ids 1 and 2, joined by their ports p0."""
        hosts = self.host("a"), self.host("b")
        self.cable(hosts[0], "p0", hosts[1], "p0")
        for node_id, host in enumerate(hosts, 1):
            host.start_daemon("--id", node_id, "--port", "p0", *arguments)
        return hosts

    def logs(self):
        """The end of what each program has said, for the report of a failed test."""
        for process in self._processes:
            yield " ".join(process.args), process.errors[-2000:]
        for path in sorted(self.directory.glob("*/lab/*/*.log")):
            yield str(path), path.read_text(errors="replace")[-2000:]
