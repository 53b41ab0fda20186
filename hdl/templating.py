"""Filling in the templates of generated source files."""

from typing import Any

import jinja2


def render(package: str, template: str, **values: Any) -> str:
    """The text of a file in a package's templates/ folder."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template(template).render(values)
