"""Prediction by fitted trees."""
