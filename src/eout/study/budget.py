"""Sharing out the time that `--budget` allows."""

import dataclasses
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from eout.core.context import Context
from eout.core.errors import InputError, Stopped

T = TypeVar("T")

# The share of the time left that each step may take.
CHECKS_SHARE = 0.2
RACE_SHARE = 0.7
REFIT_SHARE = 0.6
EXTRA_SHARE = 0.25
# Roughly what reading and scoring the sealed rows, and saving, will take at the end.
CLOSING_SECONDS = 0.1
SECONDS_PER_SEALED_CELL = 3e-8


@dataclass
class Budget:
    """The study's context, less the time that is kept for its end, and notes on what there was no time for."""

    context: Context
    notes: list[str] = field(default_factory=list)

    def set_aside(self, seconds: float) -> None:
        self.context = dataclasses.replace(self.context, deadline=self.context.deadline - seconds)

    def set_aside_for_test(self, n_rows: int, n_columns: int) -> None:
        self.set_aside(CLOSING_SECONDS + n_rows * (n_columns + 20) * SECONDS_PER_SEALED_CELL)

    def share(self, share: float, least_seconds: float = -math.inf) -> Context:
        now, deadline = time.monotonic(), self.context.deadline
        return dataclasses.replace(self.context, deadline=now + max(share * (deadline - now), least_seconds))

    def optional(self, step: str, work: Callable[[Context], T], share: float = EXTRA_SHARE) -> T | None:
        """Return what `work` gives, or None if it fails or runs out of time: it must never cost the model."""
        try:
            return work(self.share(share))
        except Stopped:
            if self.context.cancelled.is_set():
                raise
            self.notes.append(f"The budget left no time for {step}.")
        except MemoryError:
            self.notes.append(f"There was too little memory for {step}.")
        except InputError as error:  # As when it would need more memory than there is.
            self.notes.append(f"Left out {step}. {error}")
        except Exception as error:  # Its message could quote a cell.
            self.notes.append(
                f"A fault in eout ({type(error).__name__}) stopped {step}. The model is unharmed."
            )
        return None
