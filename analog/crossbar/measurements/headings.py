"""What a column of measurements holds, as its heading and the units in its cells say."""

import re
import unicodedata
from typing import NamedTuple

# Sizes in µS, in ohms and in seconds. Nobody stores a weight in milliohms, so 'mohm' is mega.
MICROSIEMENS = {
    **dict.fromkeys(("s", "siemens"), 1e6),
    **dict.fromkeys(("ms", "millisiemens"), 1e3),
    **dict.fromkeys(("us", "microsiemens"), 1.0),
    **dict.fromkeys(("ns", "nanosiemens"), 1e-3),
}
OHMS = {
    prefix + name: size
    for prefix, size in {"": 1.0, "k": 1e3, "kil": 1e3, "kilo": 1e3, "m": 1e6, "meg": 1e6, "mega": 1e6}.items()
    for name in ("ohm", "ohms", "ω")
}
SECONDS = {
    name: size
    for names, size in {
        "ns": 1e-9,
        "us": 1e-6,
        "ms": 1e-3,
        "s sec secs second seconds": 1.0,
        "min mins minute minutes": 60.0,
        "h hr hrs hour hours": 3600.0,
        "d day days": 86_400.0,
        "wk week weeks": 604_800.0,
        "month months": 2_629_800.0,
        "yr year years": 31_557_600.0,
    }.items()
    for name in names.split()
}
UNITS = MICROSIEMENS | OHMS | SECONDS

TARGET = {"target", "targets", "tgt", "targ", "desired", "nominal", "setpoint", "intended", "ideal", "expected"}
READ = {"read", "reads", "reading", "readings", "readback", "readout", "measured", "measurement", "meas", "actual"}
EITHER = {"programmed", "prog", "set", "written", "final", "level"}  # whichever the other column is not
CONDUCTANCE, RESISTANCE = {"g", "conductance"}, {"r", "resistance"}
TIME = {"age", "time", "t", "elapsed", "delay", "wait"}
AGE = TIME | {"retention", "bake", "drift", "since", "after"}
OTHER_TIME = {"date", "timestamp", "datetime", "clock", "duration", "pulse", "width", "integration", "zeit", "temps"}
OTHER_QUANTITY = {"v", "mv", "voltage", "i", "a", "ma", "ua", "na", "current", "temperature", "temp", "c", "k"}
STATISTIC = {"std", "stdev", "sd", "sigma", "error", "err", "noise", "mean", "avg", "average", "median", "count"}
RAISING = {"potentiation", "potentiate", "potentiating", "pot", "ltp", "p", "up", "set", "increase"}
LOWERING = {"depression", "depress", "depressing", "dep", "ltd", "d", "down", "reset", "decrease"}
PULSE = {"pulse", "pulses", "pulsenumber", "pulsenum", "npulse", "npulses"}
IDENTITY = {"device", "dev", "cell", "id", "addr", "address", "row", "col", "column", "wafer", "die", "chip", "index"}
PLAIN = TARGET | READ | EITHER | CONDUCTANCE | RESISTANCE | IDENTITY | {"value", "back", "in", "at"}

_KNOWN = PLAIN | AGE | OTHER_QUANTITY | UNITS.keys()
_TOKEN = re.compile(r"(\d+(?:\.\d+)?(?:[eE]\+?-?\d+)?)[ _]*([^\W\d_]*)|([^\W\d_]+)")
_UNIT_FIRST = re.compile(r"(hour|day|week|month|year)[ _]*(\d+)", re.IGNORECASE)
_SYMBOL_FIRST = re.compile(rf"([grvit]?)({'|'.join(sorted(TARGET | READ | EITHER, key=len, reverse=True))})(.*)")


class Heading(NamedTuple):
    """'G_read 2 (µS) @ 1 h' has the words g and read, the unit µS, and the amounts 2 and 1 h.

    `unit` keeps its letter case, which tells siemens from seconds.
    """

    words: set[str]
    unit: str
    amounts: list[tuple[float, str]]

    @property
    def level(self) -> tuple[float, str] | None:
        """The target of a column that is headed by it, as in '25 µS'."""
        return next(((value, folded(unit)) for value, unit in self.amounts if is_conductive(unit)), None)

    @property
    def age_s(self) -> float | None:
        """The age of a column that is headed by it, as in 'read after 1 h'."""
        timed = ((value, folded(unit)) for value, unit in self.amounts if not is_conductive(unit))
        return next((value * SECONDS[unit] for value, unit in timed if unit in SECONDS), None)


def folded(unit: str) -> str:
    return unicodedata.normalize("NFKC", unit).lower().replace("μ", "u")


def is_conductive(unit: str) -> bool:
    """Whether a unit, as it was written, is ohms or siemens. Only its capital tells mS from ms."""
    return folded(unit) in OHMS or (folded(unit) in MICROSIEMENS and unit.endswith("S"))


def parse_heading(text: str) -> Heading:
    words, unit, amounts = set(), "", []
    for digits, after, letters in _TOKEN.findall(_UNIT_FIRST.sub(r" \2 \1 ", text)):
        if digits:
            is_unit = folded(after) in UNITS
            amounts.append((float(digits), after if is_unit else ""))
            letters = "" if is_unit else after
        for word in _words(letters):
            if folded(word) in UNITS:
                unit = word
            else:
                words.add(folded(word))
    return Heading(words, unit, amounts)


def _words(letters: str) -> list[str]:
    """Gtarget, ReadTime and targetuS are two words each."""
    if not letters or folded(letters) in _KNOWN:
        return [letters] if letters else []
    if (joined := _SYMBOL_FIRST.fullmatch(letters.lower())) and (not joined[3] or folded(joined[3]) in _KNOWN):
        return [letters[slice(*joined.span(part))] for part in (1, 2, 3) if joined[part]]
    return re.split(r"(?<=[a-z])(?=[A-Z])", letters)
