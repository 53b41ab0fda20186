"""The options that put a wrapper around the core that is checked."""

import argparse
import functools
from collections.abc import Callable
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from htmtwin.cli.synth import add_stream_bits
from htmtwin.errors import InputError

if TYPE_CHECKING:
    from htmtwin.sim.wrappers.base import Wrapper


def bit_clocks(text: str) -> Fraction:
    """An argparse type: the clocks that a bit lasts on a serial line."""
    try:
        if "e" not in text.lower() and 4 <= (value := Fraction(text)) <= 100_000:
            return value
    except (ValueError, ZeroDivisionError):
        pass
    raise argparse.ArgumentTypeError(f"expected 4 to 100000 clocks, such as 25, 8.5 or 25/3, got '{text}'")


def add_wrappers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--axi-lite", action="store_true", help="check the register block, with the core inside it")
    add_stream_bits(parser)
    parser.add_argument("--uart", action="store_true", help="check the UART top level, with the core inside it")
    length = "a bit's length on that UART (default: as the header of --verilog says, or 4)"
    parser.add_argument("--clocks-a-bit", type=bit_clocks, metavar="N", help=length)


def wrapper_from(args: argparse.Namespace) -> "Callable[[Any], Wrapper] | None":
    """What makes the wrapper that `add_wrappers`'s options name."""
    if args.uart and (args.axi_lite or args.stream_bits):
        raise InputError("--uart and the register block are two wrappers; check one at a time")
    if args.clocks_a_bit and not args.uart:
        raise InputError("--clocks-a-bit describes the UART; give --uart too")
    if args.uart:
        from htmtwin.sim.wrappers.uart import Uart

        return functools.partial(Uart, clocks_a_bit=args.clocks_a_bit)
    if args.axi_lite or args.stream_bits:
        from htmtwin.sim.wrappers.axi_lite import AxiLite

        return functools.partial(AxiLite, stream_bits=args.stream_bits)
    return None
