"""The learning recognizer's design."""

from typing import ClassVar

from htmtwin.design.base import PipelineDesign


class RecognizerDesign(PipelineDesign):
    """A design whose pooler is `coincidence`."""

    description: ClassVar[str] = "a design with the coincidence pooler"
