"""A SPICE file as its subcircuits and their statements. No command, included file or code model gets through."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from htmtwin.analog.crossbar.subcircuit.expressions import assignments
from htmtwin.errors import InputError

DEFINITIONS = (".param", ".params", ".func", ".model")
ELEMENTS = "bcdefghijklmqrsvwx"  # not code models or compiled ones, which can open files
HARMLESS = (".backanno", ".nodeset", ".option", ".options", ".plot", ".print", ".probe", ".save")

_REWRITE = "write its equations as a SPICE .subckt with behavioural sources"
_OTHER_LANGUAGES = {
    r"^\s*(`include|module\s+\w+\s*\(|analog\s+begin\b)": f"is Verilog-A, which ngspice cannot load; {_REWRITE}",
    r"^\s*(\.hdl|ahdl_include|pre_osdi)\b": f"loads a Verilog-A model, which is not supported; {_REWRITE}",
    r"^\s*(simulator\s+lang\s*=\s*spectre|subckt\s+\w+)": f"is in Spectre's language; {_REWRITE}",
    r"^\s*ymemristor\s": f"uses a memristor that is built into Xyce; {_REWRITE}",
    r"^\s*\.model\s+\S+\s+memristor\b": f"uses a code model, which is not supported; {_REWRITE}",
    r"\Aversion \d.*\n(sheet|symboltype) ": "is a drawing of LTspice's; give the .sub or .lib file that it uses",
    r"\Aversion https://git-lfs|\A\s*<(!doctype|html)": "is a web page or a link; download the raw file",
}


class Statement(NamedTuple):
    line: int
    text: str


@dataclass
class Subcircuit:
    """The file itself is one too, with no name."""

    name: str = ""
    ports: list[str] = field(default_factory=list)
    defaults: dict[str, str] = field(default_factory=dict)
    statements: list[Statement] = field(default_factory=list)
    inner: dict[str, "Subcircuit"] = field(default_factory=dict)

    def instantiated(self) -> set[str]:
        """The names of the subcircuits that it, or one defined in it, uses."""
        own = {head_and_keys(text)[0][-1] for _, text in self.statements if text[0] == "x"}
        return own.union(*(each.instantiated() for each in self.inner.values()))


def other_language(source: str) -> str | None:
    """What to say of a model that is no SPICE subcircuit, if it shows what it is."""
    flags = re.IGNORECASE | re.MULTILINE
    source = "\n".join(filter(None, map(str.strip, source.splitlines())))
    return next((said for pattern, said in _OTHER_LANGUAGES.items() if re.search(pattern, source, flags)), None)


def head_and_keys(text: str) -> tuple[list[str], dict[str, str]]:
    """The words of a `.subckt` or an X line, and its parameters."""
    head, keys = assignments(re.sub(r"\bparams? ?:|\bparams\b", " ", text))
    return re.sub(r"[(),]", " ", head).split(), keys


def parse(source: str, where: object) -> Subcircuit:
    """A title, and a test bench around the subcircuits, are left out."""
    open_ones = [Subcircuit()]
    for statement in _statements(source):
        first, at = statement.text.split()[0], f"{where}, line {statement.line}"
        if first in (".include", ".inc", ".lib"):
            raise InputError(f"{at}: {first} is not followed; paste that text into the file")
        if first in HARMLESS or not (open_ones[1:] or first in (".subckt", *DEFINITIONS)):
            continue
        if not statement.text.isascii():
            raise InputError(f"{at}: outside comments, SPICE takes only ASCII characters")
        if first == ".subckt":
            words, defaults = head_and_keys(statement.text)
            name = "".join(words[1:2])
            open_ones[-1].inner[name] = inner = Subcircuit(name, words[2:], defaults)
            open_ones.append(inner)
        elif first == ".ends":
            open_ones.pop()
        elif first[0] in ELEMENTS or first in (".ic", *DEFINITIONS):
            open_ones[-1].statements.append(statement)
        elif first == ".end":
            break
        else:
            kind = ", which is a code model or a compiled one" * (first[0] in "an")
            raise InputError(f"{at}: a device cannot hold '{statement.text[:40]}'{kind}")
    if open_ones[1:]:
        raise InputError(f"{where}: the .subckt {open_ones[-1].name[:40]} has no .ends")
    return open_ones[0]


def _statements(source: str) -> Iterator[Statement]:
    """Whole statements in lower case, without comments."""
    start, parts, goes_on = 0, list[str](), False
    plain = source.lower().translate(str.maketrans("µμ−–‘’", "uu--''"))  # as copied from a paper
    for number, raw in enumerate(plain.splitlines(), 1):
        line = " ".join(re.split(r";|(?:^|\s)(?:\$|//)", raw)[0].split())
        if not line or line[0] in "*#":
            continue
        if line[0] != "+" and parts and not goes_on:
            yield Statement(start, " ".join(parts).strip() or "+")
            parts = []
        start, goes_on = start if parts else number, line.endswith("\\")
        parts.append(line.removeprefix("+").rstrip("\\"))
    if parts:
        yield Statement(start, " ".join(parts).strip() or "+")
