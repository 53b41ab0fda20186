"""Fitting someone's top module to a bench: other names for its ports, inverted ones, and inputs held at a constant."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from htmtwin.errors import InputError, suggestion
from htmtwin.hdl.interface import Port
from htmtwin.sim.bench.sources import NAME

SHELL = "htmtwin_shell"
_BYTE_QUALIFIER = re.compile(r"t(keep|strb)(_in?)?$", re.IGNORECASE)
_SETTING = re.compile(rf"\s*({NAME})\s*=\s*(?:([!~]?)\s*({NAME})|(\d\w*|\d*'[bodh]\w+))\s*", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Shell:
    """The `widths` of a module's ports under our names, and its inputs that nothing drives.

    `verilog` is a module `SHELL` that has those ports, or nothing if the module itself will do.
    """

    widths: dict[str, int]
    undriven: list[str]
    verilog: str


def fit(top: str, theirs: Sequence[Port], ours: Sequence[Port], settings: Iterable[str]) -> Shell:
    """Connect a module's ports to ours. A setting is `OURS=THEIRS`, `OURS=!THEIRS` or `THEIRS=1`."""
    ports, wanted = ({port.name: port for port in side} for side in (theirs, ours))
    renamed, constants = _parse(settings, top, ports, wanted)
    taken = {name for name, _ in renamed.values()} | constants.keys()
    for name in wanted:
        if name not in renamed and (same := _find(name, ports)) and same not in taken:
            renamed[name] = same, False
    links: dict[str, str] = {}
    declared, body = [], []
    for name, (their_name, inverted) in renamed.items():
        port = ports[their_name]
        if their_name in links or their_name in constants:
            raise InputError(f"--port connects {their_name} of {top} twice")
        if port.is_input != wanted[name].is_input:
            kinds = ("an input", "an output")[:: 1 if port.is_input else -1]
            raise InputError(f"port {their_name} of {top} is {kinds[0]}, but {name} must be {kinds[1]}")
        declared.append(f"{'input' if port.is_input else 'output'} wire [{port.width - 1}:0] {name}")
        links[their_name] = f"inverted_{name}" if inverted else name
        if inverted:
            sink, source = (links[their_name], name)[:: 1 if port.is_input else -1]
            body += [f"wire [{port.width - 1}:0] {links[their_name]};", f"assign {sink} = ~{source};"]
    undriven: list[str] = []
    for port in (port for port in theirs if port.is_input and port.name not in links):
        if port.name in constants:
            links[port.name] = f"{port.width}'d{constants[port.name]}"
        elif _BYTE_QUALIFIER.search(port.name):
            keep = _find(re.sub("(?i)tstrb", "tkeep", port.name), ports)
            links[port.name] = links.get(keep or "", f"{{{port.width}{{1'b1}}}}")
        else:
            links[port.name] = f"undriven_{len(undriven)}"
            body.append(f"wire [{port.width - 1}:0] {links[port.name]};")
            undriven.append(port.name)
    # Their names are escaped, so that any which their simulator took is still one name.
    connections = ",\n".join(f"  .\\{name} ({link})" for name, link in links.items())
    lines = [f"module {SHELL}(", ",\n".join(declared), ");", *body, f"{top} dut(", connections, ");", "endmodule", ""]
    needless = all(name == link for name, link in links.items())
    widths = {name: ports[their_name].width for name, (their_name, _) in renamed.items()}
    return Shell(widths, undriven, "" if needless else "\n".join(lines))


def _parse(
    settings: Iterable[str], top: str, theirs: Mapping[str, Port], ours: Collection[str]
) -> tuple[dict[str, tuple[str, bool]], dict[str, int]]:
    """Their name for some of our ports, with whether it is inverted; and the values of some of their inputs."""
    by_prefix: dict[str, tuple[str, bool]] = {}
    renamed, constants = {}, {}
    for setting in settings:
        if not (found := _SETTING.fullmatch(setting)):
            raise InputError(f"--port takes OURS=THEIRS, OURS=!THEIRS or THEIRS=NUMBER, got {setting!r}")
        key, inverted, other, number = found.groups()
        if number:
            port = theirs[_require(key, top, theirs)]
            constants[port.name] = _constant(number, port, top)
        elif name := _find(key, ours):
            renamed[name] = _require(other, top, theirs), bool(inverted)
        elif group := [name for name in ours if name.startswith(f"{key.lower().rstrip('_')}_")]:
            guesses = {name: f"{other.rstrip('_')}{name[len(key.rstrip('_')) :]}" for name in group}
            matches = {name: (same, False) for name, guess in guesses.items() if (same := _find(guess, theirs))}
            if inverted:
                raise InputError(f"--port {setting}: only a single port can be inverted")
            if not matches:
                raise InputError(f"--port {setting}: module {top} has no port {guesses[group[0]]}")
            by_prefix |= matches
        else:
            advice = f"ours goes first, as in {other}={key}" if other in ours else suggestion(key, ours)
            raise InputError(f"--port {setting}: this check has no port {key}; {advice}")
    return by_prefix | renamed, constants


def _find(name: str, names: Collection[str]) -> str | None:
    """This name, or else the only one that differs from it in letter case alone."""
    alike = [name] if name in names else [each for each in names if each.lower() == name.lower()]
    return alike[0] if len(alike) == 1 else None


def _require(name: str, top: str, theirs: Collection[str]) -> str:
    if (found := _find(name, theirs)) is None:
        raise InputError(f"--port: module {top} has no port {name}; {suggestion(name, theirs)}")
    return found


def _constant(number: str, port: Port, top: str) -> int:
    """A number as Python or Verilog writes it."""
    if not port.is_input:
        raise InputError(f"--port: {port.name} is an output of {top}, so it cannot be given a value")
    text = re.sub(r"\d*'([bodh])", lambda base: {"h": "0x", "d": ""}.get(base[1], f"0{base[1]}"), number.lower())
    try:
        value = int(text, 10 if text.isdecimal() else 0)
    except ValueError:
        raise InputError(f"--port: {number!r} is not a number") from None
    if value >> port.width:
        raise InputError(f"--port: {number} does not fit {port.name}, which is {port.width} bit(s) wide")
    return value
