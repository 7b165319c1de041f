"""Boosting on Dask arrays: workers keep the binned rows, and one of them leads."""
