"""Finding, reading and changing devices."""

import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from htmtwin.analog.crossbar.measurements import read_measurements
from htmtwin.data.formats.tables import ENDINGS as TABLE_ENDINGS
from htmtwin.data.limits import check_limit
from htmtwin.design.device import BUILT_IN, DEVICE_VERSION, Columns, Device
from htmtwin.design.loading import parse_section, read_yaml
from htmtwin.design.section import lower_keys
from htmtwin.errors import InputError, suggestion
from htmtwin.text import read_text

SPICE_SUFFIXES = {".cir", ".ckt", ".lib", ".sp", ".spi", ".spice", ".sub", ".subckt"}
MAX_SPICE_BYTES = 1 << 20
MAX_MISFIT = 0.15
_SECTIONS = ("array", "columns", "learning", "pulses")
_FILE_KEYS = ("measurements", "subcircuit")
_KEYS = [*(key for key, field in Device.model_fields.items() if not field.exclude), *_FILE_KEYS, "columns"]


def load_device(source: str | Path, settings: Mapping[str, Any] | None = None) -> Device:
    """The built-in device of this name, or the one in a YAML, CSV or SPICE file, with dotted keys changed."""
    name, path = str(source), Path(source)
    keys: Any
    if isinstance(source, str) and source.lower() in BUILT_IN:
        name, keys = source.lower(), {"preset": source}
    elif not path.is_file():
        raise InputError(f"'{source}' is neither a device file nor a built-in device; {suggestion(name, BUILT_IN)}")
    elif name.lower().endswith((*TABLE_ENDINGS, ".dat")):
        keys = {"measurements": path.name}
    elif path.suffix.lower() in SPICE_SUFFIXES:
        keys = {"subcircuit": path.name}
    elif not isinstance(keys := read_yaml(path), dict):
        raise InputError(f"{path}: a device is a mapping such as 'g_max_us: 40', found {reprlib.repr(keys)}")
    keys = _lowered(keys, name)
    if str(version := keys.pop("version", DEVICE_VERSION)) != str(DEVICE_VERSION):
        raise InputError(f"{name}: this release reads device version {DEVICE_VERSION}, got {reprlib.repr(version)}")
    preset = keys.pop("preset", None)
    if preset is not None and str(preset).lower() not in BUILT_IN:
        raise InputError(f"{name}: unknown preset '{preset}'; {suggestion(str(preset), BUILT_IN)}")
    keys = _overlaid(_overlaid(BUILT_IN.get(str(preset).lower(), {}), keys, name), settings or {}, name)
    files = {key: path.parent / str(given) for key in _FILE_KEYS if (given := keys.pop(key, None))}
    for key, file in files.items():
        if not file.is_file():
            raise InputError(f"{name}: {key}: there is no file {file}")
    if "measurements" in files:
        columns = parse_section(Columns, keys.pop("columns", None) or {}, name)
        readings = read_measurements(files["measurements"], columns)
        keys = {
            "g_min_us": float(readings[:, 1].min()),
            "g_max_us": float(readings[:, 1].max()),
            **keys,
            "readings": readings,
        }
    if "subcircuit" in files:
        keys = _with_subcircuit(keys, files["subcircuit"], name)
    return _validated(keys, name)


def with_settings(device: Device, settings: Mapping[str, Any]) -> Device:
    """A copy with dotted keys changed, as in `with_settings(device, {"array.wire_ohms": 2})`."""
    measured = {"read_v", "set_v", "reset_v", "pulse_s"} & settings.keys()
    if device.spice and measured:
        raise InputError(
            f"{device.name}: its subcircuit was measured at one {measured.pop()}; load it again to change that"
        )
    keys = _overlaid(device.model_dump(), settings, device.name)
    return _validated(keys | {"readings": device.readings, "spice": device.spice}, device.name)


def _lowered(keys: Mapping[Any, Any], name: str) -> dict[str, Any]:
    try:
        return lower_keys(dict(keys))
    except ValueError as error:
        raise InputError(f"{name}: {error}") from error


def _overlaid(base: Mapping[str, Any], changes: Mapping[str, Any], name: str) -> dict[str, Any]:
    keys = dict(base)
    for dotted, value in _lowered(changes, name).items():
        key, _, inner = dotted.partition(".")
        if key not in _KEYS or (inner and key not in _SECTIONS):
            known = [*_KEYS, *(f"array.{each}" for each in Device.model_fields["array"].default.model_dump())]
            raise InputError(f"{name}: unknown key '{dotted}'; {suggestion(dotted, known)}")
        value = {inner: value} if inner else value
        if key in _SECTIONS and isinstance(value, dict) and isinstance(keys.get(key), dict):
            value = keys[key] | _lowered(value, name)
        keys[key] = value
    return keys


def _validated(keys: dict[str, Any], name: str) -> Device:
    if missing := [key for key in ("g_min_us", "g_max_us") if keys.get(key) is None]:
        raise InputError(f"{name}: {missing[0]} is missing")
    return parse_section(Device, keys | {"name": name}, name)


def _with_subcircuit(keys: dict[str, Any], path: Path, name: str) -> dict[str, Any]:
    """The keys with what ngspice measures of the subcircuit: its range, its step and the levels that pulses reach."""
    from htmtwin.analog.crossbar.subcircuit import fitted_step, staircases, wrapped

    check_limit(path, path.stat().st_size, MAX_SPICE_BYTES, "bytes")
    spice = wrapped(read_text(path), path)
    drive = {key: keys[key] for key in ("read_v", "set_v", "reset_v", "pulse_s", "threshold_v") if key in keys}
    found = staircases(_validated(BUILT_IN["rram"] | drive | {"spice": spice}, name))
    levels = np.concatenate(found)
    low, high = float(levels.min()), float(levels.max())
    step, misfit = fitted_step(found, low, high)
    if keys.get("pulses") is not None and misfit > MAX_MISFIT:
        raise InputError(
            f"{name}: pulses move the subcircuit up to {misfit:.0%} of its span away from the soft-bounds rule, so the "
            "fast model cannot learn in place on it"
        )
    keys = {"g_min_us": low, "g_max_us": high, **keys, "step": step, "spice": spice}
    if all(keys.get(key) is None for key in ("programming", "readings", "pulses")):
        keys["readings"] = np.stack([np.zeros_like(levels), levels, levels], axis=1)
    return keys
