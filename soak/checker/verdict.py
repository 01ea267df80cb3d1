"""What the judges have found."""

import collections
from typing import Any

SECOND = 10**9
EXAMPLES = 5


class Verdict:
    def __init__(self) -> None:
        self.began = 0
        self.violations: dict[str, dict[str, Any]] = {}
        # By pod and by kind.
        self.work: dict[str, collections.Counter[str]] = collections.defaultdict(
            collections.Counter)
        self.kept_out: collections.Counter[str] = collections.Counter()

    def complain(self, kind: str, time: int, text: str) -> None:
        violation = self.violations.setdefault(kind, {"count": 0, "examples": []})
        violation["count"] += 1
        if violation["count"] <= EXAMPLES:
            violation["examples"].append(
                f"at {(time - self.began) / SECOND:.1f} s ({time}): {text}")
