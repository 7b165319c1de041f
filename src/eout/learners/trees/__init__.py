"""Trees on binned columns.

Shared: `binning`, `columns` and `sparse` make the bins, `grower` orders the splits, and `flat` is the result.
One tree and forests: `cart` drives `tally`, `impurity`, `medians` and `pruning`; `forest` repeats it.
Boosting: `boosting` and `recipe` set up `rounds`, whose `team` follows `planning` over `histograms`, `gains`,
`losses` and `quantiles`. `cluster` has Dask workers do the same steps.
Prediction: `predictor` chooses `walk` or `sweep`.
"""
