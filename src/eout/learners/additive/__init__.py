"""Additive models with a few pairs: a sum of small tables, each of one or two features."""
