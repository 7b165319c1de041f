"""A real package, so that a stray `tests` that some other package installed cannot shadow it."""
