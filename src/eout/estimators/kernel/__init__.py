"""Kernel machines as estimators."""
