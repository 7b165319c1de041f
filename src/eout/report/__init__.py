"""Text and HTML from a plain result."""
