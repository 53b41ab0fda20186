"""One frame in two models."""

from dataclasses import dataclass, field
from typing import Any

from htmtwin.compare import Comparison

# Golden's values, then the other model's. An absent record is None.
Sides = tuple[list[Any] | None, list[Any] | None]


@dataclass
class Frame:
    """Each stage's values. A test frame may have each class's template as it then stood.

    The check stopped before the other model had given the stages that are `unreached`.
    """

    number: int
    trains: bool
    stages: dict[str, Sides]
    comparison: Comparison
    label: int | None = None
    templates: dict[int, Sides] = field(default_factory=dict)
    unreached: list[str] = field(default_factory=list)
