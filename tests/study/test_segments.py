import numpy as np
import pandas as pd
import pytest

import eout
from eout.study.evaluation.cuts import Cut
from eout.table.columns import Column


def scored(n_rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.normal(size=n_rows), "region": rng.choice(list("NESW"), n_rows)})
    table.loc[:8, "region"] = "Jo's farm"
    noise = rng.normal(size=n_rows) * table.region.map({"W": 2, "Jo's farm": 50}).fillna(1)
    return table.assign(y=3 * table.x + noise, guess=3 * table.x)


def test_each_segment_is_scored_as_its_rows_alone_would_be_and_small_ones_are_not_named():
    table = scored()
    card = eout.score(table, "y", "guess", by="region")
    asked = {each["segment"]: each for each in card.to_dict()["segments"] if each["asked"]}
    assert sorted(asked) == list("ENSW") and "farm" not in f"{card}{card.to_dict()}"
    [alone] = eout.score(table[table.region == "W"], "y", "guess").to_dict()["scores"]
    assert [asked["W"][key] for key in ("rows", "estimate", "low", "high")] == pytest.approx(
        [alone[key] for key in ("rows", "estimate", "low", "high")]
    )


@pytest.mark.parametrize("options", [{}, {"keep_sealed": True}])
def test_a_study_scores_segments_and_finds_the_weak_one(options):
    table = scored()[9:].drop(columns="guess")
    result = eout.learn(table, "y", by="x", models=["linear"], **options)
    found = result.to_dict()
    asked = [each for each in found["segments"] if each["asked"]]
    assert (
        len(asked) == 5
        and sum(each["rows"] for each in asked) == found["rows"]["train" if options else "test"]
    )
    assert [(each["column"], each["segment"]) for each in found["segments"] if each["worse"]] == [
        ("region", "W")
    ]
    assert "Clearly worse where 'region' is W" in str(result)


@pytest.mark.parametrize("group", [None, "key"])
def test_a_search_of_many_segments_seldom_names_one_by_chance(group):
    def is_fooled(seed):
        rng, key = np.random.default_rng(seed), np.arange(500) // (10 if group else 1)
        table = {f"x{n}": rng.normal(size=500)[key] for n in range(15)}
        table |= {
            "y": rng.normal(size=500)[key] + rng.normal(0, 0.3, 500),
            "guess": np.zeros(500),
            "key": key,
        }
        return bool(eout.score(table, "y", "guess", group=group).to_dict()["segments"])

    assert sum(map(is_fooled, range(25))) <= 2


@pytest.mark.parametrize("seed", range(4))
def test_ranges_hold_what_their_names_say(seed):
    rng = np.random.default_rng(seed)
    values = rng.lognormal(size=300) * 10.0 ** rng.integers(-6, 9) * (rng.random(300) < 1 - 0.28 * seed)
    cut = Cut.of(Column("x", "number"), values)
    edges = [float(label.rpartition("under ")[2].replace(",", "")) for label in cut.labels[:-1]]
    assert (cut.codes(values) == np.digitize(values, edges)).all() and len(np.unique(cut.codes(values))) > 1
