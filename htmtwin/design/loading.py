"""Reading, changing and saving designs."""

import io
import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from htmtwin.design.base import Design
from htmtwin.design.choosing import choose_kind, missing_mark
from htmtwin.design.presets import preset_file, preset_names
from htmtwin.design.section import Section, lower_keys
from htmtwin.design.words import WordDesign
from htmtwin.errors import InputError, suggestion
from htmtwin.files import write_text
from htmtwin.text import read_text

MAX_YAML_BYTES = 8 << 20
OWN_PRESETS = Path(__file__).parent.parent / "presets"

# They say how results are computed, not what the results are.
IMPLEMENTATION_KEYS = ("hardware", "analog")

DesignT = TypeVar("DesignT", bound=Design)
SectionT = TypeVar("SectionT", bound=Section)


def load_design(source: str | Path = "word") -> Design:
    """The design with this preset name, or in this YAML file."""
    if isinstance(source, str) and source.lower() in preset_names():
        return parse_design(_preset_keys(source), source)
    if not Path(source).is_file():
        raise InputError(f"'{source}' is neither a design file nor a preset; {suggestion(str(source), preset_names())}")
    return parse_design(read_yaml(Path(source)), str(source))


def read_yaml(path: Path) -> Any:
    """The plain data in a YAML file."""
    if path.stat().st_size > MAX_YAML_BYTES:
        raise InputError(f"{path} is past the limit of {MAX_YAML_BYTES >> 20} MB for a YAML file")
    # Telling an encoding takes longer than loading a design, and that of our own files is known.
    text = path.read_text("utf-8") if path.parent == OWN_PRESETS else read_text(path)
    text = text.replace("\N{NO-BREAK SPACE}", " ")  # as pasted from a web page
    try:
        return YAML(typ="safe", pure=True).load(text)
    except MarkedYAMLError as error:
        problem = str(error.problem).replace("character '\\t' that cannot start any token", "a tab; indent with spaces")
        raise InputError(f"{path}, line {error.problem_mark.line + 1}: {problem}") from error
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not YAML text: {str(error).splitlines()[0]}") from error


def parse_design(keys: Any, origin: str = "design") -> Design:
    """Check plain data and make a design of it. A `preset` key names a preset to start from."""
    if not isinstance(keys, dict):
        found = "nothing" if keys is None else reprlib.repr(keys)
        raise InputError(f"{origin}: a design is a mapping such as 'classes: 10', found {found}")
    try:
        kind, keys = choose_kind(_over_preset(lower_keys(keys)))
        return kind.design.model_validate(keys)
    except ValidationError as error:
        raise InputError(f"{origin}: {missing_mark(kind, keys) or first_problem(error)}") from error
    except ValueError as error:
        raise InputError(f"{origin}: {error}") from error


def parse_section(kind: type[SectionT], keys: Any, origin: str) -> SectionT:
    """The same for keys that are not a whole design."""
    try:
        return kind.model_validate(keys)
    except ValidationError as error:
        raise InputError(f"{origin}: {first_problem(error)}") from error


def with_keys(design: Design, changes: Mapping[str, Any]) -> Design:
    """A copy with dotted keys changed, as in `with_keys(design, {"hardware.lanes": 7})`."""
    keys = design.model_dump(mode="json", exclude_unset=True)
    for dotted, value in changes.items():
        *sections, last = dotted.lower().split(".")
        section = keys
        for name in sections:
            section = section.setdefault(name, {})
            if not isinstance(section, dict):
                raise InputError(f"design: '{name}' in '{dotted}' is not a section")
        section[last] = value
    changed = parse_design(keys)
    changed.check_changed({key.lower() for key in changes})
    return changed


def parse_setting(text: str) -> tuple[str, Any]:
    """Split 'hardware.lanes=7' into its dotted key and its value, which is YAML."""
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"expected KEY=VALUE, such as hardware.lanes=7, got '{text}'")
    try:
        return key.strip(), YAML(typ="safe", pure=True).load(value)
    except YAMLError as error:
        raise InputError(f"the value in '{text}' is not YAML") from error


def require_kind(design: Design, kind: type[DesignT]) -> DesignT:
    """`design`, if it is of this kind."""
    if not isinstance(design, kind):
        raise InputError(f"this needs {kind.description}, but was given {design.description}")
    return design


def design_difference(one: Design | WordDesign, other: Design | WordDesign) -> str | None:
    """The first key, outside `hardware` and `analog`, in which two designs differ."""
    return _difference(one.resolved(), other.resolved(), "")


def _difference(one: dict[str, Any], other: dict[str, Any], prefix: str) -> str | None:
    for key in one | other:
        ours, theirs = one.get(key), other.get(key)
        if ours == theirs or prefix + key in IMPLEMENTATION_KEYS:
            continue
        if isinstance(ours, dict) and isinstance(theirs, dict):
            return _difference(ours, theirs, f"{prefix}{key}.")
        return f"{prefix}{key} is {reprlib.repr(ours)} in one and {reprlib.repr(theirs)} in the other"
    return None


def save_design(design: Design, path: Path) -> Path:
    """Write the resolved design as YAML."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(design.resolved(), text)
    return write_text(path, text.getvalue())


def _preset_keys(name: str) -> dict[str, Any]:
    return _over_preset(lower_keys(read_yaml(preset_file(name)) or {}))


def _over_preset(keys: dict[str, Any]) -> dict[str, Any]:
    name = keys.pop("preset", None)
    return keys if name is None else _merged(_preset_keys(name if isinstance(name, str) else reprlib.repr(name)), keys)


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = lower_keys(base)
    for key, value in lower_keys(changes).items():
        if isinstance(merged.get(key), dict) and (value is None or isinstance(value, dict)):
            value = _merged(merged[key], value or {})
        merged[key] = value
    return merged


def first_problem(error: ValidationError) -> str:
    """One line that names the key, the rule and the value."""
    problem = error.errors()[0]
    where = ".".join(map(str, problem["loc"]))
    if problem["type"] == "value_error":
        return ": ".join(filter(None, [where, str(problem["ctx"]["error"])]))
    rule = "should be a mapping of keys" if problem["type"] == "model_type" else problem["msg"].removeprefix("Input ")
    return f"{where} {rule}, got {reprlib.repr(problem['input'])}"
