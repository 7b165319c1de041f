"""Every estimator beside its peers, on shapes of data that nothing was tuned for."""
