"""Trees, bagging and boosting as estimators."""
