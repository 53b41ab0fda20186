"""Grids: which values each design key takes."""

import itertools
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from htmtwin.design.loading import parse_setting, read_yaml
from htmtwin.errors import InputError

MAX_POINTS = 10_000
MAX_KEYS = 200
MAX_VALUE_TOKENS = 100_000

# Dotted design keys and their values at one point of a grid.
Settings = dict[str, Any]


def read_grid(path: Path | None = None, options: Sequence[str] = ()) -> list[Settings]:
    """Every combination of a grid file's values with those of options such as 'pooler.n=2,4'."""
    axes = [expand_grid(read_yaml(path), str(path))] if path else []
    for option in options:
        key, equals, values = option.partition("=")
        if not equals:
            raise InputError(f"--vary: expected KEY=VALUE,VALUE…, such as pooler.n=2,4, got '{option}'")
        bracketed = parse_setting(f"{key}=[{values}]")[1]
        one_list = len(bracketed) == 1 and isinstance(bracketed[0], list)
        axes.append(expand_grid({key: bracketed[0] if one_list else bracketed}, "--vary"))
    if not axes:
        raise InputError("there is nothing to sweep; give --vary KEY=VALUE,VALUE… or --grid FILE")
    return _product(axes)


def expand_grid(grid: Any, origin: str = "grid") -> list[Settings]:
    """The points of a grid, the last key changing fastest. A mapping multiplies, and a list offers a choice."""
    mappings = grid if isinstance(grid, list) else [grid]
    if not grid or not all(isinstance(mapping, dict) for mapping in mappings):
        raise InputError(f"{origin}: a grid maps design keys to lists of values, such as 'pooler.n: [2, 4]'")
    try:
        return _expand("", grid)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    except RecursionError:
        raise InputError(f"{origin}: the grid contains itself") from None


def value_text(value: Any) -> str:
    """A value as it would be typed."""
    if isinstance(value, str):
        return value
    # YAML's aliases let a few lines stand for a list of any size.
    encoder = json.JSONEncoder(ensure_ascii=False, default=str, check_circular=False, skipkeys=True)
    tokens = list(itertools.islice(encoder.iterencode(value), MAX_VALUE_TOKENS + 1))
    if len(tokens) > MAX_VALUE_TOKENS:
        raise InputError(f"a value is past the limit of {MAX_VALUE_TOKENS:,} items")
    return "".join(tokens)


def describe(settings: Settings) -> str:
    """A point as `--set` would take it."""
    return " ".join(f"{key}={value_text(value)}" for key, value in settings.items())


def _expand(key: str, given: Any) -> list[Settings]:
    if given is None or given == [] or given == {}:
        raise InputError(f"{key or 'an entry'} has no values")
    if isinstance(given, dict):
        return _product(_expand(f"{key}.{str(name).strip().lower()}".lstrip("."), each) for name, each in given.items())
    if isinstance(given, str) and "," in given:
        given = parse_setting(f"{key}=[{given}]")[1]  # a list typed without its brackets
    points: dict[str, Settings] = {}
    for choice in given if isinstance(given, list) else [given]:
        for point in _expand(key, choice) if isinstance(choice, dict) else [{key: choice}]:
            if points.setdefault(text := describe(point), point) is not point:
                raise InputError(f"{text} is listed twice (commas separate values, so a half is 0.5)")
        _check_size(len(points))
    return list(points.values())


def _product(axes: Iterable[list[Settings]]) -> list[Settings]:
    points: list[Settings] = [{}]
    for axis in axes:
        _check_size(len(points) * len(axis))
        if twice := set().union(*points) & set().union(*axis):
            raise InputError(f"{min(twice)} is given twice")
        points = [point | more for point in points for more in axis]
        if max(map(len, points)) > MAX_KEYS:
            raise InputError(f"a point is past the limit of {MAX_KEYS} keys")
    return points


def _check_size(points: int) -> None:
    if points > MAX_POINTS:
        raise InputError(f"the grid is past the limit of {MAX_POINTS:,} points")
