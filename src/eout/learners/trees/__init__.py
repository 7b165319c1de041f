"""Trees on binned columns.

`binning` makes the bins, `grower` orders the splits, and `flat` holds the result. `cart` grows one tree or a
forest, `boosting` and `adaboost` grow their ensembles, and `predict` applies any of them.
"""
