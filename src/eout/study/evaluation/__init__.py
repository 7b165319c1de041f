"""A finished model on rows that it has not seen: the sealed ones, a later file, or a population."""
