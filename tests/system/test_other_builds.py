"""Builds from a clone, and on Debian 13 with libyang 3."""

import re
import shutil

import pytest

from harness import BUILD, TOP, Lab, debian, pair_fabric

pytestmark = [pytest.mark.long, pytest.mark.foreign]

TEST_PACKAGES = ("build-essential, ca-certificates, curl, ethtool, iproute2, libcmocka-dev, "
                 "libyang3-tools, libyuma-base, nftables, openssl, procps, python3-pytest")
C_TESTS = " ".join(f"tests/unit/test_{name}" for name in (
    "json", "model", "restconf", "restconf_url"))
SYSTEM_TESTS = " ".join(f"tests/system/test_{name}.py" for name in (
    "restconf", "api_access", "manager_changes", "manager_store", "fabric_commands", "topo",
    "getting_started"))


@pytest.mark.skipif(not (TOP / ".git").exists(), reason="the sources are no clone")
def test_a_build_from_a_clone_runs_a_transfer_once_the_clone_is_gone(net, monkeypatch):
    clone, prefix = net.directory / "clone", net.directory / "prefix"
    (net.directory / "gitconfig").write_text("[safe]\ndirectory = *\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(net.directory / "gitconfig"))
    debian.slow("git", "clone", TOP, clone)
    debian.slow("sh", "-ec", f"autoreconf -i; ./configure --prefix={prefix}; make -j2 install",
                cwd=clone)
    shutil.rmtree(clone)

    monkeypatch.setenv("PATH", f"{prefix}/bin:{prefix}/sbin:/usr/bin:/usr/sbin")
    lab = Lab(net, pair_fabric()).up()
    with open(f"/proc/{lab['gpu1'].daemon_pid()}/maps") as maps:
        assert f"{prefix}/sbin/ttpd" in maps.read()
    receiver = lab["gpu2"].start("ttpcli", "recv")
    lab["gpu1"].cli("send", "gpu2", prefix / "sbin/ttpd")
    assert receiver.finish() == (prefix / "sbin/ttpd").read_bytes()


def test_the_model_and_restconf_work_with_libyang_3():
    needed = re.search(r"Build-Depends:((?:\n .*)+)", (TOP / "debian/control").read_text())[1]
    archive = debian.system("trixie", "build", f"{' '.join(needed.split())} {TEST_PACKAGES}")
    with debian.unpacked(archive) as root:
        debian.slow("make", "-C", BUILD, "distdir", f"distdir={root}/source")
        output = debian.chroot(root, f"""
            cd /source; mkdir build; cd build
            pkg-config --atleast-version 3 libyang
            ../configure --enable-werror
            make -j2
            make -j2 {C_TESTS}
            for test in {C_TESTS}; do $test; done
            cd ..; python3 -m pytest -q {SYSTEM_TESTS}""")
    assert re.search(r"^\d+ passed", output, re.M), output
