"""Multilayer perceptrons with embeddings of numbers and categories, several members at a time."""
