"""Expressions of LTspice, PSpice, HSPICE, Xyce and ngspice, rewritten as those of an ngspice B source.

Parameters and functions are expanded and constants worked out here, so the result means the same in each of ngspice's
compatibility modes, and holds none of the user's text but the names of nodes.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from htmtwin.errors import InputError, suggestion

Value = float | str  # a constant, or an expression that needs no further brackets

MAX_TOKENS, MAX_CHARACTERS = 2_000_000, 1_000_000  # once functions are expanded
LARGEST_EXPONENT = 200.0  # the square of its exponential, which a derivative holds, is still a number

_SCALES = {"meg": 1e6, "mil": 25.4e-6, "t": 1e12, "g": 1e9, "k": 1e3, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12}
_SCALES |= {"f": 1e-15}
_NUMBER = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(meg|mil|[a-z])?(\d*)[a-z]*")
_PROBE = re.compile(r"([vi])\s*\(\s*([^\s,(){}]+)(?:\s*,\s*([^\s,(){}]+))?\s*\)")
_TOKEN = re.compile(rf"{_PROBE.pattern}|{_NUMBER.pattern}|[a-z_][\w.]*|\*\*|[<>=!]=|&&|\|\||\S")
_BINDING = {"?": 1, "||": 2, "&&": 3, "==": 4, "!=": 4, "<": 5, ">": 5, "<=": 5, ">=": 5, "+": 6, "-": 6}
_BINDING |= {"*": 7, "/": 7, "**": 9}
_SIGN_BINDING = 8
_SPELLINGS = {"{": "(", "}": ")", "&": "&&", "|": "||", "^": "**"}
_CONSTANTS: dict[str, Value] = {
    "pi": math.pi,
    "e": math.e,
    "boltz": 1.380649e-23,
    "echarge": 1.602176634e-19,
    "planck": 6.62607015e-34,
    "kelvin": -273.15,
    "gmin": 1e-12,
    "time": "time",
    "temp": "temper",
    "temper": "temper",
    "vt": "(8.617333e-5*(temper+273.15))",
}
_OPERATORS: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "&&": np.logical_and,
    "||": np.logical_or,
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    ">": np.greater,
    "<=": np.less_equal,
    ">=": np.greater_equal,
}
# ngspice's own functions of one argument.
_NATIVE: dict[str, Callable[[float], float]] = {
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "sqrt", "abs", "log10")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "floor": np.floor,
    "ceil": np.ceil,
    "ln": np.log,
    "sgn": np.sign,
    "u": lambda x: np.heaviside(x, 0.5),
}
# The rest, in terms of those. What is random takes its mean, since one model stands for the nominal device.
_DERIVED = {
    "log(x)": "ln(x)",
    "arctan(x)": "atan(x)",
    "sign(x)": "sgn(x)",
    "sign(x,y)": "sgn(y)*abs(x)",
    "stp(x)": "x>0",
    "uramp(x)": "max(x,0)",
    "u2(x)": "limit(x,0,1)",
    **{f"{name}0(x)": f"x{sign}0" for name, sign in (("eq", "=="), ("ne", "!="), ("gt", ">"), ("lt", "<"))},
    "ge0(x)": "x>=0",
    "le0(x)": "x<=0",
    "buf(x)": "x>0.5",
    "inv(x)": "x<=0.5",
    "int(x)": "sgn(x)*floor(abs(x))",
    "nint(x)": "floor(x+0.5)",
    "round(x)": "floor(x+0.5)",
    "sqr(x)": "x*x",
    "square(x)": "x*x",
    "hypot(x,y)": "sqrt(x*x+y*y)",
    "pow(x,y)": "x**y",
    "pwrs(x,y)": "sgn(x)*abs(x)**y",
    "if(x,y,z)": "x?y:z",
    "ternary_fcn(x,y,z)": "x?y:z",
    "limit(x,y,z)": "min(max(x,min(y,z)),max(y,z))",
    "uplim(x,y,z)": "min(x,y-z)+z*tanh(max(x-y+z,0)/z)",
    "dnlim(x,y,z)": "-uplim(-x,-y,z)",
    **dict.fromkeys(("mc(x,y)", "unif(x,y)", "aunif(x,y)", "limit(x,y)", "gauss(x,y,z)", "agauss(x,y,z)"), "x"),
    **dict.fromkeys(("gauss(x)", "flat(x)", "white(x)"), "0"),
    **dict.fromkeys(("rand(x)", "random(x)"), "0.5"),
}


class Circuit(Protocol):
    """What an expression needs of the subcircuit that it stands in."""

    def voltage(self, node: str, against: str) -> Value: ...
    def current(self, element: str) -> Value: ...
    def integral(self, rate: Value, start: Value = 0.0) -> Value: ...
    def derivative(self, of: Value) -> Value: ...


@dataclass
class Scope:
    """Parameters and functions, which are read only when they are used, in any order."""

    outer: "Scope | None" = None
    parameters: dict[str, str] = field(default_factory=dict)
    functions: dict[str, tuple[list[str], str]] = field(default_factory=dict)
    values: dict[str, Value] = field(default_factory=dict)

    def chain(self) -> list["Scope"]:
        return [self, *(self.outer.chain() if self.outer else ())]

    def knows(self, name: str) -> bool:
        return any(name in each.values or name in each.parameters for each in self.chain())


def spice(value: Value) -> str:
    """A value as it stands in an expression."""
    return value if isinstance(value, str) else f"({number(value)})" if value < 0 else number(value)


def number(value: Value) -> str:
    if isinstance(value, str):
        raise InputError("this value must be a constant, but it depends on a voltage, a current or the time")
    if not math.isfinite(value):
        raise InputError(f"a constant here works out to {value}")
    return f"{value:.15g}"


class Translator:
    """In a `native` file, which ngspice could run as it is, powers keep ngspice's meaning: -2**3 has no sign there."""

    def __init__(self, *, native: bool) -> None:
        self.native, self._tokens_left = native, MAX_TOKENS
        self._built_in = _DERIVED | {"pwr(x,y)": "pwrs(x,y)" if native else "abs(x)**y"}

    def value(self, text: str, scope: Scope, circuit: Circuit) -> Value:
        """Like LTspice, it closes any brackets that are still open at the end."""
        found = [each[0] for each in _TOKEN.finditer(re.sub("['\"]([^'\"]*)['\"]", r"(\1)", text))]
        tokens = ["", *(_SPELLINGS.get(token, token) for token in reversed(found))]
        self._tokens_left -= len(tokens)
        if self._tokens_left < 0:
            raise InputError(f"the model is past the limit of {MAX_TOKENS:,} terms once its functions are expanded")
        with np.errstate(all="ignore"):
            result = self._expression(tokens, scope, circuit, 0)
        self._tokens_left -= len(result) // 10 if isinstance(result, str) else 0  # a parameter may be long
        if tokens[-1]:
            raise InputError(f"'{tokens[-1][:20]}' is out of place in '{text[:60]}'")
        return result

    def _expression(self, tokens: list[str], scope: Scope, circuit: Circuit, binding: int) -> Value:
        left = self._operand(tokens, scope, circuit)
        while _BINDING.get(tokens[-1], 0) > binding:
            operator = tokens.pop()
            if operator == "?":
                then = self._expression(tokens, scope, circuit, 0)
                _take(tokens, ":")
                left = _choice(left, then, self._expression(tokens, scope, circuit, 0))
            else:
                right = self._expression(tokens, scope, circuit, _BINDING[operator])
                left = self._power(left, right) if operator == "**" else _operation(operator, left, right)
            if isinstance(left, str) and len(left) > MAX_CHARACTERS:
                raise InputError(f"an expression is past the limit of {MAX_CHARACTERS:,} characters once expanded")
        return left

    def _operand(self, tokens: list[str], scope: Scope, circuit: Circuit) -> Value:
        if not tokens[-1]:
            raise InputError("an expression ends too early")
        token = tokens.pop()
        if token in ("-", "+", "!", "~"):
            operand = self._expression(tokens, scope, circuit, _SIGN_BINDING)
            return _operation(token if token in "+-" else "==", 0.0, operand)
        if token == "(":
            inside = self._expression(tokens, scope, circuit, 0)
            _take(tokens, ")" if tokens[-1] else "")
            return inside
        if found := _NUMBER.fullmatch(token):
            digits = f"{found[1]}.{found[3]}" if found[3] and found[1].isdigit() else found[1]  # as in 4k7
            return float(digits) * (1e-18 if self.native and found[2] == "a" else _SCALES.get(found[2], 1))
        if probe := _PROBE.fullmatch(token):
            if any(probe[1] in each.functions for each in scope.chain()):
                given = [self.value(each, scope, circuit) for each in probe.groups()[1:] if each]
                return self._call(probe[1], given, scope, circuit)
            return circuit.voltage(probe[2], probe[3] or "0") if probe[1] == "v" else circuit.current(probe[2])
        if not (token[0].isalpha() or token[0] == "_"):
            raise InputError(f"'{token}' is out of place in an expression")
        if tokens[-1] != "(":
            return self._parameter(token, scope, circuit)
        arguments: list[Value] = []
        while tokens[-1] == ("," if arguments else "("):
            tokens.pop()
            arguments += [] if tokens[-1] == ")" else [self._expression(tokens, scope, circuit, 0)]
        _take(tokens, ")" if tokens[-1] else "")
        return self._call(token, arguments, scope, circuit)

    def _parameter(self, name: str, scope: Scope, circuit: Circuit) -> Value:
        for each in scope.chain():
            if name not in each.values and name in each.parameters:
                text = each.parameters.pop(name)  # so that it may be defined by an outer one of its name
                try:
                    each.values[name] = self.value(text, each, circuit)
                except InputError as error:
                    raise InputError(f"{error}, in the parameter {name}") from None
            if name in each.values:
                return each.values[name]
        if name not in _CONSTANTS:
            raise InputError(f"'{name[:40]}' is not defined by any .param")
        return _CONSTANTS[name]

    def _call(self, name: str, arguments: list[Value], scope: Scope, circuit: Circuit) -> Value:
        for each in scope.chain():
            if name in each.functions:
                names, body = each.functions[name]
                if len(names) != len(arguments):
                    raise InputError(f"{name}() takes {len(names)} argument(s), got {len(arguments)}")
                # A function of the whole file may use the parameters of the subcircuit that calls it.
                place = next(outer for outer in scope.chain() if not isinstance(outer, _Arguments))
                return self.value(body, _Arguments(place, values=dict(zip(names, arguments, strict=True))), circuit)
        if body := self._built_in.get(f"{name}({','.join('xyz'[: len(arguments)])})", "") * (len(arguments) <= 3):
            return self.value(body, Scope(values=dict(zip("xyz", arguments, strict=False))), circuit)
        match name, arguments:
            case "exp", [x]:
                x = _extreme("min", x, LARGEST_EXPONENT)
                return f"exp({x})" if isinstance(x, str) else math.exp(x)
            # ngspice gives up if even one of Newton's trial values is out of range. LTspice takes the real part.
            case "ln" | "log10", [str(x)]:
                return f"{name}(max(abs({x}),1e-99))"
            case "sqrt", [str(x)]:
                return f"sqrt(max({x},0))"
            case _, [x] if name in _NATIVE:
                return f"{name}({x})" if isinstance(x, str) else float(_NATIVE[name](x))
            case "min" | "max", [x, y, *more]:
                return (
                    self._call(name, [_extreme(name, x, y), *more], Scope(), circuit) if more else _extreme(name, x, y)
                )
            case "sdt" | "idt", [_] | [_, _]:
                return circuit.integral(*arguments)
            case "ddt", [x]:
                return circuit.derivative(x)
            case "table" | "tbl" | "pwl", [x, *points] if len(points) > 3 and len(points) % 2 == 0:
                return _table(x, points, clamped=name != "pwl")
        known = {each.partition("(")[0] for each in self._built_in} | {
            *_NATIVE,
            "exp",
            "min",
            "max",
            "sdt",
            "idt",
            "ddt",
        }
        if name in known | {"table", "tbl", "pwl"}:
            raise InputError(f"{name}() cannot take {len(arguments)} argument(s)")
        own = [function for each in scope.chain() for function in each.functions]
        hint = suggestion(name, [*own, *sorted(known)])
        raise InputError(
            f"the function {name[:40]}() is neither built in nor defined by a .func" + f"; {hint}" * hint.endswith("?")
        )

    def _power(self, base: Value, exponent: Value) -> Value:
        """LTspice gives the real part."""
        if isinstance(base, float) and isinstance(exponent, float):
            size = float(np.power(abs(base), exponent))
            return (
                size if base >= 0 else size * math.cos(math.pi * exponent) if exponent % 1 == 0 else size * self.native
            )
        size_text = f"pow(abs({spice(base)}),{spice(exponent)})"
        if self.native or (isinstance(base, float) and base >= 0):
            return size_text
        if exponent == 1:
            return base
        turn = f"cos({math.pi}*{exponent})" if isinstance(exponent, str) else round(math.cos(math.pi * exponent), 12)
        return size_text if turn == 1 else _operation("*", _choice(_operation("<", base, 0.0), turn, 1.0), size_text)


