"""The benchmarks' rules: who the rival is, what counts, and that the manual shows what was recorded."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import accuracy, records, render
from benchmarks.races import Race
from benchmarks.shapes.__main__ import draw_cases
from benchmarks.shapes.catalog import ENTRIES
from benchmarks.shapes.data import SHAPES


def race(is_stand_in=False, **results):
    figures = {who: {"seconds": seconds, "loss": loss} for who, (seconds, loss) in results.items()}
    return Race("Ridge/tall/fit", "9 x 2", 0.01, is_stand_in, figures)


def test_the_rival_is_the_fastest_peer_that_is_as_good():
    assert race(eout=(1, 1), sloppy=(0.5, 2), quick=(3, 1.005), slow=(9, 1)).rival == "quick"


def test_no_peer_is_stopped_until_one_is_as_good():
    assert race(eout=(1, 1), sloppy=(2, 2)).hopeless() == np.inf
    assert 2 < race(eout=(1, 1), good=(2, 1)).hopeless() < np.inf


def test_the_summary_is_a_median_without_stand_ins_or_worse_losses():
    fair = [race(eout=(1, 1), peer=(seconds, 1)) for seconds in (0.5, 3, 100)]
    others = [race(True, eout=(1, 1), peer=(50, 1)), race(eout=(1, 2), peer=(50, 1)), race(eout=(1, 1))]
    assert render.speed_summary({"all": fair + others}).endswith("| **3.0x** | 1.8 to 51.5 | 3 | 1 | 1 | 3 |")
    assert [each.marked_speed_up() for each in others[:2]] == ["50‡", "50†"]


def test_a_run_resumes_with_its_seed_and_renders_what_it_has(tmp_path):
    file, done = tmp_path / "shapes.jsonl", race(eout=(1, 1), peer=(4, 1))
    records.Record(file, 7).add(done.as_case())
    resumed = records.Record(file, None)
    assert resumed.seed == 7
    assert [Race(**case) for case in resumed.cases] == [done]
    blocks = render.blocks(tmp_path)
    assert "**4.0x**" in blocks["speed-summary"]
    assert blocks["accuracy-summary"] == render.NOTHING
    with pytest.raises(SystemExit, match="differs in seed"):
        records.Record(file, 8)


def test_the_seed_decides_the_cases_and_a_larger_sample_extends_a_smaller():
    def cases(n_shapes, seed):
        drawn = draw_cases(list(ENTRIES), list(SHAPES), n_shapes, seed)
        return [(entry.name, shape, entry.size(shape, seed)) for entry, shape in drawn]

    assert [name for name, *_ in cases(1, 0)] == list(ENTRIES)
    assert cases(3, 0)[: len(ENTRIES)] == cases(1, 0) != cases(1, 1)


@pytest.mark.parametrize("role", [None, "group", "time"])
def test_held_out_rows_share_no_unit_with_the_rest(role):
    days = pd.date_range("2020-01-01", periods=100).astype(str)
    table = pd.DataFrame({"day": np.random.default_rng(0).permutation(np.repeat(days, 3))})
    is_test = accuracy.held_out(table, {"group": None, "time": None, role: "day"}, seed=0)
    assert is_test.mean() == 0.25
    assert set(table.day[is_test]).isdisjoint(table.day[~is_test])
    assert (table.day[is_test].min() > table.day[~is_test].max()) == (role == "time")


def test_log_loss_follows_the_order_of_classes_and_survives_an_unseen_one():
    loss = accuracy.log_loss(np.array(["a", "c"], object), ["b", "a"], np.array([[0.2, 0.8], [0.5, 0.5]]))
    assert loss == pytest.approx(-np.log([0.8, accuracy.LEAST_CHANCE]).mean())


@pytest.mark.parametrize("page", render.PAGES, ids=lambda page: page.name)
def test_the_manual_shows_the_recorded_results(page):
    text = page.read_text("utf-8")
    assert render.filled(text, render.blocks(render.RESULTS)) == text, "Run `make bench-docs`."
