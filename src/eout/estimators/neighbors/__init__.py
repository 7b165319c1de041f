"""Neighbours and local regression as estimators."""
