"""A module per family. Each has a list, WORKLOADS."""
