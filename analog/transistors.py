"""Transistors as SPICE text: each one's line in its process, and the models that those lines need."""

import functools
import hashlib
import math
import re
from collections import defaultdict
from importlib import resources
from typing import NamedTuple

import numpy as np

from htmtwin.analog.corners import MOBILITY_FACTOR, THRESHOLD_SHIFT_V
from htmtwin.analog.library import Size, read_library
from htmtwin.analog.netlist import Transistor
from htmtwin.analog.process import ModelFile, Process
from htmtwin.errors import InputError
from htmtwin.files import cache_folder, replacing


class Element(NamedTuple):
    """`gate_v` is a threshold shift that the model has no parameter for, to be put in series with the gate."""

    model: str
    subcircuit: bool
    parameters: str
    gate_v: float


class Models:
    """A process at one corner, for one netlist."""

    def __init__(self, process: Process, corner: str) -> None:
        self.process, self.corner = process, corner
        self._file = process.corners[corner] if process.corners else None
        self._sizes: dict[str, dict[Size, None]] = defaultdict(dict)
        self._thick = False

    def element(self, part: Transistor) -> Element:
        process = self.process
        part, model = part.drawn(process), process.transistor(part.kind, part.thick, part.analog)
        self._sizes[model.name][part.length_um, part.width_um] = None
        self._thick |= part.thick
        um = 1e-6 if process.unit == "m" else 1.0
        length, width, diffusion = part.length_um * um, part.width_um * um, process.diffusion_um * um
        area, perimeter = width * diffusion, 2 * (width + diffusion)
        values = {"w": width, "l": length, "ad": area, "as": area, "pd": perimeter, "ps": perimeter, "m": part.copies}
        shift_v, sign = part.shift_v, 1 if part.kind == "n" else -1
        if model.mismatch_v_um is not None:
            shift_v += part.deviation * model.mismatch_v_um / math.sqrt(part.copies * part.width_um * part.length_um)
        elif self._file and part.deviation:
            values |= _draws(part, _draw_names(self._file, model.name))
        if not self._file:
            shift_v += THRESHOLD_SHIFT_V[self.corner]
            if shift_v and (part.thick or not process.library):
                values |= {"delvto": sign * shift_v, "mulu0": MOBILITY_FACTOR[self.corner]}
                shift_v = 0
        text = " ".join(f"{key}={value:.6g}" for key, value in values.items())
        return Element(model.name, model.subcircuit, text, sign * shift_v)

    def text(self) -> str:
        """The models of all the elements so far."""
        if self._file:
            sizes = {name: list(each) for name, each in self._sizes.items()}
            lines = [f"* Models of {self.process.name!a}, {self.corner!a}", read_library(self._file).text(sizes)]
        else:
            thin = _included(self.process.library) if self.process.library else _card("generic180.lib")
            lines = [_card("generic_thick.lib")] * self._thick + [thin]
        return "\n".join(lines + [".options scale=1e-6"] * (self.process.unit == "um"))


@functools.lru_cache(64)
def _draw_names(file: ModelFile, name: str) -> list[str]:
    return read_library(file).draws(name)


def _draws(part: Transistor, names: list[str]) -> dict[str, float]:
    """The deviation is the first draw and seeds any others. The copies' mismatch averages out."""
    draws = [part.deviation]
    if len(names) > 1:
        seed = int(np.float64(part.deviation).view(np.uint64))
        draws += np.random.default_rng(seed).standard_normal(len(names) - 1).tolist()
    return {name: draw / math.sqrt(part.copies) for name, draw in zip(names, draws, strict=False)}


@functools.cache
def _card(name: str) -> str:
    return (resources.files("htmtwin.analog") / name).read_text(encoding="ascii").rstrip()


def _included(library: ModelFile) -> str:
    path, section, _ = library
    if not path.is_file():
        raise InputError(f"analog.transistors.library: there is no file {path}")
    if section and re.search(r"\s", str(path)):
        # ngspice cuts a .lib path at its first space, even in quotes, but reads an .include whole.
        stand_in = cache_folder() / "libraries" / f"{hashlib.sha256(bytes(path)).hexdigest()[:16]}.lib"
        with replacing(stand_in) as partial:
            partial.write_text(f'* Stands in for a path with a space.\n.include "{path}"\n', encoding="utf-8")
        path = stand_in
    return f'.lib "{path}" {section}' if section else f'.include "{path}"'
