"""Generated tables and cells. Whatever they hold, the only exception is InputError."""

import contextlib
import datetime
import json
import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eout.core.errors import InputError
from eout.table.columns import KINDS, Column, find_ids, infer_columns
from eout.table.formulas import Guard, restore
from eout.table.inference.moments import read_moment
from eout.table.inference.numerals import read_numeral
from eout.table.keys import group_hashes, time_axis, value_codes
from eout.table.parse import parse_columns
from eout.table.read import read_table
from eout.table.readers import delimited
from eout.table.target import Target, infer_target, labelled_rows, parse_target
from tests.table.helpers import as_csv, assert_same_values, learn_column, save

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

PIECES = [
    *"0123456789.,-+/:eE%$€ '\"()\t\n;=T²٣\x00",
    "NA",
    "inf",
    "Jan",
    "2024",
    "12",
    "000",
    "kg",
    "1e308",
    "Total",
]
texts = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
numbers = st.one_of(st.floats(), st.integers(-(2**70), 2**70), st.integers(0, 30))
dates = st.dates().flatmap(lambda day: st.sampled_from([day, f"{day.day}/{day.month}/{day.year}", str(day)]))
plain = st.integers(0, 10**5).flatmap(
    lambda n: st.sampled_from([str(n), f"{n / 1000:.3f}", str(n / 8), f"{n:06}"])
)
anything = st.one_of(texts, numbers, dates, st.none(), st.booleans(), st.text(max_size=5))
kinds_of_cell = st.sampled_from([texts, numbers, dates, plain, anything])
pools = st.lists(
    kinds_of_cell.flatmap(lambda cells: st.lists(cells, min_size=1, max_size=8)), min_size=1, max_size=4
)


def rows_from(pools, n_rows, seed):
    rng = np.random.default_rng(seed)
    return [[pool[rng.integers(len(pool))] for pool in pools] for _ in range(n_rows)]


def attempt(function, *arguments, **options):
    with contextlib.suppress(InputError):
        return function(*arguments, **options)


def exercise(table):
    """Do to a table everything that a study does."""
    training, name = table.take(np.arange(0, table.n_rows, 2)), table.names[-1]
    attempt(find_ids, table, table.names)
    for overrides in [{}, *({name: kind} for kind in KINDS)]:
        for column in attempt(infer_columns, training, list(overrides or table.names), overrides) or []:
            assert Column.from_json(json.loads(json.dumps(column.to_json(), allow_nan=False))) == column
            parsed = attempt(parse_columns, table, [column])
            for values in parsed.values.values() if parsed else []:
                assert len(values) == table.n_rows
                assert column.kind not in ("number", "date") or not np.isinf(values).any()
                assert column.kind != "category" or -2 <= values.min() <= values.max() < len(column.levels)
    assert len(value_codes(table, name)) == len(group_hashes(table, name)) == len(table.cells(name))
    attempt(time_axis, table, name)
    if labelled := attempt(labelled_rows, table, name):
        rows = table.take(labelled[0])
        for task in (None, "classification", "regression"):
            if target := attempt(infer_target, rows, name, task):
                assert Target.from_json(json.loads(json.dumps(target.to_json(), allow_nan=False))) == target
                values = parse_target(rows, target)
                assert np.isfinite(values).all()
                assert not target.classes or set(values) == set(range(len(target.classes)))


@settings(max_examples=500)
@given(st.one_of(texts, st.text()))
def test_cell_parsers_take_anything(text):
    numeral, moment = read_numeral(text), read_moment(text)
    assert numeral is None or math.isfinite(numeral.value("."))
    assert moment is None or any(map(math.isfinite, moment))
    assert restore(Guard()([text])[0]) == text


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=2, max_size=9), st.sampled_from([",.", ".,", " ,", "'."])
)
def test_formatted_amounts_read_back(cents, marks):
    cells = [f"{amount / 100:,.2f} €".translate(str.maketrans(",.", marks)) for amount in cents]
    assert learn_column(cells, kind="number")[1].tolist() == [amount / 100 for amount in cents]


@given(
    st.lists(st.dates(datetime.date(1950, 1, 1), datetime.date(2049, 1, 1))),
    st.sampled_from(["%d/%m/%y", "%m-%d-%Y"]),
)
def test_formatted_dates_read_back(days, form):
    days = [datetime.date(1999, 12, 31), *days]
    seconds = learn_column([day.strftime(form) for day in days], kind="date")[1]
    assert seconds.astype("M8[s]").astype("M8[D]").tolist() == days


@settings(max_examples=100)
@given(pools, st.integers(1, 30), st.integers(0, 99))
def test_any_table_in_memory(pools, n_rows, seed):
    exercise(read_table(rows_from(pools, n_rows, seed)))


@settings(max_examples=100)
@given(pools, st.integers(0, 12), st.sampled_from(",;\t "), st.binary(max_size=3), st.integers(0, 99))
def test_any_damaged_file(tmp_path_factory, pools, n_rows, separator, damage, seed):
    data = as_csv(
        [list("abcy")[-len(pools) :], *rows_from(pools, n_rows, seed)], delimiter=separator
    ).encode()
    path = save(tmp_path_factory.getbasetemp(), data[:seed] + damage + data[seed + len(damage) :])
    attempt(read_table, path, expected=["c"], like=["b", "c", "y"], target="y")
    if table := attempt(read_table, path, expected=["y"]):
        exercise(table)


@given(
    st.lists(st.lists(plain, min_size=1, max_size=5), min_size=2, max_size=3),
    st.lists(st.one_of(texts, plain), min_size=3, max_size=3),
    st.sampled_from(",;"),
    st.integers(0, 99),
)
def test_neither_the_reader_nor_a_sealed_row_changes_the_training_rows(
    tmp_path_factory, pools, sealed, separator, seed
):
    rows = [list("abc")[: len(pools)], *rows_from(pools, 110, seed)]
    results = []
    for bulk_bytes, more in ((10**9, []), (0, []), (0, [sealed[: len(pools)]])):
        path = save(tmp_path_factory.getbasetemp(), as_csv([*rows, *more, rows[1]], delimiter=separator))
        with mock.patch.object(delimited, "BULK_BYTES", bulk_bytes):
            training = read_table(path, expected=["a"]).take(np.arange(110))
        columns = infer_columns(training, training.names, {})
        results.append((columns, parse_columns(training, columns).values))
    for columns, values in results[1:]:
        assert columns == results[0][0]
        assert_same_values(values, results[0][1])
