"""Bounds and intervals: pure functions."""
