"""A user's subcircuit, in any common dialect, written again as plain ngspice inside a subcircuit of our own."""

import itertools
import re
from collections.abc import Mapping

from htmtwin.analog.crossbar.subcircuit import NAME
from htmtwin.analog.crossbar.subcircuit.expressions import Scope, Translator, Value, assignments, number, spice
from htmtwin.analog.crossbar.subcircuit.statements import Subcircuit, head_and_keys, other_language, parse
from htmtwin.analog.netlist import GROUND
from htmtwin.errors import InputError, suggestion

MAX_INSTANCES = 1000
LIMIT_V = 7.5  # beyond any rail

# What ngspice itself does not know.
_FOREIGN = re.compile(r"\.params\b|\b(if|stp|sdt|idt|pwrs|table|limit) ?\(|^\.func[^=]*= ?[^ {']")
_GROUNDS = (GROUND, "gnd", "gnd!")
_BRACED = re.compile(r"\{(?:[^{}]|\{[^{}]*\})*\}|'[^']*'")
_LINEAR = {"e": 2, "g": 2, "f": 1, "h": 1}  # the words that say what controls each source
_TERMINALS = {"m": 4, "s": 4, "q": 3, "j": 3, "k": 0}


def wrapped(source: str, where: object, name: str | None = None) -> str:
    """The device is the subcircuit `name`, or the one that no other uses. Its first two ports are its terminals."""
    try:
        file = parse(source, where)
        used = file.instantiated()
        devices = [each for each in file.inner if (each == name.lower() if name else each not in used)]
        if len(devices) != 1 or len(file.inner[devices[0]].ports) < 2:
            found = f"found {', '.join(devices or file.inner) or 'none'}"
            hint = "; choose one with --set subcircuit_name=NAME" * (len(file.inner) > 1)
            raise InputError(f"{where} must define one device as '.subckt NAME TOP BOTTOM' … '.ends'; {found}{hint}")
        writer = _Writer(where, Translator(native=not _is_foreign(file)))
        whole = _Body(writer, file, None, {})
        device = whole.define(devices[0], {})
    except RecursionError:
        raise InputError(f"{where}: a function or a subcircuit uses itself, or they are nested too deeply") from None
    except InputError as error:
        if said := other_language(source):
            raise InputError(f"{where} {said}") from error
        raise
    spare = [f"open{port}" for port in range(2, len(file.inner[devices[0]].ports))]
    instance = " ".join(["xdevice top bottom", *spare, device])
    beyond = f"bbeyond top bottom i=v(top,bottom)-{_limited('v(top,bottom)')}"
    return "\n".join([f".subckt {NAME} top bottom", *writer.lines, beyond, instance, ".ends"])


def _limited(volts: str) -> str:
    """Past this the device is a resistor, or Newton's method would not come back from a wild trial value in a sinh."""
    return f"min(max({volts},-{LIMIT_V}),{LIMIT_V})"


def is_native(source: str) -> bool:
    """Whether a file that `wrapped` takes is in ngspice's own dialect."""
    return not _is_foreign(parse(source, ""))


def _is_foreign(subcircuit: Subcircuit) -> bool:
    texts = [text for _, text in subcircuit.statements]
    own = set(re.findall(r"\.func (\w+)", " ".join(texts)))
    marks = (found[1] for text in texts for found in _FOREIGN.finditer(text))
    return any(mark not in own for mark in marks) or any(map(_is_foreign, subcircuit.inner.values()))


class _Writer:
    def __init__(self, where: object, translator: Translator) -> None:
        self.where, self.translator = where, translator
        self.lines: list[str] = []
        self.instances = 0


class _Located(InputError):
    """An error that already names its line."""


