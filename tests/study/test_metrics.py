import numpy as np
import pytest
from sklearn import metrics as reference

from eout.tasks import METRICS
from eout.tasks.decision import Decision
from eout.tasks.metrics import Outcomes, Undefined

rng = np.random.default_rng(0)
Y = rng.integers(0, 2, 400)
P = (0.3 * Y + 0.7 * rng.uniform(0.01, 0.99, 400)).round(2)
W = rng.uniform(0.5, 2, 400)
REFERENCES = {
    "error_rate": lambda w: reference.zero_one_loss(Y, P > 0.5, sample_weight=w),
    "balanced_error": lambda w: 1 - reference.balanced_accuracy_score(Y, P > 0.5, sample_weight=w),
    "auc": lambda w: reference.roc_auc_score(Y, P, sample_weight=w),
    "f1": lambda w: reference.f1_score(Y, P > 0.5, sample_weight=w),
    "log_loss": lambda w: reference.log_loss(Y, P, sample_weight=w),
    "brier": lambda w: reference.brier_score_loss(Y, P, sample_weight=w),
    "average_precision": lambda w: reference.average_precision_score(Y, P, sample_weight=w),
    "ks": lambda w: np.abs(np.subtract(*reference.roc_curve(Y, P, sample_weight=w)[:2])).max(),
    "macro_f1": lambda w: reference.f1_score(Y, P > 0.5, sample_weight=w, average="macro"),
    "macro_auc": lambda w: reference.roc_auc_score(Y, P, sample_weight=w),
    "rmse": lambda w: reference.root_mean_squared_error(Y, P, sample_weight=w),
    "mae": lambda w: reference.mean_absolute_error(Y, P, sample_weight=w),
}


@pytest.mark.parametrize("name", REFERENCES)
def test_value_and_influence_match_scikit_learn(name):
    predicted = P if name in ("rmse", "mae") else np.column_stack([1 - P, P])
    score = METRICS[name].score(Outcomes(Y, predicted, W, Decision(1)))
    assert score.value == pytest.approx(REFERENCES[name](W))
    for row in range(6):
        nudged = W * (1 + 1e-5 * (np.arange(400) == row))
        assert (REFERENCES[name](nudged) - score.value) / 1e-5 == pytest.approx(
            score.influence[row], abs=1e-7
        )


def test_auc_of_one_class_is_undefined():
    with pytest.raises(Undefined, match="positive class"):
        METRICS["auc"].score(Outcomes(np.zeros(3, int), np.full((3, 2), 0.5), np.ones(3)))
