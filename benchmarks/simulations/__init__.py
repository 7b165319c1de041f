"""Seeded simulations that hold the study to its promises. Run `python -m benchmarks.simulations --help`."""
