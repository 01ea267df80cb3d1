"""Judges a soak from its journals alone.

It imports nothing of the product, the workloads or the schedule. Each judge has a method on_WORD
for each word of the journals that it cares for, and meets the lines in the order of their times.
"""

from pathlib import Path
from typing import Any

from .allreduce import Allreduce
from .effort import Effort
from .errors import Errors
from .journals import FORMAT, Damaged, replay
from .memory import Memory
from .messages import Messages
from .pods import Pods
from .processes import Processes
from .recovery import Recovery
from .stars import Stars
from .verdict import Verdict

__all__ = ["FORMAT", "Damaged", "check"]


def check(directory: Path) -> dict[str, Any]:
    verdict = Verdict()
    pods = Pods(verdict)
    judges = [judge(verdict, pods) for judge in (
        Effort, Messages, Memory, Allreduce, Stars, Errors, Recovery, Processes)]
    replay(directory, [pods, *judges])
    result: dict[str, Any] = {}
    for judge in judges:
        result |= judge.conclude()
    return {**result, "violations": verdict.violations, "passed": not verdict.violations}
