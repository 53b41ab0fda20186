"""Names for Amaranth's objects in annotations. Amaranth ships no types, so these tell the reader and not mypy."""

from typing import Any, TypeAlias

Bits: TypeAlias = Any  # a signal, an expression, a view of either with named fields, or a constant
Layout: TypeAlias = Any  # a width, a shape or a layout of fields
Statement: TypeAlias = Any  # what `eq` returns
Channel: TypeAlias = Any  # a stream, flow or other group of signals that a component has as one member
Members: TypeAlias = dict[str, Any]  # a component's `In` and `Out` members, by name
Internal: TypeAlias = Any  # a netlist or a part of one, in Amaranth's internal form
