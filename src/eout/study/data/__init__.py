"""The training rows: which they are, and how candidates see them."""
