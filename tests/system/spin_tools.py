"""Runs Spin on the models that stand beside the transport's code."""

import re
import subprocess
from typing import NamedTuple

from harness import TOP

BASE = TOP / "ttpd/transport/base/states.pml"
EXTENDED = TOP / "ttpd/transport/extended/handshake.pml"
TABLE = BASE.with_suffix(".c")


class Row(NamedTuple):
    event: str
    state: str
    action: str
    next: str


class Search(NamedTuple):
    states: int
    # The text of the assertion that failed, or None, and the steps that lead to it.
    violated: str | None
    trail: str
    unreached: list[Row]


def table_rows(source):
    table = re.search(r"transitions\[EV_COUNT\]\[STATE_COUNT\] = \{(.*?)\n\};", source, re.S)[1]
    rows = [Row(event, *row)
            for event, cells in re.findall(r"\[(EV_\w+)\] = \{(.*?)\n\t\},", table, re.S)
            for row in re.findall(r"\[(STATE_\w+)\] *= \{ (\w+), (\w+) \}", cells)]
    assert len(rows) == table.count("[STATE_"), f"{TABLE} has a row in a form that is not read"
    return rows


def _names():
    header = BASE.with_name("connection.h").read_text()
    enums = re.findall(r"enum base_(?:state|event) \{(.*?)\};", header, re.S)
    return "".join(f"#define {name} {value}\n" for members in enums
                   for value, name in enumerate(re.findall(r"^\t(\w+),", members, re.M)))


def _table(rows):
    """Row N is on line N + 2, by which Spin names those that it has not reached."""
    return "\n".join([
        "inline states_run() { if",
        *(f":: event == {row.event} && c.state == {row.state} -> "
          f"c.state = {row.state if row.next == 'STATE_UNCHANGED' else row.next}; "
          f"d_step {{ {row.action}(); skip }}; skip" for row in rows),
        ":: else -> skip fi }\n"])


def search(directory, model, table=None, optimise=True, **bounds):
    """Visits every state of a model's text within the bounds, or stops at the first fault."""
    def run(*argv):
        done = subprocess.run(argv, cwd=directory, capture_output=True, text=True, timeout=3600)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    rows = table_rows(table or TABLE.read_text())
    (directory / "names.pml").write_text(_names())
    (directory / "table.pml").write_text(_table(rows))
    (directory / "model.pml").write_text(model)
    defines = [f"-D{name.upper()}={value}" for name, value in bounds.items()]
    run("spin", *defines, "-a", "model.pml")
    run("cc", "-O1" if optimise else "-O0", "-w", "-DSAFETY", "-DNOREDUCE", "-DMEMLIM=4096", "-o",
        "pan", "pan.c")
    report = run("./pan", "-m1000000", "-w22")
    states = int(float(re.search(r"(\S+) states, stored", report)[1]))
    if "errors: 0" not in report:
        trail = run("spin", *defines, "-t", "model.pml").partition("#processes")[0]
        return Search(states, re.search(r"pan:1: (.*) \(at depth", report)[1], trail, [])
    assert "too small" not in report and "not completed" not in report, report
    unreached = {int(line) - 2 for line in re.findall(r'"D_STEP(\d+)"', report)}
    return Search(states, None, "", [row for number, row in enumerate(rows) if number in unreached])
