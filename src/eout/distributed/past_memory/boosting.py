"""A booster of the sample's ladder, fitted again on all the training rows. They are binned as they are read."""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.hashing import uniform_hash
from eout.core.memory import give_back_memory
from eout.core.threads import run_blocks
from eout.distributed.boosting.booster import ClusterBooster
from eout.distributed.boosting.loading import cut_into_pieces
from eout.distributed.boosting.shard_set import BinnedPiece, SharedConfig
from eout.distributed.boosting.worker_group import WorkerGroup
from eout.distributed.past_memory.rows import Choose
from eout.distributed.past_memory.training import AllRows, TrainingBatch, only
from eout.learners.trees.binning.binned import BYTE_BINS, check_limits, encode_rows, plan_columns, sample_rows
from eout.learners.trees.boosting.config import BoostingConfig
from eout.learners.trees.boosting.losses import TargetSums, sum_targets
from eout.learners.trees.predict.predictor import TreePredictor
from eout.model.encoder import Contrasts, Encoder, Lookup, MissingFlags, Scaled, Words
from eout.model.ensemble import BLOCK_ROWS
from eout.model.generated import Arithmetic
from eout.model.inputs import Inputs, Schema
from eout.model.member import Features, Member, Part
from eout.study.data.problem import Problem
from eout.study.families.boosting import HESSIAN_UNITS, Boosting
from eout.study.families.candidate import Step
from eout.study.features.target_encoding import INNER_FOLDS, PRIOR_ROWS, many_level_columns
from eout.study.split import Fold

# Any other term may have learned the sample's targets, so the trees must not see it on those rows.
SAFE_TERMS = Lookup, Scaled, MissingFlags, Words, Contrasts, Arithmetic
THREAD_BYTES = 10**8  # Each thread maps a shard of its own.


def scores_in_blocks(member: Member, inputs: Inputs, rows: Array, context: Context) -> Array:
    def score(start: int, stop: int) -> Array:
        return member.scores(Features(inputs.take(rows[start:stop]), context.serial()))

    return np.concatenate(run_blocks(score, max(1, len(rows)), block_rows=BLOCK_ROWS, context=context))


class TargetEncoding:
    """Does what `study.features.target_encoding` does, from sums over batches."""

    def __init__(self, problem: Problem, encoder: Encoder, seed: int) -> None:
        self.problem, self.seed = problem, seed
        self.views = [
            self._as_function(view) for view in problem.task.centred_targets(problem.y, problem.weights)
        ]
        read = {column for term in encoder.terms if isinstance(term, Lookup) for column in term.columns}
        shown = [column for column in many_level_columns(problem) if column in read]
        self.columns = np.repeat(shown, len(self.views)).astype(np.int64)
        places = [
            place
            for place, term in enumerate(encoder.terms)
            if place
            and isinstance(term, Lookup)
            and len(self.columns)
            and np.array_equal(term.columns, self.columns)
        ]
        self.place = places[-1] if places else None
        self.categories = [problem.schema.categories[column] for column in self.columns] if places else []
        self.sums = [np.zeros((2, len(column.levels) + 2, INNER_FOLDS + 1)) for column in self.categories]

    def add(self, batch: TrainingBatch, schema: Schema) -> None:
        names = [column.name for column in schema.categories]
        for position, (column, sums) in enumerate(zip(self.categories, self.sums, strict=True)):
            codes = batch.inputs.codes[:, names.index(column.name)] + 2
            cells = np.ravel_multi_index((codes, self._parts(batch)), sums[0].shape)
            for total, values in zip(
                sums, (1.0, self.views[position % len(self.views)](batch.y)), strict=True
            ):
                total += np.bincount(cells, batch.weights * values, total.size).reshape(total.shape)

    def finish(self, encoder: Encoder, mean_weight: float) -> Encoder:
        """Return the encoder with the means of all the rows in place of the sample's."""
        others = [(sums.sum(axis=2, keepdims=True) - sums) / mean_weight for sums in self.sums]
        self.means = [total / (weight + PRIOR_ROWS) for weight, total in others]
        if self.place is None:
            return encoder
        terms = list(encoder.terms)
        terms[self.place] = Lookup.of(self.columns.tolist(), [means[:, -1] for means in self.means])
        self.first = Encoder(encoder.terms[: self.place]).width
        return dataclasses.replace(encoder, terms=tuple(terms))

    def leave_own_part_out(self, X: Array, batch: TrainingBatch) -> None:
        for position, means in enumerate(self.means):
            codes = batch.inputs.codes[:, self.columns[position]] + 2
            X[:, self.first + position] = means[codes, self._parts(batch)]

    def _parts(self, batch: TrainingBatch) -> Array:
        return (uniform_hash(batch.keys.view(np.uint64) ^ np.uint64(self.seed)) * INNER_FOLDS).astype(np.intp)

    def _as_function(self, view: Array) -> Any:
        """Return what makes this view of the sample's targets from any others."""
        y = self.problem.y
        if not self.problem.n_classes:
            return np.polynomial.Polynomial.fit(y, view, 1)
        by_class = np.zeros(self.problem.n_classes)
        by_class[y] = view
        return by_class.take


