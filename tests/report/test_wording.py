import pytest

import eout
from eout.report import figures, sentences
from eout.report.page import render_page
from tests.made_up import noisy_line


def test_a_threshold_from_the_table_flags_the_rows_that_it_says_even_among_ties():
    train, test = (noisy_line(400, 1, seed, classes=True).round() for seed in (0, 1))
    model = eout.learn(train, "y", test_data=test, models=["linear"], positive=1).model
    chances, page = model.predict_proba(test)[:, 1], render_page(model.result)
    points = figures.thresholds(model.result["charts"]["ranking"])
    assert len(points) > 2
    for point in points:
        flagged = chances >= float(text := figures.threshold_text(point["threshold"]))
        assert f">{text}</td>" in page
        assert (flagged.mean(), test.y[flagged].mean()) == pytest.approx((point["share"], point["precision"]))


def test_the_ladder_says_which_models_saw_only_a_sample():
    ladder = [
        {"name": "linear", "status": "finished", "rows": 150_000},
        {"name": "forest", "status": "dropped", "rows": 20_000},
        {"name": "boosting", "status": "finished", "rows": 800_000},
    ]
    notes = [sentences.ladder_note(line, {"ladder": ladder, "chosen": ladder[0]}) for line in ladder]
    assert notes == ["chosen, fitted on 150,000 rows", "dropped early", ""]


def test_the_threshold_is_stated_without_a_test_score_too():
    table = noisy_line(200, classes=True)
    result = eout.learn(table, "y", cost=(3, 1), models=["linear"], keep_sealed=True)
    assert "from a probability of 0.25 up" in " ".join(str(result).split())
