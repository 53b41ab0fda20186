"""Reading a process file, and holding it to its model library."""

import importlib.util
import re
import reprlib
import time
from pathlib import Path

from htmtwin.analog.library import Library, bin_um, read_library
from htmtwin.analog.process import GENERIC, ModelFile, Process, TransistorType
from htmtwin.design.loading import parse_section, read_yaml
from htmtwin.design.process import PROCESS_VERSION, TYPES, ProcessKeys, TransistorKeys
from htmtwin.errors import InputError, suggestion
from htmtwin.install import missing_package

BUILT_IN = {"sky130": Path(__file__).with_name("sky130.yaml")}


def load_process(source: str | Path) -> Process:
    """The built-in process of this name, or the one that a YAML file describes. ngspice tries its transistors."""
    name = str(source)
    if isinstance(source, str) and source.lower() == GENERIC.name:
        return GENERIC
    if isinstance(source, str) and source.lower() in BUILT_IN:
        name, source = source.lower(), BUILT_IN[source.lower()]
    if not (path := Path(source)).is_file():
        known = suggestion(name, [GENERIC.name, *BUILT_IN])
        raise InputError(f"'{source}' is neither a process file nor a built-in process; {known}")
    keys = _keys(path, name)
    try:
        process = _process(keys, path, name)
        from htmtwin.analog.process_trials import tried  # needs PySpice

        return tried(process)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def _keys(path: Path, name: str) -> ProcessKeys:
    try:
        if not isinstance(keys := read_yaml(path), dict):
            raise InputError(f"{name}: a process is a mapping such as 'library: my.lib', found {reprlib.repr(keys)}")
    except InputError:
        with path.open("rb") as file:
            if re.search(rb"^\s*\.(model|subckt|lib|inc)", file.read(1 << 20), re.I | re.M):
                advice = f"name it and its transistors in a process file like {BUILT_IN['sky130']}"
                raise InputError(f"{name} is a model library; {advice}") from None
        raise
    version = next((keys.pop(key) for key in list(keys) if str(key).lower() == "version"), PROCESS_VERSION)
    if str(version) not in (str(PROCESS_VERSION), f"{PROCESS_VERSION}.0"):
        raise InputError(f"{name}: this release reads process version {PROCESS_VERSION}, got {reprlib.repr(version)}")
    return parse_section(ProcessKeys, keys, name)


def _process(keys: ProcessKeys, path: Path, name: str) -> Process:
    folder, now, corners = _package_folder(keys.package) if keys.package else path.parent, time.time_ns(), {}
    for corner, given in (keys.corners or {"typical": ""}).items():
        file = folder / Path(str(keys.library or given).replace("\\", "/")).expanduser()
        if not file.is_file():
            raise InputError(f"{'library' if keys.library else f'corners.{corner}'}: there is no file {file}")
        corners[corner] = ModelFile(file.resolve(), given if keys.library and given else None, now)
    by_corner = {
        corner: [
            _transistor(key, getattr(keys, key) or getattr(keys, key[-4:]), read_library(file), corner) for key in TYPES
        ]
        for corner, file in corners.items()
    }
    nmos, pmos, thick_nmos, thick_pmos, analog_nmos, analog_pmos = by_corner["typical"]
    return Process(
        name,
        keys.description or f"the models in {corners['typical'].path.name}",
        *(nmos, pmos, thick_nmos, thick_pmos, analog_nmos, analog_pmos),
        **keys.model_dump(include={"supply_v", "max_gate_v", "diffusion_um", "max_width_um"}),
        unit=keys.unit or ("um" if read_library(corners["typical"]).microns else "m"),
        corners=corners,
    )


def _package_folder(package: str) -> Path:
    """Found without importing it, since only its files are wanted."""
    if not ((spec := importlib.util.find_spec(package)) and spec.submodule_search_locations):
        raise missing_package(package) or InputError(f"package: {package} is not installed")
    return Path(next(iter(spec.submodule_search_locations)))


def _transistor(key: str, keys: TransistorKeys, library: Library, corner: str) -> TransistorType:
    name = keys.name.lower()
    if (head := library.heads.get(name)) is None:
        advice = suggestion(name, list(library.heads)) if library.heads else "it has none in plain SPICE"
        raise InputError(f"{key}: the {corner} corner has no model or subcircuit '{keys.name}'; {advice:.300}")
    subcircuit, statements = head.startswith(".subckt"), library.statements_of(name)
    if subcircuit and len(ports := re.split(r"params:|\S+\s*=", head)[0].split()[2:]) != 4:
        raise InputError(f"{key}: {name} must have the ports drain, gate, source and body, got {' '.join(ports)}")
    channels = {found[1] for each in statements if (found := re.match(r"\.model\s+\S+\s+([np]mos)\b", each))}
    if key[-4:] not in channels:
        raise InputError(f"{key}: the {corner} corner gives {name} no .model of type {key[-4:]}")
    for side, least in (("l", "min_length_um"), ("w", "min_width_um")):
        bound = min((bin_um(each)[f"{side}min"] for each in statements if f"{side}min" in bin_um(each)), default=0)
        if getattr(keys, least) < bound * (1 - 1e-6):
            raise InputError(f"{key}.{least}: the models of {name} begin at {bound:g}, got {getattr(keys, least):g}")
    mismatch = None if keys.mismatch_mv_um is None else keys.mismatch_mv_um * 1e-3
    return TransistorType(name, keys.min_length_um, mismatch, subcircuit, keys.min_width_um)
