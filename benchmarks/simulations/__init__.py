"""Seeded simulations that hold the study to its promises. Run `python -m benchmarks.simulations --help`."""

import logging


def silence_notes() -> None:
    logging.getLogger("eout").setLevel(logging.ERROR)
