"""A study of more rows than memory holds."""
