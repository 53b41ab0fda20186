"""Filling in the templates of generated source files."""

import functools
from typing import Any

import jinja2


def render(package: str, template: str, **values: Any) -> str:
    """The text of a file in a package's templates/ folder."""
    return _environment(package).get_template(template).render(values)


@functools.cache
def _environment(package: str) -> jinja2.Environment:
    """It keeps the templates that it has compiled."""
    return jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
