"""Learning without labels: how many clusters there are and what they are like, and mixed recordings."""
