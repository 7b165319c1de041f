"""The rows that give an error rate to within 0.02, by statsmodels' normal approximation."""

from statsmodels.stats.proportion import samplesize_confint_proportion

print(samplesize_confint_proportion(0.5, 0.02))
