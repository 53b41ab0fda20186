"""Finding, reading and changing devices."""

import re
import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from htmtwin.analog.crossbar.measurements import measured_columns, programmed_readings
from htmtwin.analog.crossbar.measurements.pulse_train import is_pulse_train, pulse_train_keys
from htmtwin.data.formats.tables import ENDINGS as TABLE_ENDINGS
from htmtwin.data.limits import check_limit
from htmtwin.design.device import BUILT_IN, DAY_S, DEVICE_VERSION, MOST_US, OLDEST_S, Columns, Device
from htmtwin.design.loading import parse_section, read_yaml
from htmtwin.design.section import lower_keys
from htmtwin.errors import InputError, suggestion
from htmtwin.text import open_text, read_text

SPICE_SUFFIXES = {".cir", ".ckt", ".lib", ".sp", ".spi", ".spice", ".sub", ".subckt"}
OTHER_SUFFIXES = {
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "a spreadsheet; save it as CSV"),
    **dict.fromkeys((".mat", ".npy", ".npz", ".h5"), "a file of arrays; save its readings as CSV"),
    **dict.fromkeys((".m", ".py", ".c", ".cpp"), "a program; write its equations as a SPICE .subckt"),
    **dict.fromkeys((".osdi", ".so", ".dll", ".cm"), "a compiled model; write its equations as a SPICE .subckt"),
    **dict.fromkeys((".zip", ".rar", ".7z", ".gz", ".tgz"), "an archive; unpack it and give the model's file"),
    ".pdf": "a document; copy its .subckt into a text file",
}
MAX_SPICE_BYTES = 1 << 20
MAX_MISFIT = 0.15
_SECTIONS = ("array", "columns", "learning", "pulses")
_FILE_KEYS = ("measurements", "subcircuit")
_KEYS = [*(key for key, field in Device.model_fields.items() if not field.exclude), *_FILE_KEYS]
_KEYS += ["columns", "subcircuit_name"]
_PULSE_KEYS = ("set_v", "reset_v", "pulse_s")


def load_device(source: str | Path, settings: Mapping[str, Any] | None = None) -> Device:
    """The built-in device of this name, or the one in a YAML, CSV or SPICE file, with dotted keys changed."""
    name, path = str(source), Path(source)
    keys: dict[str, Any]
    if isinstance(source, str) and source.lower() in BUILT_IN:
        name, keys = source.lower(), {"preset": source}
    elif not path.is_file():
        raise InputError(f"'{source}' is neither a device file nor a built-in device; {suggestion(name, BUILT_IN)}")
    else:
        keys = _keys_in(path)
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
        keys = _with_table(keys, files["measurements"], name)
    if "subcircuit" in files:
        chosen = keys.pop("subcircuit_name", None)
        keys = _with_subcircuit(keys, files["subcircuit"], chosen, name)
    return _validated(keys, name)


def with_settings(device: Device, settings: Mapping[str, Any]) -> Device:
    """A copy with dotted keys changed, as in `with_settings(device, {"array.wire_ohms": 2})`."""
    measured = {"read_v", *_PULSE_KEYS} & settings.keys()
    if device.spice and measured:
        raise InputError(
            f"{device.name}: its subcircuit was measured at one {measured.pop()}; load it again to change that"
        )
    keys = _overlaid(device.model_dump(), settings, device.name)
    hidden = {key: getattr(device, key) for key, field in Device.model_fields.items() if field.exclude}
    return _validated(keys | hidden, device.name)


def _keys_in(path: Path) -> dict[str, Any]:
    """Models come with all kinds of endings, so a file that is not named as a table or as YAML is told by its text."""
    from htmtwin.analog.crossbar.subcircuit.statements import other_language

    suffix = path.suffix.lower()
    if path.name.lower().endswith((*TABLE_ENDINGS, ".dat")):
        return {"measurements": path.name}
    if suffix in OTHER_SUFFIXES:
        raise InputError(f"{path} is {OTHER_SUFFIXES[suffix]}")
    if suffix in SPICE_SUFFIXES:
        return {"subcircuit": path.name}
    if suffix not in (".yaml", ".yml", ".json"):
        with open_text(path) as file:
            text = file.read(MAX_SPICE_BYTES)
        if re.search(r"(?im)^[ \t]*\.subckt\s", text) or other_language(text):
            return {"subcircuit": path.name}
        if suffix == ".txt" and not re.search(r"(?i)\b(preset|g_m\w+|subcircuit|measurements)\W?:", text):
            return {"measurements": path.name}
    if not isinstance(keys := read_yaml(path), dict):
        raise InputError(f"{path}: a device is a mapping such as 'g_max_us: 40', found {reprlib.repr(keys)}")
    return keys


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


def _with_table(keys: dict[str, Any], path: Path, name: str) -> dict[str, Any]:
    """The keys with what a table gives: the readings of programmed levels, or the fit to a train of pulses."""
    chosen = parse_section(Columns, keys.pop("columns", None) or {}, name)
    columns = measured_columns(path, chosen)
    if is_pulse_train(columns, chosen):
        read_v = _validated(BUILT_IN["rram"] | {"read_v": keys["read_v"]}, name).read_v if "read_v" in keys else None
        found = pulse_train_keys(path, columns, chosen, read_v)
        if keys.get("pulses") is not None and "pulses" not in found:
            raise InputError(f"{name}: the fast model cannot learn in place on this train, so leave out pulses")
        return _overlaid(found, keys, name)
    readings = programmed_readings(path, columns, chosen)
    targets = readings[:, 1]
    return {"g_min_us": float(targets.min()), "g_max_us": float(targets.max()), **keys, "readings": readings}


def _with_subcircuit(keys: dict[str, Any], path: Path, chosen: object, name: str) -> dict[str, Any]:
    """The keys with what ngspice measures of the subcircuit: its pulse, range, step, levels and retention."""
    from htmtwin.analog.crossbar.subcircuit.measuring import measure
    from htmtwin.analog.crossbar.subcircuit.translation import is_native, wrapped

    check_limit(path, path.stat().st_size, MAX_SPICE_BYTES, "bytes")
    spice = wrapped(source := read_text(path), path, str(chosen) if chosen else None)
    drive = {key: keys[key] for key in (*_PULSE_KEYS, "read_v", "threshold_v", "age_s") if keys.get(key) is not None}
    usual = _validated({"g_min_us": 1, "g_max_us": 40, "programming": {OLDEST_S: [0]}} | drive, name)
    given = {key: getattr(usual, key) for key in _PULSE_KEYS if key in drive}
    spread = {key: keys[key] for key in ("programming", "readings") if keys.get(key) is not None}
    oldest_s = _validated({"g_min_us": 0, "g_max_us": MOST_US} | spread, name).ages[-1] if spread else 0
    age_s = min(OLDEST_S, max(DAY_S, usual.age_s or 0, oldest_s))
    found = measure(spice, usual, given, age_s, native=is_native(source))
    if keys.get("pulses") is not None and found.misfit > MAX_MISFIT:
        cause = f"pulses move the subcircuit up to {found.misfit:.0%} of its span away from the soft-bounds rule"
        cause = "the subcircuit conducts differently each way" if np.isinf(found.misfit) else cause
        raise InputError(f"{name}: {cause}, so the fast model cannot learn in place on it")
    keys = keys | found.keys | {key: keys[key] for key in ("g_min_us", "g_max_us") if key in keys}
    if not spread and keys.get("pulses") is None:
        keys["readings"] = np.stack([np.zeros_like(found.levels), found.levels, found.levels], axis=1)
    return keys
