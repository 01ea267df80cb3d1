"""Makes each kind of fault, from outside the product, and ends it."""

from collections.abc import Callable

from . import fabric
from .schedule import Fault
from .stage import Stage


def _spoil_cables(stage: Stage, fault: Fault, cables: dict[str, list[str]]) -> None:
    for link, words in cables.items():
        stage.lab("fault", link, *words)
    stage.pause(fault.hold_s)
    for link in cables:
        stage.lab("fault", link, "clear")


def _cut(stage: Stage, fault: Fault) -> None:
    _spoil_cables(stage, fault, {fault.target: ["cut"]})


def _silence(stage: Stage, fault: Fault) -> None:
    sender = next(link.near for link in fabric.LINKS if link.name == fault.target)
    _spoil_cables(stage, fault,
                  {fault.target: ["silent", *(["--from", sender] if fault.one_way else [])]})


def _degrade(stage: Stage, fault: Fault) -> None:
    """All of a node's links, since traffic would simply leave a single bad one."""
    word = "corrupt" if fault.kind == "corruption" else "loss"
    direction = ["--from", fault.node] if fault.one_way else []
    _spoil_cables(stage, fault, {link: [word, f"{percent}%", *direction] for link, percent
                                 in zip(fabric.links_of(fault.node), fault.percents)})


def _protect(stage: Stage, fault: Fault) -> None:
    for link in fabric.links_of(fault.node):
        stage.cli("link", "protect", link, "on")
    _degrade(stage, fault)
    for link in fabric.links_of(fault.node):
        stage.cli("link", "protect", link, "off")


def _cut_off(stage: Stage, fault: Fault) -> None:
    words = ["silent", "--from", fault.node] if fault.one_way else ["cut"]
    _spoil_cables(stage, fault, dict.fromkeys(fabric.links_of(fault.node), words))


def _drain(stage: Stage, fault: Fault) -> None:
    subject = "link" if fault.kind == "link-drain" else "node"
    stage.cli(subject, "drain", fault.target)
    stage.pause(fault.hold_s)
    stage.cli(subject, "restore", fault.target)


def _move(stage: Stage, fault: Fault) -> None:
    stage.note("joining", fabric.IDS[fault.node], fault.pod)
    stage.cli("pod", "move", fault.pod, fault.node)
    stage.note("member", fabric.IDS[fault.node], fault.pod)
    stage.pods[fault.node] = fault.pod


def _kill(stage: Stage, daemon: str) -> None:
    stage.census(daemon)
    stage.note("killing", daemon)
    stage.lab("kill", daemon)


def _revive(stage: Stage, daemon: str) -> None:
    stage.lab("start", daemon)
    stage.census(daemon)


def _stale_move(stage: Stage, fault: Fault) -> None:
    """Leaves a node that believes in its old pod, so that only the others can keep it out."""
    _kill(stage, fault.node)
    _move(stage, fault)
    _kill(stage, fabric.MANAGER)
    _revive(stage, fault.node)
    stage.pause(fault.hold_s)
    _revive(stage, fabric.MANAGER)


def _kill_daemon(stage: Stage, fault: Fault) -> None:
    _kill(stage, fault.target)
    stage.pause(fault.hold_s)
    _revive(stage, fault.target)


def _kill_application(stage: Stage, fault: Fault) -> None:
    application = next(app for app in fabric.APPLICATIONS if app.name == fault.target)
    stage.census(application.name)
    stage.note("killing", application.name)
    stage.kill(application)
    stage.pause(fault.hold_s)
    stage.start(application)


def _command(template: str) -> Callable[[Stage, Fault], object]:
    return lambda stage, fault: stage.cli(*template.format(fault.target).split())


_ACTIONS: dict[str, Callable[[Stage, Fault], object]] = {
    "cut": _cut,
    "silence": _silence,
    "loss": _degrade,
    "corruption": _degrade,
    "protection": _protect,
    "blackout": _cut_off,
    "isolation": _cut_off,
    "link-drain": _drain,
    "switch-drain": _drain,
    "pod-move": _move,
    "stale-move": _stale_move,
    "pod-reset": _command("pod reset {}"),
    "rekey": _command("pod rekey {}"),
    "link-rekey": _command("link rekey"),
    "encryption-on": _command("pod encrypt {} on"),
    "encryption-off": _command("pod encrypt {} off"),
    "kill-endpoint": _kill_daemon,
    "kill-switch": _kill_daemon,
    "kill-bridge": _kill_daemon,
    "kill-manager": _kill_daemon,
    "kill-messages": _kill_application,
    "kill-memory": _kill_application,
    "kill-allreduce": _kill_application,
}


def forgive(stage: Stage, fault: Fault) -> None:
    """For links that have come back by themselves. Each relapse would double their time out."""
    if fault.kind in ("loss", "corruption", "protection"):
        for link in fabric.links_of(fault.node):
            stage.cli("link", "reset", link)


def inflict(stage: Stage, fault: Fault) -> None:
    stage.pause(fault.start_s)
    stage.note("fault", fault.kind, fault.target, fabric.IDS.get(fault.node, 0))
    _ACTIONS[fault.kind](stage, fault)
    stage.note("over", fault.kind, fault.target)
