"""What skops, and so MLflow's default format, must be told to trust before it loads an estimator."""

from typing import Any


def trusted_types(model: Any) -> list[str]:
    """Return the names of the types in a model of your own making that skops does not trust by itself.

    The model may be a pipeline. The list is for MLflow's `skops_trusted_types`, or skops's `trusted`.
    """
    import skops.io

    return skops.io.get_untrusted_types(data=skops.io.dumps(model))
