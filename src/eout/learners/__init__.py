"""Solvers on plain arrays, a folder per family."""
