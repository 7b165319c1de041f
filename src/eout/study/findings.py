"""Something that the user should know about the table or the score."""

from dataclasses import dataclass, field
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
