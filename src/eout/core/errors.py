"""The exceptions that eout raises on purpose."""

ALL_WEIGHTS_ZERO = "Every sample weight is zero; at least one weight must be non-zero."


class InputError(ValueError):
    """The data or the call is wrong. The message says how, in words meant for the user."""


class Stopped(Exception):
    """Work ended early, because it was cancelled or ran past its deadline."""
