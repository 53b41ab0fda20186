"""The one description of a recognizer that every model is built from."""

from htmtwin.design.base import Design, PipelineDesign
from htmtwin.design.block import BlockDesign
from htmtwin.design.hierarchy import HierarchyDesign
from htmtwin.design.loading import load_design, parse_design, require_kind, save_design, with_keys
from htmtwin.design.presets import preset_names
from htmtwin.design.recognizer import RecognizerDesign

__all__ = [
    "BlockDesign",
    "Design",
    "HierarchyDesign",
    "PipelineDesign",
    "RecognizerDesign",
    "load_design",
    "parse_design",
    "preset_names",
    "require_kind",
    "save_design",
    "with_keys",
]
