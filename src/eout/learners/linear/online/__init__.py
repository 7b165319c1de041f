"""Gradient descent and the perceptron."""
