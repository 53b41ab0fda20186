"""Asgari and Salehi's hierarchical classifier: levels of Zeta-1 nodes under a supervised top node."""

from htmtwin.design.hierarchy import Level
from htmtwin.golden.hierarchy.estimators import HierarchyClassifier, HierarchyTransformer, build_classifier
from htmtwin.golden.hierarchy.pictures import draw
from htmtwin.golden.hierarchy.rows import pack
from htmtwin.golden.hierarchy.storage import from_arrays, to_arrays
from htmtwin.golden.hierarchy.svm import SvmTopNode
from htmtwin.golden.hierarchy.top import Zeta1TopNode

__all__ = [
    "HierarchyClassifier",
    "HierarchyTransformer",
    "Level",
    "SvmTopNode",
    "Zeta1TopNode",
    "build_classifier",
    "draw",
    "from_arrays",
    "pack",
    "to_arrays",
]