@dataclass(frozen=True, kw_only=True, eq=False)
class BoostingOnAllRows(Boosting):
    """Takes from the problem that it is given only the rows to score."""

    rows: AllRows
    choose: Choose
    on_sample: Member  # The model of the sample's first fold, whose features and line are kept.

    def fit_path(
        self, problem: Problem, fold: Fold, path: Sequence[int], seed: int, context: Context
    ) -> Iterator[Step]:
        (*line, (_, encoder, _)), link = self.on_sample.parts, self.on_sample.link
        is_safe, in_analysis = (
            all(isinstance(term, SAFE_TERMS) for term in encoder.terms),
            self.rows.is_in_analysis(),
        )
        choose = self.choose if is_safe else lambda rows: self.choose(rows) & ~in_analysis(rows)
        start = Member(tuple(line), link) if line else None
        n_rows, encoder, booster = self._booster(
            self.rows.sample.problem, choose, encoder, start, seed, context
        )
        with closing(booster):
            for n_rounds in path:
                context.report(f"Fitting all {n_rows:,} rows: {self.name}, up to round {n_rounds:,}")
                booster.grow(n_rounds - booster.n_rounds, context)
                member = Member((*line, Part(1.0, encoder, booster.predictor())), link)
                yield Step(member, scores_in_blocks(member, problem.inputs, fold.assessment, context))

    def _booster(
        self,
        problem: Problem,
        choose: Choose,
        encoder: Encoder,
        start: Member | None,
        seed: int,
        context: Context,
    ) -> tuple[int, Encoder, ClusterBooster]:
        context.report(f"Reading all the rows for {self.name}")
        means = TargetEncoding(problem, encoder, seed)
        n_rows, sums, weight = self._survey(problem, choose, means, context)
        encoder, settings = means.finish(encoder, weight), self.settings
        if settings.loss in HESSIAN_UNITS:
            unit = float(sums.total / sums.weights.sum()) ** HESSIAN_UNITS[settings.loss]
            settings = dataclasses.replace(settings, l2=settings.l2 * unit)
        X = encoder.transform(problem.inputs.take(sample_rows(len(problem))), context)
        ranks, levels = cast(Lookup, encoder.terms[0]), np.zeros(encoder.width, np.int64)
        levels[: len(ranks.starts)] = np.fmax.reduceat(ranks.values, ranks.starts) + 1
        check_limits(n_rows, levels)
        columns = plan_columns(X, levels, BYTE_BINS, context)
        del X
        give_back_memory()
        is_weighted = n_rows != sums.counts.sum() or any((self.rows.table.roles.weight, problem.exposure))

        def binned(shared: SharedConfig, grown: TreePredictor | None) -> Iterator[list[Array]]:
            for batch in self.rows.batches(choose, problem.schema, context):
                X = encoder.transform(batch.inputs, context)
                means.leave_own_part_out(X, batch)
                scores = np.zeros((len(X), shared.config.n_outputs if start or grown else 0))
                if start is not None:
                    scores += start.scores(Features(batch.inputs, context))
                if grown is not None:
                    scores += grown.scores(X, context)
                codes = encode_rows([(X.__getitem__, len(X))], shared.binned().columns, context).codes
                y = batch.y.astype(np.uint16 if problem.n_classes else np.float64)
                yield [codes.T, y, batch.weights / weight, scores]

        threads = max(1, min(context.threads, context.memory_allowance() // THREAD_BYTES))
        booster = ClusterBooster(
            self.rows.client,
            BoostingConfig(settings, sums, seed, 0, False),
            columns,
            lambda group, shared, grown: _hand_out(binned(shared, grown), is_weighted, group, shared),
            dataclasses.replace(context, threads=threads),
            n_rows=n_rows,
            has_start=start is not None,
            weighted=is_weighted,
            validation_weight=0.0,
        )
        return n_rows, encoder, booster

    def _survey(
        self, problem: Problem, choose: Choose, means: TargetEncoding, context: Context
    ) -> tuple[int, TargetSums, float]:
        """Return the number of rows, the sums of their targets at a mean weight of 1, and their mean weight."""
        schema = only(problem.schema, [problem.exposure, *(column.name for column in means.categories)])
        n_rows, found = 0, []
        for batch in self.rows.batches(choose, schema, context):
            means.add(batch, schema)
            counts = batch.weights > 0
            found.append(sum_targets(batch.y[counts], batch.weights[counts], problem.n_classes))
            n_rows += len(counts)
        counts, weights, total = map(partial(np.sum, axis=0), zip(*found, strict=True))
        weight = float(weights.sum() / counts.sum())
        return n_rows, TargetSums(counts, weights / weight, total / weight), weight


def _hand_out(
    batches: Iterator[list[Array]], is_weighted: bool, group: WorkerGroup, shared: SharedConfig
) -> None:
    """Send the rows in pieces of about a shard, since each shard costs a moment in every trip."""
    waiting: list[list[Array]] = []
    first = rows_before = 0

    def send() -> None:
        nonlocal first, rows_before
        codes, y, weights, scores = map(np.concatenate, zip(*waiting, strict=True))
        waiting.clear()
        for member, span in cut_into_pieces(group.bounds, group.threads, shared.shard_rows, first, len(y)):
            training = np.flatnonzero(weights[span] > 0).astype(np.uint32)
            piece = BinnedPiece(
                rows_before,
                codes[span].T.copy(),
                y[span].copy(),
                weights[span].copy() if is_weighted else None,
                scores[span] if scores.size else np.zeros(1),
                training,
                training[:0],
            )
            group.call(member, "add", first + span.start, piece)
            rows_before += len(training)
        first += len(y)

    for batch in batches:
        if waiting and sum(len(each[1]) for each in (*waiting, batch)) > shared.shard_rows:
            send()
        waiting.append(batch)
    send()
    give_back_memory()
