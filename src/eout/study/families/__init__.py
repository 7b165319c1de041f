"""The candidates: what one is, the portfolio, and each family as a thin adapter from a problem to a learner."""
