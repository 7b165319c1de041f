"""What a study will hold in memory, worked out before it reads a column."""

from eout.core.context import Context
from eout.study.problem import LARGE_ROWS
from eout.study.thinning import MATRIX_CELLS

# Bytes. A cell is kept packed, and twice more as a bin for the trees.
CELL = 4 + 2
# The target, weight, unit, fold and place in the table; a booster's scores, order and gradients; scratch.
ROW = 5 * 8 + 40 + 30
CLASS_ROW = 8 + 6  # Each class has a score for every row, and predictions of the validation rows.
FEATURE = 4 + 4  # The matrix of one candidate, and the rows that it is built from.


def require_room(n_rows: int, n_columns: int, n_classes: int, n_workers: int, context: Context) -> None:
    """Refuse a study that cannot fit, here and in `n_workers` more processes.

    On a smaller table each matrix is checked as it is built.
    """
    if n_rows <= LARGE_ROWS:
        return
    matrix = (1 + n_workers) * FEATURE * max(MATRIX_CELLS, LARGE_ROWS * n_columns)
    per_row = (1 + n_workers) * (CELL * n_columns + ROW + CLASS_ROW * max(0, n_classes - 2))
    n_fitting = max(0, 0.9 * (context.memory_allowance() - matrix) / per_row)
    sample = f"a random sample of about {float(f'{n_fitting:.1g}'):,.0f} rows" if n_fitting else "fewer rows"
    advice = (
        f"Learn from {sample}, or leave columns out with --drop; `eout evaluate` can then test the model "
        "on any number of other rows. To fit one model to them all, give an estimator a Dask array."
    )
    if n_workers:
        advice = "Each local worker holds the table: lower --jobs, or leave out --scheduler, since threads share it."
    job = f"A study of {n_rows:,} rows by {n_columns:,} columns"
    context.require_memory(n_rows * per_row + matrix, job, advice)
