"""The exceptions that eout raises on purpose."""


class InputError(ValueError):
    """The data or the call is wrong. The message says how, in words meant for the user."""


class Stopped(Exception):
    """Work ended early, because it was cancelled or ran past its deadline."""
