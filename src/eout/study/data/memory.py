"""What a study will hold in memory, worked out before it is needed."""

from eout.core.context import Context
from eout.study.data.problem import LARGE_ROWS, Problem
from eout.study.data.subsampling import MATRIX_CELLS

NEGLIGIBLE = 2**24
MOST_OUTPUT_CELLS = 2**22
# Bytes. A cell is kept packed, and twice more as a bin for the trees.
CELL = 4 + 2
# The target, weight, unit, fold and place in the table; a booster's scores, order and gradients; scratch.
ROW = 5 * 8 + 40 + 30
CLASS_ROW = 8 + 6  # Each class has a score for every row, and predictions of the validation rows.
FOLD_ROW = 8 + 16  # A further fold lists every row, and each candidate predicts more of them.
UNPACKED_CELL = 8 + 8
FEATURE = 4 + 4  # The matrix of one candidate, and the rows that it is built from.


def has_large_outputs(problem: Problem) -> bool:
    """Say whether there are so many classes that predictions of all the rows, by every model, would fill memory."""
    return len(problem) * problem.n_classes > MOST_OUTPUT_CELLS


def require_room(
    n_rows: int,
    n_inputs: float,
    context: Context,
    *,
    n_classes: int = 0,
    n_folds: int = 1,
    n_workers: int = 0,
) -> None:
    """Refuse a study that cannot fit, here and in `n_workers` more processes."""
    if n_rows > LARGE_ROWS:
        matrix = FEATURE * max(MATRIX_CELLS, LARGE_ROWS * n_inputs)
        per_row = CELL * n_inputs + ROW + CLASS_ROW * max(0, n_classes - 2) + FOLD_ROW * (n_folds - 1)
    else:  # Each matrix is checked as it is built.
        matrix, per_row = 0, UNPACKED_CELL * n_inputs
    matrix, per_row = (1 + n_workers) * matrix, (1 + n_workers) * max(1, per_row)
    if (needed := n_rows * per_row + matrix) < NEGLIGIBLE:
        return
    n_fitting = max(0, 0.9 * (context.memory_allowance() - matrix) / per_row)
    sample = f"a random sample of about {float(f'{n_fitting:.1g}'):,.0f} rows" if n_fitting else "fewer rows"
    advice = (
        f"Learn from {sample}, or leave columns out with --drop; `eout evaluate` can then test the model "
        "on any number of other rows. To fit one model to them all, give an estimator a Dask array."
    )
    if n_workers:
        advice = "Each local worker holds the table: lower --jobs, or leave out --scheduler, since threads share it."
    job = f"A study of {n_rows:,} rows by {n_inputs:,.0f} columns"
    context.require_memory(needed, job, advice)
