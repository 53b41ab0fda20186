"""Sampling the top module's ports from a VCD or FST dump."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pywellen

from htmtwin.arrays import Bools, Bytes, Ints
from htmtwin.errors import InputError, suggestion

MAX_DUMP_BYTES = 4 << 30
# Only the top module has ports of these names, and every design has them.
LANDMARKS = ("clk", "s_axis_tdata", "m_axis_tdata")


@dataclass(frozen=True)
class Samples:
    """One port at every clock: `values[at[cycle]]`, little-endian, which is 0 where it is not `known`."""

    values: Bytes
    known_values: Bools
    at: Ints

    @property
    def known(self) -> Bools:
        return self.known_values[self.at]

    @property
    def high(self) -> Bools:
        """Where a one-bit port is 1."""
        return np.asarray(self.values[:, 0] == 1)[self.at]

    def taken(self, cycles: Ints) -> Bytes:
        return self.values[self.at[cycles]]


class Dump:
    """The ports of one instance, each as a flip-flop sees it: just before a rising edge of `clk`."""

    def __init__(self, path: Path, scope: str | None = None) -> None:
        self.path = path
        _refuse_unreadable(path)
        with self._reading():
            self.scope, self._variables = self._instance(pywellen.Waveform(str(path)), scope)
        times, values = self._changes("clk")
        levels = np.array([value if value in (0, 1) else -1 for value in values])
        self._edges = times[1:][(levels[:-1] == 0) & (levels[1:] == 1)]
        if len(self._edges) == 0:
            raise InputError(f"{self.scope}.clk never rises in {path}")
        # `$dumpoff` writes X to every signal, and hides what happens until `$dumpon`.
        if np.any((levels < 0) & (times > self._edges[0]) & (times < self._edges[-1])):
            raise InputError(f"{self.scope}.clk is X or Z for a while in {path}, so the dump has a gap")

    @property
    def widths(self) -> dict[str, int]:
        return {name: variable.bitwidth for name, variable in self._variables.items()}

    def sample(self, port: str) -> Samples:
        times, values = self._changes(port)
        values = [None, *values]  # before its first change, a signal is unknown
        size = -(-self._variables[port].bitwidth // 8)
        known = [isinstance(value, int) for value in values]
        packed = b"".join(
            (value if sure else 0).to_bytes(size, "little") for value, sure in zip(values, known, strict=True)
        )
        rows = np.frombuffer(packed, np.uint8).reshape(-1, size)
        return Samples(rows, np.array(known), np.searchsorted(times, self._edges, side="left"))

    def _changes(self, port: str) -> tuple[Ints, list[Any]]:
        """When a signal changed, and to what. Of several changes at one time, the last stands."""
        with self._reading():
            changes = dict(iter(self._variables[port].signal))
        return np.array(list(changes), dtype=np.uint64), list(changes.values())

    def _instance(self, waveform: Any, wanted: str | None) -> tuple[str, Mapping[str, Any]]:
        scopes = {scope.full_name: scope for scope in waveform.all_scopes()} | {"": waveform}
        signals = {
            name: {variable.name.lower(): variable for variable in scope.vars()} for name, scope in scopes.items()
        }
        found = [name for name in scopes if signals[name].keys() >= set(LANDMARKS)]
        if not found:
            raise InputError(f"no scope of {self.path} has {', '.join(LANDMARKS)}; dump the top module's ports")
        if wanted is None:
            # A bench often names its wires after the ports of the instance inside it.
            inner = [name for name in found if not any(_inside(other, name) for other in found)]
            if len(inner) > 1:
                raise InputError(f"{self.path} holds several instances; give --scope one of {', '.join(inner)}")
            wanted = inner[0]
        if wanted not in found:
            raise InputError(f"{self.path} has no instance '{wanted}' with the ports; {suggestion(wanted, found)}")
        return wanted, signals[wanted]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            # A panic in pywellen is a BaseException of a class that cannot be imported.
            if isinstance(error, RuntimeError) or type(error).__name__ == "PanicException":
                raise InputError(f"{self.path} is not a whole VCD or FST dump: {str(error)[:200]}") from None
            raise


def _inside(scope: str, outer: str) -> bool:
    return scope != outer and (not outer or scope.startswith(f"{outer}."))


def _refuse_unreadable(path: Path) -> None:
    with path.open("rb") as file:
        size = file.seek(0, 2)
        if not 0 < size <= MAX_DUMP_BYTES:
            raise InputError(f"{path} is " + (f"past the limit of {MAX_DUMP_BYTES >> 30} GB" if size else "empty"))
        file.seek(size - 1)
        # A VCD has no end marker, so this is the one sign of a cut that the file itself gives.
        if path.suffix.lower() == ".vcd" and not file.read(1).isspace():
            raise InputError(f"{path} ends in the middle of a line, so it was cut short or is still being written")
