"""Data and textbook formulas for the tests of the linear classifiers."""

import numpy as np
from scipy.special import log_softmax


def classes_data(n_rows, n_features, n_classes=2, seed=0, strength=1.5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features)) + 0.5 * rng.normal(size=(n_rows, 1))
    scores = X @ rng.normal(size=(n_features, n_classes)) * strength / np.sqrt(n_features)
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def log_probabilities(model, X):
    scores = X @ model.coef_.T.astype(float) + model.intercept_
    return log_softmax(np.hstack([0 * scores, scores]) if scores.shape[1] == 1 else scores, axis=1)


def objective(model, X, y, C=1.0, l1_ratio=0.0, weights=1.0):
    loss = -(log_probabilities(model, X)[np.arange(len(y)), y] * weights).sum()
    return loss + (l1_ratio * np.abs(model.coef_).sum() + (1 - l1_ratio) * (model.coef_**2).sum() / 2) / C


def optimality_gap(model, X, y, C=1.0, l1_ratio=0.0):
    """Return the largest violation of the optimality conditions, per row and unit of its column."""
    slopes = np.exp(log_probabilities(model, X)) - np.eye(len(model.classes_))[y]
    slopes, w = slopes[:, -len(model.coef_) :], model.coef_
    gradient = slopes.T @ X + (1 - l1_ratio) * w / C
    excess = np.where(w != 0, np.abs(gradient + l1_ratio * np.sign(w) / C), np.abs(gradient) - l1_ratio / C)
    worst = (excess / (np.sqrt((X**2).mean(axis=0)) + 0.1)).max()
    return max(worst, model.fit_intercept * np.abs(slopes.sum(axis=0)).max()) / len(y)
