"""Answers and predictions, from anyone's model, in batches that wait on disk. Every held-out score starts here."""

from collections.abc import Iterable, Iterator

import numpy as np

from eout.core.arrays import Array
from eout.model.inputs import NO_INPUTS
from eout.study.data.duplicates import held
from eout.study.data.roles import Roles, given_weights
from eout.study.evaluation.assess import Assessment
from eout.study.evaluation.pooled import N_POOLS, Pooled, ScoredBatch
from eout.study.split import enough_units, time_blocks
from eout.table.columns import Column
from eout.table.keys import group_hashes, time_axis
from eout.table.spool import Kept, Spool
from eout.table.table import Table
from eout.tasks import Task
from eout.tasks.decision import Decision
from eout.tasks.metrics import Outcomes

TIME_BLOCKS = 5  # Few and long, so that errors in one block say little about the next.
SAMPLED_TIMES = 200_000  # From these the edges of the blocks of time are found.
JOINED_BYTES = 2**23  # A segment's rows are gathered into batches of about this size.

Marks = dict[str, Array]  # Some named values for each row of a batch.
Costs = tuple[float, float] | None


def drawing_marks(table: Table, roles: Roles, times: Column | None) -> Marks:
    """Return how the rows were drawn: their "weights", and any "groups" and "times"."""
    marks = {"weights": np.broadcast_to(1.0, table.n_rows)}
    if roles.weight is not None:
        marks["weights"] = given_weights(table, table.find(roles.weight, "--weight"))
    if roles.time is not None:
        marks["times"] = time_axis(table, table.find(roles.time, "--time"), times)
    if roles.group is not None:
        marks["groups"] = group_hashes(table, table.find(roles.group, "--group"))
    return marks


class ScoredRows:
    """Each batch has the marks "y", `drawing_marks` and predictions, and may say which of its rows "counts"."""

    def __init__(self, task: Task, batches: Iterable[Marks] = ()) -> None:
        self.task, self.spool, self.batches = task, Spool(), list[dict[str, Kept]]()
        self.n_rows, self.heaviest = 0, 0.0
        for marks in batches:
            self.add(marks)

    def add(self, marks: Marks) -> None:
        marks = {"counts": np.ones(len(marks["y"]), bool), **marks}
        self.n_rows += int(marks["counts"].sum())
        self.heaviest = marks["weights"].max(initial=self.heaviest)
        self.batches.append({name: self._keep(values) for name, values in marks.items()})

    def _keep(self, values: Array) -> Kept:
        return self.spool.keep(values) if self.batches and any(values.strides) else held(values)

    def are_those_of(self, table: Table) -> bool:
        """Say whether these are all the table's rows, in one batch, and some of them count."""
        return bool(self.n_rows) and [len(marks["y"]()) for marks in self.batches] == [table.n_rows]

    def with_marks(self, marks: Marks) -> "ScoredRows":
        """Return rows that are a single batch, with more marks."""
        [own] = self.batches
        return ScoredRows(self.task, [{name: values() for name, values in own.items()} | marks])

    def leave_out(self, are_left_out: Iterable[Array]) -> int:
        """Stop counting these rows of each batch, and return how many had counted."""
        before = self.n_rows
        for marks, is_left_out in zip(self.batches, are_left_out, strict=True):
            if len(rows := np.flatnonzero(is_left_out & marks["counts"]())):
                marks["counts"]()[rows] = False
                self.n_rows -= len(rows)
        return before - self.n_rows

    def counted(self, *names: str) -> Iterator[list[Array]]:
        """Yield some marks of each batch's rows that count."""
        for marks in self.batches:
            if (counts := marks["counts"]()).any():
                yield [marks[name]() if counts.all() else marks[name]()[counts] for name in names]

    def where(self, name: str, value: int, without: str = "") -> "ScoredRows":
        """Return the rows whose mark has this value."""
        chosen, parts = ScoredRows(self.task), list[Marks]()
        for marks in self.batches:
            rows = np.flatnonzero((marks[name]() == value) & marks["counts"]())
            parts.append({key: values()[rows] for key, values in marks.items() if key != without})
            n_bytes = sum(values.nbytes for part in parts for values in part.values())
            if n_bytes >= JOINED_BYTES or (n_bytes and marks is self.batches[-1]):
                chosen.add({key: np.concatenate([part[key] for part in parts]) for key in parts[0]})
                parts = []
        return chosen

    def assessment(
        self, prediction: str, decision: Decision | None, costs: Costs, y: str = "y"
    ) -> Assessment:
        if not self.n_rows:
            return Assessment(self.task, NO_INPUTS, Outcomes(*np.empty((3, 0))), None, None)
        names = [y, prediction, "weights", *self.batches[0].keys() & {"exposures"}]
        return (self._whole if len(self.batches) == 1 else self._pooled)(names, decision, costs)

    def _units(self) -> Iterator[Array]:
        """Yield a number for each counted row's group or block of time, if there are those."""
        if "groups" in self.batches[0]:
            yield from (groups for (groups,) in self.counted("groups"))
        elif "times" in self.batches[0]:
            step = 1 + self.n_rows // SAMPLED_TIMES
            sample = np.sort(np.concatenate([times[::step].copy() for (times,) in self.counted("times")]))
            blocks = time_blocks(sample, TIME_BLOCKS)
            starts = np.flatnonzero(np.diff(blocks, prepend=-1))
            for (times,) in self.counted("times"):
                yield blocks[starts][np.maximum(0, sample[starts].searchsorted(times, "right") - 1)]

    def _whole(self, names: list[str], decision: Decision | None, costs: Costs) -> Assessment:
        y, predicted, weights, *exposures = next(self.counted(*names))
        outcomes = Outcomes(y, predicted, weights / self.heaviest, decision, costs, None, *exposures)
        units = next((np.unique_inverse(units).inverse_indices for units in self._units()), None)
        times = next(self.counted("times"))[0] if "times" in self.batches[0] else None
        return Assessment(self.task, NO_INPUTS, outcomes, units, times)

    def _pooled(self, names: list[str], decision: Decision | None, costs: Costs) -> Assessment:
        is_used = np.zeros(N_POOLS, bool)
        for numbers in self._units():
            is_used[numbers % N_POOLS] = True
        units, by_unit = self._units(), enough_units(np.flatnonzero(is_used)) is not None
        keep, batches, n_done = self._keep, [], 0
        for marks in (marks for marks in self.batches if marks["counts"]().any()):
            counts = marks["counts"]()
            y, predicted, weights, *exposures = (
                marks[name] if counts.all() else keep(marks[name]()[counts]) for name in names
            )
            n_rows = int(counts.sum())
            pools = (next(units) if by_unit else np.arange(n_done, n_done := n_done + n_rows)) % N_POOLS
            decided = None if decision is None else keep(decision.decide(predicted()).astype(np.int16))
            rest = keep(weights() / self.heaviest), keep(pools.astype(np.uint16))
            batches.append(ScoredBatch(y, predicted, decided, *rest, next(iter(exposures), None)))
        # Too few units to measure their spread are given as a single one, and the pools of rows stand in.
        pool_units = np.arange(N_POOLS) * by_unit if is_used.any() else None
        return Assessment(self.task, NO_INPUTS, Pooled(batches, decision, costs).first(), pool_units, None)
