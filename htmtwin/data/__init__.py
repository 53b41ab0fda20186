"""Data sets, and the frames made from them."""

from htmtwin.data.dataset import Dataset, Split
from htmtwin.data.sources import load_dataset, read_dataset

__all__ = ["Dataset", "Split", "load_dataset", "read_dataset"]
