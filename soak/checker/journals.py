"""Reads journals. A line is the monotonic time in nanoseconds, a word, and the word's fields."""

import heapq
import operator
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

FORMAT = 2
# For people only.
REMARKS = {"retry"}


class Damaged(Exception):
    """These are not a soak's journals."""


class Application(NamedTuple):
    name: str
    role: str
    node: int


class Line(NamedTuple):
    time: int
    word: str
    # A workload's are its Application and numbers, and the conductor's are text.
    fields: tuple[Any, ...]
    path: Path
    number: int


def _damaged(path: Path, number: int) -> Damaged:
    return Damaged(f"{path}: line {number} is not as the soak writes it; check an unchanged copy "
                   "of its output")


def _read(path: Path, application: Application | None = None) -> Iterator[Line]:
    latest = 0
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        for number, text in enumerate(file, 1):
            # Its writer was killed in the middle of it.
            if not text.endswith("\n"):
                return
            if text.isspace():
                continue
            try:
                time, word, *rest = text.split()
                line = Line(int(time), word,
                            (application, *map(int, rest)) if application else tuple(rest),
                            path, number)
            except ValueError:
                raise _damaged(path, number) from None
            if line.time < latest:
                raise _damaged(path, number)
            latest = line.time
            yield line


def _applications(conductor: Path) -> list[Application]:
    lines = list(_read(conductor))
    if not lines or lines[0].word != "plan" or lines[0].fields[:1] != (str(FORMAT),):
        raise Damaged(f"{conductor} does not start with a plan of format {FORMAT}; check it with "
                      "the version that wrote it")
    applications = []
    for line in lines:
        if line.word == "application":
            try:
                name, role, node = line.fields
                applications.append(Application(name, role, int(node)))
            except ValueError:
                raise _damaged(conductor, line.number) from None
    return applications


def replay(directory: Path, judges: Sequence[object]) -> None:
    conductor = directory / "conductor.journal"
    paths = {app: directory / f"{app.name}.journal" for app in _applications(conductor)}
    # A lab that did not come up leaves none, and then nothing recovers.
    journals = [_read(path, app) for app, path in paths.items() if path.exists()]
    methods: dict[str, list[Callable[..., None]]] = {word: [] for word in REMARKS}
    for judge in judges:
        for name in dir(judge):
            if name.startswith("on_"):
                methods.setdefault(name[3:], []).append(getattr(judge, name))
    for line in heapq.merge(_read(conductor), *journals, key=operator.itemgetter(0)):
        try:
            for method in methods[line.word]:
                method(line.time, *line.fields)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise _damaged(line.path, line.number) from error
