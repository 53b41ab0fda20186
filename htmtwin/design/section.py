"""What every section of a design has in common."""

from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, model_validator

from htmtwin.errors import suggestion


def lower_keys(mapping: dict[Any, Any]) -> dict[str, Any]:
    """Keys as people type them: letter case does not matter."""
    keys = [str(key).lower() for key in mapping]
    if len(set(keys)) < len(keys):
        raise ValueError(f"key '{max(keys, key=keys.count)}' is given twice")
    return dict(zip(keys, mapping.values(), strict=True))


def _choices(annotation: Any) -> dict[str, Any]:
    """A key's few allowed values, by how they are written, so that a number in quotes is still that number."""
    literals = (each for each in (annotation, *get_args(annotation)) if get_origin(each) is Literal)
    return {str(choice): choice for literal in literals for choice in get_args(literal)}


class Section(BaseModel):
    """A frozen, range-checked group of design keys, all in lower case."""

    # With `defer_build`, a command pays only for the validators of the kind that it uses.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        tidy = {}
        for key, value in lower_keys(given).items():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'; {suggestion(key, cls.model_fields)}")
            annotation = cls.model_fields[key].annotation
            if isinstance(value, bool) and bool not in (annotation, *get_args(annotation)):
                raise ValueError(f"{key} cannot be true or false")
            if isinstance(value, str) and (choices := _choices(annotation)):
                value = choices.get(value.lower(), value.lower())
            if value is not None or type(None) in get_args(annotation):
                tidy[key] = value
        return tidy
