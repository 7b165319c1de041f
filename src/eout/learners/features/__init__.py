"""The loops behind the feature transformers."""
