"""The normaliser's hardware, in front of any core."""
