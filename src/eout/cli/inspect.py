"""`eout inspect`."""

from eout.cli.options import AsJson, ModelPath


def inspect(model: ModelPath, as_json: AsJson = False) -> None:
    """Say what a model file needs, what it predicts, how it was made and what its test promised."""
    from eout.api.inspection import inspect_file

    print(inspect_file(model, as_json))
