"""Filling the compile cache ahead of use, by running small jobs that reach every kernel."""
