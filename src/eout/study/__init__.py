"""Seal, try models from simple to complex, choose, and test once."""
