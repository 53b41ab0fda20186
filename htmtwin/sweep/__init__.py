"""Scoring a grid of designs, on this machine's cores or on a Dask cluster."""
