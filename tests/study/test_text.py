"""Texts in any script: their n-grams, what is learned from them, and the words that are named."""

import dataclasses
import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import eout
from eout.core.context import Context
from eout.learners.sparse_softmax import CONSTANT, fit_softmax
from eout.model.inputs import Schema
from eout.model.ngrams import count_ngrams
from eout.model.texts import texts_of, with_texts
from eout.model.words import split_words
from eout.study.features.text import text_scores
from tests.made_up import prepared
from tests.model.reader import Reader, ngram_counts

FILLERS = ["the", "film", "plot", "was", "very", "actor", "music", "scene", "story", "and", "this", "end"]


def problem_of(table):
    return prepared(table, "y").problem


def reviews(n_rows, seed=0):
    """The label lies only in the order of two words."""
    rng = np.random.default_rng(seed)
    y = rng.choice(["liked", "disliked"], n_rows)
    keys = np.where(y == "liked", "good not bad", "bad not good")
    return pd.DataFrame({"review": [" ".join([*rng.choice(FILLERS, 7), key]) for key in keys], "y": y})


def error(model, table):
    return np.mean(np.asarray(model.predict(table.drop(columns="y"))) != table.y)


@given(
    st.lists(st.text(st.sampled_from("aAéß7 .\n_दिलอร่语か😀\u0301\ufe0f𠀀") | st.characters()), max_size=4)
)
def test_ngrams_are_those_that_the_manual_describes(texts):
    found = [Counter() for _ in texts]
    [(hashes, rows, counts, _)] = count_ngrams(np.array(texts, dtype=object), 30, 12)
    for each, row, count in zip(hashes.tolist(), rows, counts, strict=True):
        found[row][each] = count
    assert found == [ngram_counts(text, 30, 12) for text in texts]


def test_marks_stay_inside_their_words():
    assert split_words("दिल, दाल! Cafe\u0301 中文") == ["दिल", "दाल", "café", "中", "文"]


@pytest.mark.parametrize(
    ("language", "words"),
    [("english", {"good", "bad"}), ("hindi", {"दिल", "दाल"}), ("thai", {"อร่อย", "สกปรก"})],
)
def test_a_telling_word_is_learned_and_named_in_any_script(data, language, words):
    table = pd.read_csv(data / "faults" / "indic-and-thai-words" / f"{language}.csv")
    result = eout.learn(table[:-100], target="y", test_size=0)
    assert error(result.model, table[-100:]) <= 0.01
    assert words <= {word["word"] for entry in result.to_dict()["words"] for word in entry["words"]}


def test_format_1_still_ends_words_at_marks():
    schema = problem_of(reviews(60)).schema.to_json() | {"words": [["review", "द"], ["review", "दिल"]]}
    for is_old in True, False:
        inputs = Schema.from_json(schema | {"marks_end_words": is_old}).inputs(
            {"review": np.array(["दिल"])}, 1
        )
        assert inputs.words.tolist() == [[is_old, not is_old]]


@pytest.mark.parametrize("family", ["linear", "boosting"])
def test_word_order_is_learned_beside_other_columns_and_saved(family, tmp_path):
    table = reviews(400).assign(stars=np.random.default_rng(1).normal(size=400))
    table.loc[3, "review"] = None
    eout.learn(table[:300], target="y", models=[family]).save(tmp_path / "out")
    model, new = eout.load(tmp_path / "out" / "model.eout"), table[300:]
    assert error(model, new) <= 0.02
    reader, rows = Reader(tmp_path / "out" / "model.eout"), new[:3].drop(columns="y")
    np.testing.assert_allclose(
        [reader.predict(row)[1] for row in rows.to_dict("records")], model.predict_proba(rows), atol=1e-5
    )


def test_a_number_is_learned_from_a_small_table_of_text():
    table = reviews(140)
    table["y"] = (table.y == "liked") * 5 + np.random.default_rng(0).normal(size=140) / 10
    model = eout.learn(table[:40], target="y").model
    assert np.abs(np.asarray(model.predict(table[40:][["review"]])) - table.y[40:]).mean() < 1


def test_no_word_of_under_ten_rows_is_named_or_stored(tmp_path):
    table = reviews(200)
    liked = table.index[table.y == "liked"]
    table.loc[liked[:9], "review"] = table.review[liked[:9]].str[:-12] + "zebediah zebediah"
    table.loc[liked[9:39], "review"] = table.review[liked[9:39]].str[:-12] + "splendid"
    result = eout.learn(table, target="y", test_size=0)
    result.save(tmp_path / "out")
    for shown in (
        str(result),
        *((tmp_path / "out" / n).read_text("utf-8") for n in ("result.json", "report.html")),
    ):
        assert "splendid" in shown
        assert "zebediah" not in shown
    assert "zebediah" not in {word for _, word in result.model.schema.words}


def test_a_row_has_no_part_in_the_score_that_trees_see_for_it():
    problem = problem_of(reviews(100))
    analysis, assessment = problem.folds[0]
    y, row = problem.y.copy(), analysis[:1]
    y[assessment] = 1 - y[assessment]
    usual, changed = (
        text_scores(p, analysis, Context())[1] for p in (problem, dataclasses.replace(problem, y=y))
    )
    np.testing.assert_allclose(np.abs(usual(slice(None))), np.abs(changed(slice(None))), atol=1e-6)
    y[row] = 1 - y[row]
    changed = text_scores(dataclasses.replace(problem, y=y), analysis, Context())[1]
    np.testing.assert_allclose(np.abs(usual(row)), np.abs(changed(row)), atol=1e-4)


def test_dual_ascent_reaches_the_optimum_that_scikit_learn_finds():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 15)) * (rng.random((120, 15)) < 0.3) / 2
    y, weights = (X[:, :4] + rng.normal(size=(120, 4)) / 5).argmax(axis=1), rng.integers(3, size=120) * 1.0
    coef, intercept = fit_softmax(sparse.csr_array(X), y, weights, 4, 0.2, 0, Context(), 1e-9, 200)
    peer = LogisticRegression(C=5, fit_intercept=False, tol=1e-10, max_iter=1000)
    peer.fit(np.c_[X, np.full(120, CONSTANT)], y, weights)
    np.testing.assert_allclose(np.c_[coef, intercept / CONSTANT], peer.coef_, atol=2e-3)


def test_many_classes_are_learned():
    rng = np.random.default_rng(0)
    y = rng.choice(FILLERS, 400)
    table = pd.DataFrame({"review": reviews(400).review + [f" about {label}s today" for label in y], "y": y})
    assert error(eout.learn(table[:300], target="y").model, table[300:]) <= 0.02


def test_texts_follow_their_rows():
    words = with_texts(np.eye(3, dtype=bool), np.array([["a"], ["b"], ["c"]], dtype=object))
    moved = pickle.loads(pickle.dumps(np.concatenate([words[[2, 0]], words[1:2]])))
    assert texts_of(moved).ravel().tolist() == ["c", "a", "b"]
