"""Linear estimators and the transformers that feed them."""
