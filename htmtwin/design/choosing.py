"""Which kind a design's keys describe."""

from typing import Any

from htmtwin.design.section import lower_keys
from htmtwin.errors import InputError, suggestion
from htmtwin.kinds import Kind, find_kind, own_kinds

POOLER, DEFAULT_POOLER = "pooler.kind", "block"


def choose_kind(keys: dict[str, Any]) -> tuple[Kind, dict[str, Any]]:
    """Another package's kind that `kind` names, or else htmtwin's own whose marks fit best, and the keys to give it.

    A design from another package keeps that package's name, so that whoever lacks it can be told.
    """
    found = _dotted(keys)
    marked = _marked(found)
    if front_end := next((kind for kind in marked if kind.is_front_end), None):
        return front_end, keys
    if keys.get("kind") is not None:
        entry, kind = find_kind(keys["kind"], keys.get("package"))
        return kind, keys | {"kind": entry.name, "package": entry.package}
    if keys.get("package") is not None:
        raise InputError("package says where a kind comes from; give kind too")
    if not isinstance(found.get(POOLER), str):
        found[POOLER] = DEFAULT_POOLER
    if not (marked := marked or _marked(found)):
        poolers = dict.fromkeys(kind.marks[POOLER] for kind in own_kinds() if POOLER in kind.marks)
        raise InputError(f"unknown {POOLER} '{found[POOLER]}'; {suggestion(found[POOLER], poolers)}")
    return max(marked, key=lambda kind: len(kind.marks)), keys


def missing_mark(chosen: Kind, keys: dict[str, Any]) -> str | None:
    """If refused keys suit another of htmtwin's kinds better, what they lack to be one of that kind."""
    if chosen.is_front_end or chosen not in own_kinds():
        return None
    found = _dotted(keys)

    def unknown(kind: Kind) -> list[str]:
        return [key for key in found if not _has_key(kind.design, key)]

    possible = [kind for kind in own_kinds() if not kind.is_front_end and not _contradicts(kind, found)]
    best = min(possible, key=lambda kind: (len(unknown(kind)), len(kind.marks)), default=chosen)
    explained = [key for key in unknown(chosen) if key not in unknown(best)]
    if len(unknown(best)) < len(unknown(chosen)) and (missing := _missing_marks(best, found)):
        return f"{missing} is missing, which '{explained[0]}' needs"
    return None


def _marked(found: dict[str, Any]) -> list[Kind]:
    return [kind for kind in own_kinds() if not _missing_marks(kind, found)]


def _missing_marks(kind: Kind, found: dict[str, Any]) -> str:
    missing = {key: value for key, value in kind.marks.items() if key not in found or value not in (..., found[key])}
    return " and ".join(f"'{key}'" if value is ... else f"'{key}: {value}'" for key, value in missing.items())


def _contradicts(kind: Kind, found: dict[str, Any]) -> bool:
    return any(found.get(key) is not None and value not in (..., found[key]) for key, value in kind.marks.items())


def _has_key(section: Any, dotted: str) -> bool:
    for name in dotted.split("."):
        if (field := getattr(section, "model_fields", {}).get(name)) is None:
            return False
        section = field.annotation
    return True


def _dotted(keys: dict[str, Any]) -> dict[str, Any]:
    """The keys and those of their sections, by dotted names, with text in lower case."""
    sections = {name: lower_keys(section) for name, section in keys.items() if isinstance(section, dict)}
    inner = {f"{name}.{key}": value for name, section in sections.items() for key, value in section.items()}
    return {key: value.lower() if isinstance(value, str) else value for key, value in (keys | inner).items()}
