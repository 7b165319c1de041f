"""The estimators in other tools, each by the way in that the tool documents."""

from eout.interop.onnx import register_onnx_converters
from eout.interop.shap import to_shap
from eout.interop.skops import trusted_types

__all__ = ["register_onnx_converters", "to_shap", "trusted_types"]
