"""Columns as small whole numbers."""