class _Body:
    """One instance of a subcircuit, which gets a definition of its own with its parameters worked out."""

    def __init__(self, writer: _Writer, text: Subcircuit, outer: "_Body | None", given: Mapping[str, Value]) -> None:
        self.writer, self.text, self.outer = writer, text, outer
        self.scope: Scope = Scope(outer.scope if outer else None, dict(text.defaults), values=dict(given))
        self.elements: dict[str, list[str]] = {}  # the words after each name
        self.starts: dict[str, Value] = {}
        self.measured: set[str] = set()
        self.probed: dict[str, int] = {}
        self.line, self.is_device = 0, False
        self._names: dict[str, str] = {}
        self._count = itertools.count()
        self._declared = {statement.partition(" ")[0] for _, statement in text.statements}
        self.models: dict[str, str] = dict(outer.models) if outer else {}
        for _, statement in text.statements:
            first, _, rest = statement.partition(" ")
            if first == ".model":
                self.models.update([rest.partition(" ")[::2]])
            if first == ".func" and (found := re.fullmatch(r"(\w+) ?\(([\w ,]*)\) ?=?(.*)", rest)):
                self.scope.functions[found[1]] = re.findall(r"\w+", found[2]), found[3]
            for key, value in assignments(rest)[1].items() if first in (".param", ".params") else ():
                name, *arguments = re.findall(r"\w+", key)
                if "(" in key:
                    self.scope.functions[name] = arguments, value
                else:
                    self.scope.parameters[name] = value

    def voltage(self, node: str, against: str) -> Value:
        nodes = [self._node(node), self._node(against)]
        self.probed |= {each: self.line for each in (node, against) if each not in _GROUNDS}
        if self.is_device and {node, against} == set(self.text.ports[:2]):
            return _limited(f"v({','.join(nodes)})")
        if nodes[0] == GROUND:
            return 0.0 if nodes[1] == GROUND else f"(-v({nodes[1]}))"
        return f"v({nodes[0]})" if nodes[1] == GROUND else f"v({','.join(nodes)})"

    def current(self, element: str) -> Value:
        if element not in self._declared or element[0] in "xk.":
            raise InputError(f"i({element[:40]}) names no element of this subcircuit")
        if element[0] == "v":
            return f"i({self._name(element)})"
        self.measured.add(self._name(element))
        return f"i(v_through_{self._name(element)})"

    def integral(self, rate: Value, start: Value = 0.0) -> Value:
        node = f"integral_{next(self._count)}"
        self.elements |= {f"b_{node}": [GROUND, node, f"i={spice(rate)}"], f"c_{node}": [node, GROUND, "1"]}
        self.starts[node] = start
        return f"v({node})"

    def derivative(self, of: Value) -> Value:
        node = f"derivative_{next(self._count)}"
        self.elements |= {f"b_{node}": [node, GROUND, f"v={spice(of)}"], f"c_{node}": [node, GROUND, "1e-12"]}
        self.measured.add(f"c_{node}")
        return f"(1e12*i(v_through_c_{node}))"

    def define(self, name: str, given: Mapping[str, Value]) -> str:
        """Write a subcircuit that this one can see, and give its new name."""
        chain = self._chain()
        owner = next((each for each in chain if name in each.text.inner), None)
        if owner is None:
            known = [inner for each in chain for inner in each.text.inner]
            raise InputError(f"the subcircuit {name[:40]} is not in the file; {suggestion(name, known)}")
        self.writer.instances += 1
        if (index := self.writer.instances) > MAX_INSTANCES:
            raise InputError(f"the model is past the limit of {MAX_INSTANCES:,} instances")
        body = _Body(self.writer, owner.text.inner[name], owner, given)
        body.scope.outer, body.is_device = self.scope, self.outer is None
        lines = body.written()
        self.writer.lines += [" ".join([f".subckt part{index}", *map(body._node, body.text.ports)]), *lines, ".ends"]
        return f"part{index}"

    def written(self) -> list[str]:
        try:
            for self.line, text in self.text.statements:  # noqa: B020
                if text.startswith(".ic"):
                    pairs = re.split(r"\bv ?\( ?([^\s()]+?) ?(?:, ?0 ?)?\) ?=?", text)[1:]
                    self.starts |= {self._node(a): self._value(b) for a, b in zip(pairs[::2], pairs[1::2], strict=True)}
                elif text[0] != ".":
                    self._element(text)
            wired = {word for name, words in self.elements.items() for word in self._terminals(name, words)}
            for node, self.line in self.probed.items():  # noqa: B020
                if self._node(node) not in wired and node not in self.text.ports:
                    raise InputError(f"nothing is connected to the node of v({node[:40]})")
            lines = [*self._models(), *(f".ic v({node})={number(volts)}" for node, volts in self._starts().items())]
        except _Located:
            raise
        except InputError as error:
            raise _Located(f"{self.writer.where}, line {self.line}: {error}") from None
        for name, (first, *rest) in self.elements.items():
            if name in self.measured:
                lines.append(f"v_through_{name} {first} through_{name} 0")
            written = f"b_{name}" if name[0] != "b" and rest[-1].startswith(("i=", "v=")) else name
            lines.append(" ".join([written, f"through_{name}" if name in self.measured else first, *rest]))
        return lines

    def _element(self, text: str) -> None:
        name, kind = self._name(text.split()[0]), text[0]
        if name in self.elements:
            raise InputError(f"there are two elements named {name}")
        if kind == "x":
            words, keys = head_and_keys(text)
            defined = self.define(words[-1], {key: self._value(value) for key, value in keys.items()})
            self.elements[name] = [*map(self._node, words[1:-1]), defined]
            return
        count = _TERMINALS.get(kind, 2)
        words = re.sub(r"^(\w+) ?\( ?([^\s,]+)[ ,]+([^\s)]+) ?\)", r"\1 \2 \3 ", text).split(None, count + 1)
        words += ["0"] * (kind == "v" and len(words) == 3)
        if len(words) < count + 2:
            raise InputError(f"'{text[:40]}' lacks a node or its value")
        _, *nodes, rest = words
        nodes = [self._node(node.rstrip(",")) for node in nodes]
        head, keys = assignments(re.sub(r"(?<=\d)ic ?=", " ic=", rest))  # HSPICE takes 1IC=0
        if kind in "rc" and self.models.keys() & head.split():
            self.elements[name] = [*nodes, self._plain(rest)]
        elif kind in "befgh" and not head.startswith("poly"):
            self._source(name, nodes, rest)
        elif kind == "r" and isinstance(ohms := self._value(keys.get("r", head)), str):
            self.elements[name] = [*nodes, f"i=({self._across(nodes)} / {ohms})"]
        elif kind == "c":
            self._capacitor(name, nodes, head, keys)
        elif kind == "r":
            tail = (f"{key}={self._plain(value)}" for key, value in keys.items() if key != "r")
            self.elements[name] = [*nodes, number(ohms), *tail]
        else:
            self.elements[name] = [*nodes, self._plain(rest)]

    def _source(self, name: str, nodes: list[str], rest: str) -> None:
        kind = name[0]
        rest = re.sub(r"^value ?(?=[{(])", "value=", re.sub(r"^(vccs|vcvs|cccs|ccvs) ", "", rest))
        head, keys = assignments(rest)
        if table := re.fullmatch(r"table ?(\{.*\}) ?=?([^{}]*)", rest):
            value, keys = self._value(f"table({table[1]},{','.join(re.findall(r'[-+.0-9a-z]+', table[2]))})"), {}
        elif "laplace" in keys or head.startswith(("laplace", "freq")):
            raise InputError("a source that is given in the frequency domain is not supported")
        elif form := next((key for key in ("i", "v", "r", "value", "cur", "vol") if key in keys), None):
            value, kind = self._value(keys[form]), {"i": "g", "v": "e", "r": "r"}.get(form, kind)
        elif kind in _LINEAR and (
            found := re.fullmatch(r"\(? ?" + r"([^\s,()]+)[ ,)]+" * _LINEAR[kind] + "(.+)", head)
        ):
            *controls, gain = found.groups()
            value = self._value(f"({gain})*{'v' if kind in 'eg' else 'i'}({','.join(controls)})")
        else:
            raise InputError(f"the source {name} needs an expression such as I=…, V=… or value={{…}}")
        for key, bound in (("min", "max"), ("max", "min")):
            value = f"{bound}({spice(value)},{spice(self._value(keys[key]))})" if key in keys else value
        for key in {"m", "scale"} & keys.keys():
            value = f"({spice(value)} * {spice(self._value(keys[key]))})"
        if kind == "r":
            value = f"({self._across(nodes)} / {spice(value)})"
        self.elements[name] = [*nodes, f"{'v' if kind in 'eh' else 'i'}={spice(value)}"]
        self._parallel(name, nodes, keys)

    def _capacitor(self, name: str, nodes: list[str], head: str, keys: dict[str, str]) -> None:
        if "q" in keys or "rser" in keys:
            raise InputError(f"give the capacitor {name} a plain value, without Q= or Rser=")
        farads = self._value(keys.get("c", head))
        self.elements[name] = [*nodes, f"c='{farads}'" if isinstance(farads, str) else number(farads)]
        self.elements[name] += [f"m={number(self._value(keys['m']))}"] if "m" in keys else []
        self._parallel(name, nodes, keys)
        # ngspice heeds a capacitor's own initial voltage only in a run that skips the operating point.
        if "ic" in keys:
            if GROUND not in nodes:
                raise InputError("give this starting voltage as '.ic v(NODE)=…'")
            node, sign = (nodes[0], "") if nodes[1] == GROUND else (nodes[1], "-")
            self.starts.setdefault(node, self._value(f"{sign}({keys['ic']})"))

    def _parallel(self, name: str, nodes: list[str], keys: Mapping[str, str]) -> None:
        if "rpar" in keys:
            self.elements[f"r_across_{name}"] = [*nodes, number(self._value(keys["rpar"]))]

    def _starts(self) -> dict[str, Value]:
        """A state that nothing else settles starts at 0, as in a run that skips the operating point."""
        if any("time" in words[-1] for words in self.elements.values()):
            return self.starts
        states = {node for name, words in self.elements.items() if name[0] == "c" for node in words[:2]}
        settled = {
            node
            for name, words in self.elements.items()
            if name[0] != "c" and not words[-1].startswith("i=")
            for node in self._terminals(name, words)
        }
        loose = states - settled - {GROUND, *map(self._node, self.text.ports[:2])}
        return dict.fromkeys(sorted(loose), 0.0) | self.starts

    def _models(self) -> list[str]:
        """Those that its elements name."""
        named = {word for words in self.elements.values() for word in words[-1].split()}
        return [f".model {name} {self._plain(self.models[name])}" for name in sorted(named & self.models.keys())]

    def _plain(self, text: str) -> str:
        """The rest of a line that ngspice reads as it is: names and numbers, but no name of a file."""
        text = _BRACED.sub(lambda found: number(self._value(found[0])), text)
        names = r"(?<![\w.])[a-z_]\w*\b(?! ?[=(])"
        text = re.sub(names, lambda name: number(self._value(name[0])) if self.scope.knows(name[0]) else name[0], text)
        if found := re.search(r"[^\w .,=()+-]|file", text):
            raise InputError(f"a device cannot hold the '{found[0]}' in '{text[:40]}'")
        return text

    def _value(self, text: str) -> Value:
        return self.writer.translator.value(text, self.scope, self)

    def _chain(self) -> list["_Body"]:
        return [self, *(self.outer._chain() if self.outer else ())]

    def _across(self, nodes: list[str]) -> str:
        return " - ".join("0" if node == GROUND else f"v({node})" for node in nodes).join("()")

    def _terminals(self, name: str, words: list[str]) -> list[str]:
        return words[:-1] if name[0] == "x" else words[: _TERMINALS.get(name[0], 2)]

    def _node(self, node: str) -> str:
        return GROUND if node in _GROUNDS else self._name(node)

    def _name(self, name: str) -> str:
        """A name such as + or n- would be an operator in an expression."""
        if re.fullmatch(r"\w+", name):
            return name
        return self._names.setdefault(name, f"{name[0] if name[0].isalpha() else 'n'}_renamed{len(self._names)}")
