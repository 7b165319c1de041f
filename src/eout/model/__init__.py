"""A fitted pipeline as plain arrays: prediction and the model file."""
