"""Votes and local fits over the nearest rows."""
