"""Something that the user should know about the table or the score."""

import shlex
from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Doubt:
    """A reason to distrust the test score."""

    heeded_score: float | None  # A quick model's validation score when the finding is heeded.


@dataclass(frozen=True)
class Finding:
    code: str
    columns: tuple[str, ...]
    message: str
    evidence: dict[str, Any] = field(default_factory=dict)
    fix: tuple[str, ...] = ()  # The options to add to the command.
    doubt: Doubt | None = None

    def to_json(self, command: str) -> dict[str, Any]:
        """Describe the finding, with the `command` that led to it put right."""
        return {
            "code": self.code,
            "columns": list(self.columns),
            "message": self.message,
            "evidence": self.evidence,
            "fix": shlex.join(self.fix) or None,
            "command": f"{command} {shlex.join(self.fix)}" if self.fix else None,
            "doubt": self.doubt and asdict(self.doubt),
        }
