"""The candidates of each family, as thin adapters from a problem to a learner."""