class _Arguments(Scope):
    """Those of one call of a function."""


def _take(tokens: list[str], expected: str) -> None:
    if tokens[-1] != expected:
        raise InputError(f"an expression has '{tokens[-1][:20]}' where '{expected}' should be")
    if expected:
        tokens.pop()


def _operation(operator: str, left: Value, right: Value) -> Value:
    if isinstance(left, float) and isinstance(right, float):
        return float(_OPERATORS[operator](left, right))
    if operator == "/" and isinstance(right, float):  # ngspice adds 1e-32 to each divisor
        operator, right = "*", float(np.divide(1, right))
    return f"({spice(left)} {operator} {spice(right)})"


def _choice(condition: Value, then: Value, otherwise: Value) -> Value:
    if isinstance(condition, float):
        return then if condition else otherwise
    return f"({condition} ? {spice(then)} : {spice(otherwise)})"


def _extreme(name: str, x: Value, y: Value) -> Value:
    if isinstance(x, float) and isinstance(y, float):
        return min(x, y) if name == "min" else max(x, y)
    return f"{name}({spice(x)},{spice(y)})"


def _table(x: Value, points: Sequence[Value], *, clamped: bool) -> Value:
    numbers = [float(number(each)) for each in points]
    if isinstance(x, float):
        return float(np.interp(x, numbers[::2], numbers[1::2]))
    x = _extreme("min", _extreme("max", x, numbers[0]), numbers[-2]) if clamped else x
    return f"pwl({x},{','.join(map(number, numbers))})"


def assignments(text: str) -> tuple[str, dict[str, str]]:
    """What stands before the first `name=`, and the text after each. A function's name comes with its arguments."""
    before, *parts = re.split(r"(?<![\w.])([a-z_]\w*(?:\s?\([\w ,]*\))?) ?=(?!=)", text)
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return before.strip(), {name.replace(" ", ""): value.strip(" ,") for name, value in pairs}
