"""The manual pages, the default settings and the units, against what the product really has."""

import json
import re
import shutil
from pathlib import Path

import pytest

from harness import BUILD, TOP

DAEMONS = "ttpd", "fabricmgr"
# Where each has its flags, and the keys of its file.
FLAGS = {"ttpd": ("ttpd/arguments.c", r'\{ "([\w-]+)", \w+_argument'),
         "fabricmgr": ("fabricmgr/settings.c", r'\{ "([\w-]+)", (?:\w+_argument|"|NULL)')}
KEYS = {"ttpd": ("ttpd/settings.c", r"keys\[\] = \{(.*?)\}", r'"([\w-]+)"'),
        "fabricmgr": ("fabricmgr/settings.c", r"rows\[SETTING_COUNT\] = \{(.*?)\n\}",
                      r'\] = \{\s*"([\w-]+)"')}


def found_in(name, *patterns):
    text = (TOP / name).read_text()
    for pattern in patterns[:-1]:
        text = re.search(pattern, text, re.S)[1]
    found = set(re.findall(patterns[-1], text))
    assert len(found) > 5
    return found


def page(local, name):
    shown = local.run("man", "--warnings", "-l", BUILD / "man" / name,
                      env={"LC_ALL": "C.UTF-8", "MANWIDTH": "200"})
    assert shown.stderr == ""
    return shown.stdout


@pytest.mark.parametrize("daemon", DAEMONS)
def test_every_flag_and_setting_has_an_entry(local, daemon):
    flags = re.findall(r"^ {7}(?:-\w, )?--([\w-]+)", page(local, f"{daemon}.8"), re.M)
    assert set(flags) == found_in(*FLAGS[daemon])
    keys = re.findall(r'^ {7}"([\w-]+)": ', page(local, f"{daemon}.json.5"), re.M)
    assert set(keys) == found_in(*KEYS[daemon]) | {"version"}


@pytest.mark.parametrize("daemon, needed, apart", [
    ("ttpd", [], ["slice", "key-file"]), ("fabricmgr", ["--state", "s"], [])])
def test_the_default_settings_work_with_their_comment_signs_removed(local, net, daemon, needed,
                                                                    apart):
    text = (TOP / f"conf/{daemon}.json").read_text()
    text = re.sub(r'#("([\w-]+)")', lambda key: key[0] if key[2] in apart else key[1], text)
    (net.directory / "all.json").write_text(text)
    local.run(daemon, "--check", "--config", "all.json", *needed)


def test_every_command_has_an_entry(local):
    text = page(local, "ttpcli.1")
    commands = json.loads(local.cli("--describe").stdout)["commands"]
    assert len(commands) == len(re.findall(r"^  [a-z]", local.cli("--help").stdout, re.M))
    for command in commands:
        assert f"\n   {command['words']}" in text
        assert all(f"--{option['name']}" in text for option in command["options"])


def test_every_exported_function_has_an_entry(local):
    symbols = local.run("nm", "-D", "--defined-only", BUILD / ".libs/libttp.so").stdout
    functions = re.findall(r" T (\w+)", symbols)
    names, _, body = page(local, "libttp.3").partition("SYNOPSIS")
    assert len(functions) > 10
    assert set(functions) <= set(re.findall(r"\w+", names))
    # Its prototype, perhaps those of its kin, and then the text about them.
    entry = r"[ *]%s\([^;]*;\n( {7}\S[^;]*;\n)* {11}\S"
    assert [function for function in functions if not re.search(entry % function, body)] == []


def test_every_environment_variable_has_an_entry(local):
    sources = [path for folder in ("cli", "common", "fabricmgr", "lib", "ttpd")
               for path in (TOP / folder).rglob("*.[ch]")]
    variables = {name for path in sources for name in re.findall(r'"(TTP_\w+)"', path.read_text())}
    text = "".join(page(local, name) for name in ("ttpcli.1", "ttpd.8", "fabricmgr.8", "libttp.3"))
    assert variables and {name for name in variables if name not in text} == set()


def test_the_fabric_files_page_has_what_the_examples_use(local):
    text = page(local, "ttp-fabric.5")
    for example in (TOP / "conf/examples").glob("*.json"):
        for member in set(re.findall(r'"([\w-]+)":', example.read_text())):
            assert re.search(rf"^ {{7}}(\S+/)?{member}\b", text, re.M), member


@pytest.mark.parametrize("daemon", DAEMONS)
def test_the_units_are_sound_and_hardened(local, net, daemon):
    unit = net.directory / f"{daemon}.service"
    text = (TOP / f"systemd/{unit.name}.in").read_text()
    unit.write_text(text.replace("@sbindir@", str(Path(shutil.which(daemon)).parent)))
    assert unit.name not in local.run("systemd-analyze", "verify", "--man=no", unit).stderr
    # The threshold is in tenths.
    local.run("systemd-analyze", "security", "--offline=true", "--threshold=30", unit)


@pytest.mark.parametrize("daemon, in_upgrade", [("ttpd", "reload"), ("fabricmgr", "try-restart")])
def test_debhelper_adds_nothing_that_stops_a_daemon_in_an_upgrade(local, net, daemon, in_upgrade):
    debian = shutil.copytree(TOP / "debian", net.directory / "debian")
    shutil.copy(TOP / f"systemd/{daemon}.service.in", debian / f"{daemon}.service")
    local.run("make", "-f", "debian/rules", "override_dh_installsystemd")
    local.run("dh_installdeb", f"-p{daemon}")
    actions = {(script.name, action) for script in (debian / daemon / "DEBIAN").iterdir()
               for action in re.findall(r"deb-systemd-invoke (\S+)", script.read_text())}
    assert actions == {("prerm", "stop"), ("postinst", in_upgrade)}
