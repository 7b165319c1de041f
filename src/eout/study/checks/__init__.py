"""Checks on the training rows. Each returns findings."""
