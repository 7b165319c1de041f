"""Printed models, worked out by hand from the very cells that the report and `eout inspect` show."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eout
from eout.api.inspection import inspect_file
from eout.model.inputs import DATE_PARTS, words_of
from eout.report.readable import model_lines, sheet_of
from tests.made_up import customers, noisy_line

QUICK = {"folds": 1, "test_size": 0}


def table_for(target):
    table = customers(400).eval("age = age + 1e9")
    table.loc[:19, "plan"] = None
    table["grade"] = pd.qcut(table.spend, 3, labels=["low", "mid", "top"]).astype(str)
    table["cover"] = np.random.default_rng(0).uniform(0.5, 2, len(table)).round(2)
    table["claims"] = np.random.default_rng(1).poisson(table.spend / 20 * table.cover)
    table["margin"] = (np.log(table.spend) - 3 + (pd.to_datetime(table.joined).dt.year - 2021)).round(3)
    return table[["age", "income", "plan", "joined", "note", target, *["cover"] * (target == "claims")]]


def new_rows(table):
    rows = table[:60].copy()
    rows.loc[20:24, "plan"], rows.loc[25:29, "age"], rows.loc[30:34, "income"] = "novel", np.nan, 1e7
    return rows


def cell_of(row, name):
    if re.search(" [-+*/] ", name):
        return eval(name, {}, row)
    column, _, part = name.partition(": ")
    if column != "joined":
        return row[column]
    seconds = np.array([pd.Timestamp(row[column]).timestamp()])
    return (DATE_PARTS[part.removesuffix(" (0 is Monday)")](seconds) if part else seconds)[0]


def number(text, name):
    return pd.Timestamp(text).timestamp() if name == "joined" else float(text)


def read_off(entries, values, row, name):
    by_entry, cell = dict(zip(entries, np.array(values, dtype=float), strict=True)), cell_of(row, name)
    nothing = 0 * np.array(values[0], dtype=float)
    if name == "note":
        true = (
            entry for entry in entries if entry.startswith("has") == (entry.split("'")[1] in words_of(cell))
        )
        return by_entry.get(next(true, None), nothing)
    if name == "plan":
        listing = (
            entry for entry in entries if ("(missing)" if pd.isna(cell) else cell) in entry.split(", ")
        )
        return by_entry.get(next(listing, "(any other)"), nothing)
    if pd.isna(cell):
        return by_entry.get("(missing)", nothing)
    known = [entry for entry in entries if entry != "(missing)"]
    points = [number(entry, name) for entry in known]
    return np.array([np.interp(cell, points, column) for column in np.array([by_entry[k] for k in known]).T])


def add_points(sheet, row, classes):
    start, *grids = sheet.grids
    total = np.array(start.rows[0][1:], dtype=float)
    for grid in grids:
        entries, values = [line[0] for line in grid.rows], [line[1:] for line in grid.rows]
        if pair := re.fullmatch(r"(.*) \(down\) by (.*) \(across\)(?:, for (.*))?", grid.title):
            across = read_off(entries, values, row, pair[1])[:, None]
            total[classes.index(pair[3]) if pair[3] else 0] += read_off(
                grid.header[1:], across, row, pair[2]
            )[0]
        else:
            total += read_off(entries, values, row, grid.title)
    return total


def add_terms(sheet, row, classes):
    [grid] = sheet.grids
    n_outputs, total = len(grid.header) - 1 - (grid.header[-1] == "standard error"), 0.0
    for (term, *cells), note in zip(grid.rows, grid.notes, strict=True):
        name, _, says = term.replace(",", "").partition(" ")
        if says.startswith("per"):
            mean, *bounds = map(float, re.findall(r"-?\d[\d.e+-]*", note))
            value = mean if pd.isna(row[name]) else cell_of(row, name) / (86400 if "day" in says else 1)
            value = np.clip(value, *bounds) if bounds else value
        elif says.startswith("has the word"):
            value = says.split()[-1] in words_of(row[name])
        elif says.startswith("is missing"):
            value = pd.isna(row[name])
        else:
            value = term == "(intercept)" or says == f"is {row[name]}"
        total += value * np.array(cells[:n_outputs], dtype=float)
    return total


def through_the_link(total, sheet, row):
    rules = " ".join(sheet.rules)
    if "probability" in rules:
        odds = np.exp(total if len(total) > 1 else np.append(0, total))
        return odds / odds.sum()
    if found := re.search(r"exp\(sum\)(?: - ([^,]+))?", rules):
        total = np.exp(np.minimum(total, float(re.search(r"capped at (\S+\d)", rules)[1]))) - float(
            found[1] or 0
        )
    if found := re.search(r"below (\S+) is raised", rules):
        total = np.maximum(total, float(found[1]))
    return total[0] * (row["cover"] if "multiply it by 'cover'" in rules else 1)


@pytest.mark.parametrize(
    ("family", "target"),
    [
        *(("points", target) for target in ("churn", "grade", "claims")),
        *(("additive", target) for target in ("churn", "spend", "margin")),
        *(("equation", target) for target in ("churn", "spend", "grade", "claims")),
    ],
)
def test_the_printed_numbers_add_up_to_the_prediction(family, target):
    table = table_for(target)
    options = {"churn": {"positive": "no"}, "claims": {"exposure": "cover", "task": "count"}}.get(target, {})
    result = eout.learn(table, target, models=[family], **options, **QUICK)
    sheet, rows, classes = sheet_of(result.to_dict()), new_rows(table), result.to_dict()["classes"]
    add = add_terms if family == "equation" else add_points
    by_hand = np.array(
        [through_the_link(add(sheet, row, classes), sheet, row) for row in rows.to_dict("records")]
    )
    if classes:
        assert_allclose(
            by_hand[:, :: -1 if target == "churn" else 1], result.model.predict_proba(rows), atol=3e-4
        )
    else:
        assert_allclose(by_hand, result.model.predict(rows), rtol=5e-4, atol=5e-4)
    assert by_hand.std(axis=0).min() > 0.05


def test_a_ratio_gets_a_table_of_its_own():
    table = pd.DataFrame(np.random.default_rng(0).lognormal(size=(600, 3)), columns=["debt", "pay", "age"])
    table["y"] = np.sin(2 * np.log(table.debt / table.pay)) + 0.05 * noisy_line(seed=3).x0
    result = eout.learn(table, "y", models=["points"], **QUICK)
    sheet = sheet_of(result.to_dict())
    assert "debt / pay" in [grid.title for grid in sheet.grids]
    by_hand = [add_points(sheet, row, None)[0] for row in table[:50].to_dict("records")]
    assert_allclose(by_hand, result.model.predict(table[:50]), atol=1e-4)


def fits(test, row):
    if found := re.fullmatch(r"(.*) (<=|>) (.*?)( or missing)?", test):
        cell, cut = cell_of(row, found[1]), number(found[3], found[1])
        return bool(found[4]) if pd.isna(cell) else (cell <= cut) == (found[2] == "<=")
    name, verb, rest = test.split(" ", 2)
    if name == "note":
        return (rest.strip("'") in words_of(row[name])) == (verb == "has")
    if rest.endswith("missing"):
        return pd.isna(row[name]) == (rest == "missing")
    return rest == "anything else" or ("(missing)" if pd.isna(row[name]) else row[name]) in rest.split(" or ")


@pytest.mark.parametrize("target", ["churn", "margin", "grade"])
def test_following_the_printed_tree_gives_the_prediction(target):
    table = table_for(target)
    result = eout.learn(table, target, models=["tree"], prefer="readable", **QUICK)
    sheet, rows, by_hand = sheet_of(result.to_dict()), pd.concat([new_rows(table), table]), []
    for row in rows.to_dict("records"):
        depth = 0
        for (test, *cells), own in zip(sheet.grids[0].rows, sheet.depths, strict=True):
            if own == depth and fits(test, row):
                depth += 1
                if cells[0]:
                    by_hand.append(list(map(float, cells)))
                    break
    predicted = (
        result.model.predict(rows)[:, None] if target == "margin" else result.model.predict_proba(rows)
    )
    assert max(sheet.depths) > 0
    assert_allclose(by_hand, predicted[:, -len(by_hand[0]) :], atol=1e-4)


@pytest.mark.parametrize("kind", ["number", "classes", "counts", "groups"])
def test_standard_errors_match_statsmodels(kind):
    formulas = pytest.importorskip("statsmodels.formula.api")
    from statsmodels.api import families

    table, rng = noisy_line(800, classes=kind == "classes"), np.random.default_rng(5)
    table["x0"] *= 40
    options, fit = {}, {"cov_type": "HC0"}
    if kind == "counts":
        table["y"], options = rng.poisson(np.exp(table.y / 3)), {"task": "count"}
    if kind == "groups":
        table["site"] = np.arange(800) // 8
        table["y"] += rng.normal(size=100)[table.site]
        options, fit = {"group": "site"}, {"cov_type": "cluster", "cov_kwds": {"groups": table.site}}
    family = {"classes": families.Binomial, "counts": families.Poisson}.get(kind, families.Gaussian)
    peer = formulas.glm("y ~ x0 + x1 + x2", table, family=family()).fit(**fit)
    terms = eout.learn(table, "y", models=["equation"], **options, **QUICK).to_dict()["coefficients"]["terms"]
    assert_allclose([term["weights"][0] for term in terms], peer.params[1:], rtol=0.01)
    assert_allclose([term["standard_error"] for term in terms], peer.bse[1:], rtol=0.01)


def test_terms_that_were_picked_get_no_standard_errors():
    table = noisy_line(300).join(
        pd.DataFrame(np.random.default_rng(1).normal(size=(300, 45))).add_prefix("noise")
    )
    result = eout.learn(table, "y", models=["equation"], prefer="readable", test_size=0)
    terms = result.to_dict()["coefficients"]["terms"]
    assert {term["column"]: term["standard_error"] for term in terms} == dict.fromkeys(["x0", "x1", "x2"])
    assert "the terms were picked" in " ".join(model_lines(result.to_dict()))


@pytest.mark.parametrize("family", ["points", "additive", "equation", "small_tree"])
def test_no_rare_label_is_printed(family, tmp_path):
    table, rng = noisy_line(400), np.random.default_rng(0)
    table["who"] = [f"rare{row // 5}" if row < 200 else f"<b>common{row % 2}" for row in range(400)]
    table["y"] += 9 * (table.who == "<b>common1") + np.where(
        table.index < 200, 5 * rng.normal(size=80).repeat(5), 0
    )
    result = eout.learn(table, "y", models=[family], out=tmp_path, **QUICK)
    printed, page = "\n".join(model_lines(result.to_dict())), (tmp_path / "report.html").read_text("utf-8")
    assert "rare0" in result.model.schema.categories[0].levels
    assert "<b>common1" in printed and printed in inspect_file(tmp_path / "model.eout", False)
    assert "&lt;b&gt;common1" in page and not re.search(r"rare\d|<b>common", page)
    assert not re.search(r"rare\d", printed + (tmp_path / "result.json").read_text("utf-8"))


def test_a_study_says_what_readability_costs():
    table = noisy_line(300, n_columns=5, noise=0.02).eval("y = y ** 2 - 9")  # Every pair interacts.
    result = eout.learn(table, "y", test_size=0, folds=1)
    found = result.to_dict()["readability"]
    assert 0 < found["low"] < found["cost"] < found["high"]
    assert re.search(r"% worse \([\d,]+ to [\d,]+\) than the chosen", " ".join(str(result).split()))


def test_a_readable_model_needs_no_second_model_and_no_other_column():
    table = noisy_line(600).assign(idle=np.random.default_rng(9).normal(size=600))
    table["y"] = (
        5 * (table.x0 > 0) + table.idle.sample(frac=1, random_state=0).to_numpy() * np.exp(table.x1) / 9
    )
    result = eout.learn(table, "y", prefer="readable", **QUICK)
    assert (
        result.to_dict()["chosen"]["name"] == "small tree"
        and result.to_dict()["readability"]["high"] is not None
    )
    assert result.model.conformal_interval.scale_model is None
    assert_allclose(
        result.model.predict_interval(table.drop(columns="idle")), result.model.predict_interval(table)
    )
